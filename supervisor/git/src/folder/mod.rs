//! The git folder as the sandbox has it: each operation on a path, sent to the side that its name calls for.

mod private;
mod shared;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use maia_plan::OwnBranch;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, Timestamps};
use rustix::io::Errno;

use crate::drafts::{Drafts, Side};
use crate::fault::{Result, if_there, refuse};
use crate::names::{Class, Kind, Name, Original, classify};
use crate::owners::StandIn;
use crate::repository::Repository;

const ONLY_BY_RENAME: &str = "it can only be replaced whole, as git does it, so that it can be checked";

pub(crate) struct Folder {
    pub(crate) sides: Arc<Drafts>,
    branch: Option<OwnBranch>,
    stand_in: Option<StandIn>,
    git_folders: HashSet<PathBuf>,
    /// By their worktree's git folder.
    repositories: HashMap<PathBuf, Repository>,
    /// Guarded files that an index has just been put in place without.
    pub(crate) unwritten: Vec<PathBuf>,
}

/// What may be written through an open file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Writing {
    Nothing,
    Anything,
    /// At its end, once [`Folder::check_lines`] has passed them.
    Lines,
}

pub(crate) fn type_of(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

impl Folder {
    pub(crate) fn new(sides: Arc<Drafts>, branch: Option<OwnBranch>, stand_in: Option<StandIn>) -> Self {
        Self {
            sides,
            branch,
            stand_in,
            git_folders: HashSet::new(),
            repositories: HashMap::new(),
            unwritten: Vec::new(),
        }
    }

    pub(crate) fn name(&mut self, path: &Path) -> Name {
        classify(path, self.branch.as_ref(), |folder| {
            let has_head = || matches!(self.sides.look(Side::Shared, &folder.join("HEAD")), Ok(Some(it)) if type_of(&it).is_file());
            self.git_folders.contains(folder) || (has_head() && self.git_folders.insert(folder.into()))
        })
    }

    pub(crate) fn find(&mut self, path: &Path) -> Result<(Side, Stat)> {
        let name = self.name(path);
        let found = match name.class {
            Class::Private(original) => self.find_private(path, &name, original)?,
            _ => self.sides.look(Side::Shared, path)?.map(|status| (Side::Shared, status)),
        };
        found.ok_or(Errno::NOENT.into())
    }

    pub(crate) fn list(&mut self, path: &Path) -> Result<BTreeMap<OsString, FileType>> {
        let mut entries = BTreeMap::new();
        for side in [Side::Shared, Side::Private] {
            let Some(folder) = if_there(self.sides.open(side, path, OFlags::DIRECTORY, Mode::empty()))?
            else {
                continue;
            };
            for entry in Dir::new(folder)? {
                let entry = entry?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                let is_shown = match self.name(&path.join(name)).class {
                    Class::Private(Original::Hidden) => side == Side::Private,
                    Class::Private(_) => !private::is_base(name),
                    _ => side == Side::Shared,
                };
                if is_shown && name != "." && name != ".." {
                    entries.insert(name.into(), entry.file_type());
                }
            }
        }
        Ok(entries)
    }

    pub(crate) fn open_to_read(&mut self, path: &Path) -> Result<File> {
        let side = if matches!(self.name(path).class, Class::Private(_)) {
            self.find(path)?.0
        } else {
            Side::Shared
        };
        self.sides.open(side, path, OFlags::RDONLY, Mode::empty())
    }

    /// `flags` are among CREATE, EXCL, TRUNC and APPEND.
    pub(crate) fn open_to_write(
        &mut self,
        path: &Path,
        flags: OFlags,
        mode: Mode,
    ) -> Result<(Arc<File>, Writing)> {
        let (name, mode) = (self.name(path), mode | Mode::RUSR);
        let open = |flags| self.sides.open(Side::Shared, path, flags | OFlags::RDWR, mode).map(Arc::new);
        match name.class {
            Class::Private(original) => {
                Ok((self.open_private(path, original, flags, mode)?, Writing::Anything))
            }
            Class::Draft if flags.contains(OFlags::CREATE) => {
                Ok((self.sides.create(Side::Shared, path, mode)?, Writing::Anything))
            }
            Class::Draft => {
                let file = self.sides.get(path)?;
                flags.contains(OFlags::TRUNC).then(|| file.set_len(0)).transpose()?;
                Ok((file, Writing::Anything))
            }
            Class::Shared(Kind::Data) => Ok((open(flags)?, Writing::Anything)),
            Class::Shared(Kind::Log | Kind::Marker) => Ok((open(flags | OFlags::APPEND)?, Writing::Lines)),
            Class::Shared(_) | Class::Folder => refuse(ONLY_BY_RENAME),
            Class::Frozen(reason) => refuse(reason),
        }
    }

    pub(crate) fn make_folder(&mut self, path: &Path, mode: Mode) -> Result<()> {
        let name = self.name(path);
        let side = match name.class {
            Class::Private(_) => self.make_private_parents(path).map(|()| Side::Private)?,
            Class::Frozen(reason) => return refuse(reason),
            _ if name.may_be_folder() => Side::Shared,
            _ => return refuse("git expects a file there"),
        };
        Ok(rustix::fs::mkdirat(self.sides.folder(side), path, mode | Mode::RWXU)?)
    }

    /// `flags` say whether it is a folder.
    pub(crate) fn remove(&mut self, path: &Path, flags: AtFlags) -> Result<()> {
        let name = self.name(path);
        match name.class {
            Class::Private(original) => return self.remove_private(path, original, flags),
            // Git tries to remove each folder that it may have emptied.
            _ if flags.contains(AtFlags::REMOVEDIR) && !self.list(path)?.is_empty() => {
                return Err(Errno::NOTEMPTY.into());
            }
            Class::Frozen(reason) => return refuse(reason),
            Class::Draft => drop(self.sides.get(path)?),
            Class::Shared(kind) => self.check_removal(&name, kind)?,
            Class::Folder => {}
        }
        self.sides.remove(Side::Shared, path, flags)
    }

    /// `seal` is told of a file that is about to be checked, and must stop all writing to it.
    pub(crate) fn rename(&mut self, from: &Path, to: &Path, seal: impl FnOnce(&Stat)) -> Result<()> {
        let (source, target, (_, status)) = (self.name(from), self.name(to), self.find(from)?);
        match (source.class, target.class) {
            (Class::Frozen(reason), _) | (_, Class::Frozen(reason)) => refuse(reason),
            (Class::Private(source), Class::Private(target)) => {
                self.rename_private((from, source), (to, target), &status)
            }
            _ if !type_of(&status).is_file() => refuse("a folder cannot be moved to or from there"),
            (Class::Private(original), Class::Shared(kind)) => {
                seal(&status);
                self.put_copy(from, to, &target, kind)?;
                self.remove_private(from, original, AtFlags::empty())
            }
            (Class::Draft, Class::Private(original)) => {
                let (draft, flags) = (self.sides.get(from)?, OFlags::CREATE | OFlags::TRUNC);
                let copy = self.open_private(to, original, flags, Mode::from(status.st_mode & 0o666))?;
                (&*draft).rewind().and_then(|()| std::io::copy(&mut &*draft, &mut &*copy))?;
                self.sides.remove(Side::Shared, from, AtFlags::empty())
            }
            (Class::Draft, Class::Shared(kind)) => {
                seal(&status);
                self.put(from, to, &target, kind)
            }
            (Class::Shared(kind @ (Kind::Log | Kind::Data)), same)
                if same == source.class && source.worktree == target.worktree =>
            {
                self.check_removal(&source, kind)?;
                self.sides.rename(Side::Shared, from, to, rustix::fs::RenameFlags::empty())
            }
            // As between two file systems, so that `mv` tries to copy.
            _ => Err(Errno::XDEV.into()),
        }
    }

    pub(crate) fn set_mode(&mut self, path: &Path, mode: Mode) -> Result<()> {
        let ((_, status), class) = (self.find(path)?, self.name(path).class);
        let held = Mode::from_raw_mode(status.st_mode);
        let (side, mode) = match class {
            Class::Private(original) if type_of(&status).is_file() => {
                self.take_over(path, original).map(|()| (Side::Private, mode | Mode::RUSR))?
            }
            Class::Draft => self.sides.get(path).map(|_| (Side::Shared, mode | Mode::RUSR))?,
            // For a repository that a group shares. A git that cannot read its folder looks for another.
            Class::Folder | Class::Shared(_) if self.branch.is_none() => {
                (Side::Shared, held | (mode & Mode::RWXG))
            }
            _ => return Ok(()),
        };
        Ok(rustix::fs::chmodat(self.sides.folder(side), path, mode, AtFlags::empty())?)
    }

    pub(crate) fn set_times(&mut self, path: &Path, times: Timestamps) -> Result<()> {
        let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        let (side, times) = match (self.find(path)?.0, self.name(path).class) {
            (Side::Private, _) => (Side::Private, times),
            (side, Class::Draft) => self.sides.get(path).map(|_| (side, times))?,
            // Git touches an object to keep it from being pruned.
            (side, Class::Shared(_)) => (side, Timestamps { last_access: now, last_modification: now }),
            _ => return Ok(()),
        };
        Ok(rustix::fs::utimensat(self.sides.folder(side), path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}
