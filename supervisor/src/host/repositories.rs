//! What the host's git obeys outside a repository's git folder: hooks, included settings and submodules.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::DirEntry;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use maia_git::index::Index;
use maia_policy_compiler::{Control, lexically};

use super::census::Found;
use super::disk;
use super::ledger::{Fact, Ledger};
use super::stamps::Stamped;
use super::workspace::{follow_pointer, read_git_config};

/// These bound the work that a repository which a Session made up can cause.
const MOST_SETTINGS_FILES: usize = 256;
const MOST_INDEX_BYTES: usize = 256 << 20;
/// One more than a launch accepts.
const MOST_LISTED: usize = 4097;

/// The paths that one file of settings names, as they are written.
#[derive(Default)]
struct Settings {
    includes: Vec<PathBuf>,
    hooks: Vec<PathBuf>,
    monitors: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
    hash: Option<gix_hash::Kind>,
}

#[derive(Default)]
pub(crate) struct Repositories {
    settings: Stamped<Rc<Settings>>,
    gitlinks: Stamped<Rc<[PathBuf]>>,
    links: Stamped<Rc<[PathBuf]>>,
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn is_inside(path: &&PathBuf) -> bool {
    path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)))
}

impl Repositories {
    /// `found` is a `.git`, or a bare repository. `global` are the user's own files of settings. Returns the
    /// repository's top if some of its controls may have been missed.
    pub(super) fn controls<'a>(
        &self,
        found: &'a Path,
        (home, global): (&Path, &[PathBuf]),
        ledger: &Ledger,
        controls: &mut Found,
    ) -> Option<&'a Path> {
        let mut doubt = Doubt { ledger, is_raised: false };
        let top = found.parent().filter(|_| found.ends_with(".git")).unwrap_or(found);
        let own = follow_pointer(found, b"gitdir: ").unwrap_or(found.into());
        let common = follow_pointer(&own.join("commondir"), b"").unwrap_or(own.clone());
        let place = |path: &Path, start: &Path| {
            path.strip_prefix("~").map_or(start.join(path), |rest| home.join(rest))
        };
        let mut files = [global, &[own.join("config.worktree"), common.join("config")]].concat();
        let mut hooks = vec![common.join("hooks")];
        let hash =
            doubt.read(&common.join("config"), |it| self.settings(it)).hash.unwrap_or(gix_hash::Kind::Sha1);
        for _ in 0..MOST_SETTINGS_FILES {
            let Some(file) = files.pop() else { break };
            let (settings, beside) =
                (doubt.read(&file, |it| self.settings(it)), file.parent().unwrap_or(&file));
            let included = Vec::from_iter(settings.includes.iter().map(|path| place(path, beside)));
            controls.extend(included.iter().map(|path| (path.clone(), Control::Included)));
            controls.extend(settings.monitors.iter().map(|path| (place(path, top), Control::Included)));
            controls.extend(settings.hooks.iter().map(|path| (place(path, top), Control::Hooks)));
            hooks.extend(settings.hooks.iter().map(|path| place(path, top)));
            files.extend(included);
        }
        for link in doubt.read(&common, |it| self.links(it)).iter() {
            controls.push((
                link.clone(),
                if link.ends_with("hooks") { Control::Hooks } else { Control::Consulted },
            ));
        }
        for folder in hooks {
            controls.extend(
                doubt.read(&folder, |it| self.links(it)).iter().map(|link| (link.clone(), Control::Included)),
            );
        }
        if top != found {
            self.submodules(top, &doubt.read(&own.join("index"), |it| self.gitlinks(it, hash)), controls);
        }
        doubt.is_raised.then_some(top)
    }

    fn submodules(&self, top: &Path, gitlinks: &[PathBuf], controls: &mut Found) {
        let list = top.join(".gitmodules");
        let is_vacant = |path: &PathBuf| disk::symlink_metadata(&path.join(".git")).is_err();
        // Git does not enter a submodule through a link either.
        let is_real = |path: &PathBuf| disk::canonicalize(path).is_ok_and(|real| real == *path);
        let is_empty =
            |path: &PathBuf| disk::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let vacant = gitlinks.iter().filter(is_inside).map(|path| top.join(path)).filter(is_vacant);
        // One that the index has lost comes back with the next `git reset`.
        let settings = self.settings(&list).unwrap_or_default();
        let listed = settings
            .submodules
            .iter()
            .filter(is_inside)
            .map(|path| top.join(path))
            .filter(is_empty)
            .filter(is_real);
        controls.extend(vacant.chain(listed).map(|path| (path, Control::Submodule)));
        controls.push((list, Control::Consulted));
    }

    fn settings(&self, file: &Path) -> io::Result<Rc<Settings>> {
        self.settings.get(file, || {
            let config = read_git_config(file)?;
            let paths = |sections: &[&str], key| {
                let sections = sections.iter().flat_map(|name| config.sections_by_name(name)).flatten();
                let values =
                    sections.flat_map(|section| section.values(key)).filter(|value| !value.is_empty());
                Vec::from_iter(values.take(MOST_LISTED).map(|value| path_of(&value)))
            };
            let mut monitors = paths(&["core"], "fsmonitor");
            // Else it is a boolean, a program on PATH, or a command for the shell.
            monitors.retain(|it| {
                it.iter().count() > 1 && !it.as_os_str().as_bytes().iter().any(|byte| b" $\"'".contains(byte))
            });
            Ok(Rc::new(Settings {
                // Whatever their conditions, which a Session could bring about.
                includes: paths(&["include", "includeIf"], "path"),
                hooks: paths(&["core"], "hooksPath"),
                monitors,
                submodules: paths(&["submodule"], "path"),
                hash: Some(maia_git::hash_of(Some(&config))),
            }))
        })
    }

    /// A damaged index has none: git gives up on it too, and a view lets no Session write one.
    fn gitlinks(&self, file: &Path, hash: gix_hash::Kind) -> io::Result<Rc<[PathBuf]>> {
        self.gitlinks.get(file, || {
            let (read, mut rest) = (|file: &Path| disk::read_whole(file, MOST_INDEX_BYTES), Ok(()));
            let beside =
                |name: &str| read(&file.with_file_name(name)).map_err(|error| rest = Err(error)).ok();
            let paths =
                BTreeSet::from_iter(Index::whole(&read(file)?, hash, beside).unwrap_or_default().gitlinks);
            rest.map(|()| paths.iter().take(MOST_LISTED).map(|path| path_of(path)).collect())
        })
    }

    fn links(&self, folder: &Path) -> io::Result<Rc<[PathBuf]>> {
        self.links.get(folder, || {
            let link = |entry: DirEntry| {
                Ok(disk::heed(folder, entry.file_type())?.is_symlink().then(|| entry.path()))
            };
            disk::read_dir(folder)?.filter_map(|entry| entry.and_then(link).transpose()).collect()
        })
    }
}

/// Whether the host's git may read, now or later, what could not be read here.
struct Doubt<'a> {
    ledger: &'a Ledger,
    is_raised: bool,
}

impl Doubt<'_> {
    fn read<T: Default>(&mut self, path: &Path, read: impl FnOnce(&Path) -> io::Result<T>) -> T {
        read(path).unwrap_or_else(|error| {
            self.is_raised |= match error.kind() {
                // A Session may have closed a folder on the way, and can open it again.
                ErrorKind::PermissionDenied => self.ledger.covers(Fact::Writable, &lexically(path)),
                _ => disk::is_about_contents(&error),
            };
            T::default()
        })
    }
}
