//! Finds the repositories, and the files that host tools run, anywhere in a folder.
//!
//! A folder is searched once. After that inotify tells which parts to look at again, so that a launch takes no longer
//! in a large one. Parts that cannot be watched are checked by their time of change.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_policy_compiler::{Control, is_run_by_host};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags};

use rustix::io::Errno;

use super::disk;
use super::stamps::Stamp;
use super::watches::{Changes, Watch, Watches};

const MOST_TREES: usize = 64;
/// Packages bring their authors' editor settings along, which no one opens. They must stay removable.
const PACKAGES: &str = "node_modules";
const MARKS_OF_GIT_FOLDER: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

pub(crate) type Found = Vec<(PathBuf, Control)>;

/// Whether the census could differ if a file of this name came or went.
pub(super) fn matters(name: &OsStr) -> bool {
    name == ".git" || is_run_by_host(name) || MARKS_OF_GIT_FOLDER.iter().any(|mark| name == *mark)
}

#[derive(Default)]
struct Folder {
    watch: Option<Watch>,
    stamp: Option<Stamp>,
    is_bare_repository: bool,
    found: Vec<(OsString, Control)>,
    /// Each with its inode's number.
    folders: BTreeMap<OsString, (u64, Folder)>,
}

struct Tree {
    root: PathBuf,
    identity: Option<(u64, u64)>,
    top: Folder,
    changes: Changes,
    is_all_watched: bool,
    found: Found,
}

#[derive(Default)]
pub(crate) struct Census {
    watches: Watches,
    /// The most recently used is last.
    trees: VecDeque<Tree>,
}

impl Census {
    /// `root` is free of links.
    pub(crate) fn take(&mut self, root: &Path) -> Found {
        if let Some(changes) = self.watches.changes() {
            self.trees.iter_mut().for_each(|tree| tree.changes.add(&changes));
        }
        let identity = rustix::fs::lstat(root).ok().map(|status| (status.st_dev, status.st_ino));
        let known = self.trees.iter().position(|tree| tree.root == root).and_then(|at| self.trees.remove(at));
        let mut tree = known.filter(|tree| tree.identity == identity).unwrap_or_else(|| {
            while (self.trees.len() >= MOST_TREES || self.watches.are_scarce())
                && self.trees.pop_front().is_some()
            {}
            let (top, changes, is_all_watched, found) = Default::default();
            Tree { root: root.into(), identity, top, changes, is_all_watched, found }
        });
        if !tree.is_all_watched || !tree.changes.is_empty() {
            let (changes, watches) = (std::mem::take(&mut tree.changes), &self.watches);
            let mut walk =
                Walk { path: root.into(), changes, watches, is_all_watched: true, found: Vec::new() };
            walk.visit(&mut tree.top, root.iter().any(|name| name == PACKAGES));
            (tree.is_all_watched, tree.found) = (walk.is_all_watched, walk.found);
        }
        self.trees.push_back_mut(tree).found.clone()
    }

    /// A mount changes a folder with no notice.
    pub(crate) fn doubt(&mut self) {
        self.trees.iter_mut().for_each(|tree| tree.changes = Changes::Unknown);
    }

    /// Descriptors of which one becomes readable if the census of any of `roots` may have changed since it was taken.
    /// `None` if that cannot be told.
    pub(crate) fn tripwire<'a>(&mut self, roots: impl Iterator<Item = &'a Path>) -> Option<[OwnedFd; 2]> {
        let is_current = |tree: &&Tree| tree.is_all_watched && tree.changes.is_empty();
        let current =
            HashSet::<&Path>::from_iter(self.trees.iter().filter(is_current).map(|tree| &*tree.root));
        let mut folders = roots.filter(|root| !root.is_file());
        folders
            .all(|root| root.ancestors().any(|above| current.contains(above)))
            .then(|| self.watches.tripwire())?
    }
}

struct Walk<'a> {
    path: PathBuf,
    changes: Changes,
    watches: &'a Watches,
    is_all_watched: bool,
    found: Found,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &mut Folder, is_in_packages: bool) {
        let is_current = match (&self.changes, &folder.watch) {
            (Changes::In(changed), Some(watch)) => !changed.contains(&watch.number()),
            _ => {
                folder.stamp.is_some()
                    && self.path.symlink_metadata().is_ok_and(|it| Stamp::of(&it) == folder.stamp)
            }
        };
        if !is_current && let Err(error) = disk::heed(&self.path, self.read(folder, is_in_packages)) {
            // It has gone, or is beyond what any tool can open. Otherwise it may hold anything.
            let is_out_of_reach = matches!(
                Errno::from_io_error(&error),
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG)
            );
            self.found.extend((!is_out_of_reach).then(|| (self.path.clone(), Control::Unsearchable)));
            *folder = Folder::default();
        }
        self.is_all_watched &= folder.watch.is_some();
        self.found.extend(folder.is_bare_repository.then(|| (self.path.clone(), Control::GitFolder)));
        self.found.extend(folder.found.iter().map(|(name, control)| (self.path.join(name), *control)));
        for (name, (_, inner)) in &mut folder.folders {
            self.path.push(name);
            self.visit(inner, is_in_packages || name == PACKAGES);
            self.path.pop();
        }
    }

    fn read(&self, folder: &mut Folder, is_in_packages: bool) -> std::io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = File::from(rustix::fs::openat2(
            CWD,
            &self.path,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )?);
        // First, so that no change is missed.
        (folder.watch, folder.stamp) = (self.watches.add(&opened), Stamp::of(&opened.metadata()?));
        let is_folder = |name: &OsStr| {
            let status = rustix::fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW);
            status.map(|status| FileType::from_raw_mode(status.st_mode).is_dir())
        };
        // A folder can be listed and yet not searched.
        is_folder(".".as_ref())?;
        let (mut before, mut marks) =
            (std::mem::take(&mut folder.folders), [false; MARKS_OF_GIT_FOLDER.len()]);
        folder.found.clear();
        for entry in Dir::read_from(&opened)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let is_folder = match entry.file_type() {
                FileType::Unknown => match is_folder(name) {
                    Err(Errno::NOENT) => false,
                    known => known?,
                },
                kind => kind.is_dir(),
            };
            MARKS_OF_GIT_FOLDER
                .iter()
                .zip(&mut marks)
                .for_each(|(mark, is_there)| *is_there |= name == *mark);
            if name == ".git" {
                folder
                    .found
                    .push((name.into(), if is_folder { Control::GitFolder } else { Control::GitPointer }));
                continue;
            }
            if is_run_by_host(name) && (!is_in_packages || name == ".maia") {
                folder.found.push((name.into(), Control::RunByHost));
            }
            // Also in what is guarded as a whole: a rule may open that, and a Session can make a folder look bare.
            if is_folder && name != "." && name != ".." {
                let known = before.remove(name).filter(|(inode, _)| *inode == entry.ino());
                folder.folders.insert(name.into(), known.unwrap_or((entry.ino(), Folder::default())));
            }
        }
        folder.is_bare_repository =
            matches!(marks, [true, true, true, _]) && folder.found.iter().all(|(name, _)| name != ".git");
        folder
            .found
            .extend(matches!(marks, [true, _, _, true]).then(|| ("commondir".into(), Control::GitPointer)));
        folder.found.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(())
    }
}
