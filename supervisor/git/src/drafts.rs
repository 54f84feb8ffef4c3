//! The two folders behind a view, and the locks and temporary files that the view has made in them.
//!
//! A sandbox can change no lock but its own, and none of its own outlives it.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use crate::fault::{Result, if_there, refuse};

const MOST_DRAFTS: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Shared,
    Private,
}

pub(crate) struct Drafts {
    folders: [OwnedFd; 2],
    /// Each is kept open, so that its inode's number cannot pass to a lock of the host's.
    own: Mutex<HashMap<(Side, PathBuf), Arc<File>>>,
}

impl Drafts {
    pub(crate) fn new(shared: OwnedFd, private: OwnedFd) -> Self {
        Self { folders: [shared, private], own: Mutex::default() }
    }

    pub(crate) fn folder(&self, side: Side) -> &OwnedFd {
        &self.folders[side as usize]
    }

    pub(crate) fn look(&self, side: Side, path: &Path) -> Result<Option<Stat>> {
        if_there(rustix::fs::statat(self.folder(side), path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH))
    }

    pub(crate) fn open(&self, side: Side, path: &Path, flags: OFlags, mode: Mode) -> Result<File> {
        let (path, flags) = (Path::new(".").join(path), flags | OFlags::NOFOLLOW | OFlags::NONBLOCK);
        Ok(rustix::fs::openat(self.folder(side), path, flags, mode)?.into())
    }

    fn own(&self) -> MutexGuard<'_, HashMap<(Side, PathBuf), Arc<File>>> {
        self.own.lock().expect("a panic ends the process")
    }

    pub(crate) fn create(&self, side: Side, path: &Path, mode: Mode) -> Result<Arc<File>> {
        let mut own = self.own();
        if own.len() == MOST_DRAFTS {
            return Err(Errno::NFILE.into());
        }
        let file = Arc::new(self.open(side, path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?);
        own.insert((side, path.into()), file.clone());
        Ok(file)
    }

    fn is_in_place(&self, side: Side, path: &Path, file: &File) -> bool {
        let found = self.look(side, path).ok().flatten().zip(rustix::fs::fstat(file).ok());
        found.is_some_and(|(there, made)| there.st_ino == made.st_ino)
    }

    /// One of this view's drafts among the host's files.
    pub(crate) fn get(&self, path: &Path) -> Result<Arc<File>> {
        match self.own().get(&(Side::Shared, path.into())) {
            Some(file) if self.is_in_place(Side::Shared, path, file) => Ok(file.clone()),
            _ if self.look(Side::Shared, path)?.is_none() => Err(Errno::NOENT.into()),
            _ => refuse(
                "another git made this, outside the Session. If that one has ended, remove it from outside",
            ),
        }
    }

    pub(crate) fn rename(&self, side: Side, from: &Path, to: &Path, flags: RenameFlags) -> Result<()> {
        let (mut own, folder) = (self.own(), self.folder(side));
        rustix::fs::renameat_with(folder, from, folder, to, flags)?;
        own.remove(&(side, from.into()));
        Ok(())
    }

    pub(crate) fn remove(&self, side: Side, path: &Path, flags: AtFlags) -> Result<()> {
        let mut own = self.own();
        own.remove(&(side, path.into()));
        Ok(rustix::fs::unlinkat(self.folder(side), path, flags)?)
    }

    /// Removes them all. Nothing can be made or put in place afterwards.
    pub(crate) fn abandon(&self) {
        let own = self.own();
        for ((side, path), _) in own.iter().filter(|((side, path), file)| self.is_in_place(*side, path, file))
        {
            let _ = rustix::fs::unlinkat(self.folder(*side), path, AtFlags::empty());
        }
        std::mem::forget(own);
    }
}
