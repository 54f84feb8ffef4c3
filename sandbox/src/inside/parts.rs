//! Small files and folders that exist only to be mounted. They lie in a folder that /proc covers.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

use super::points::{self, Shape};
use crate::files::{file_type, locate, mount};

pub(super) struct Parts {
    folder: OwnedFd,
    made: usize,
    empty_folder: OwnedFd,
    unreadable_file: OwnedFd,
}

impl Parts {
    pub(super) fn new(folder: OwnedFd) -> io::Result<Self> {
        rustix::fs::mknodat(&folder, "unreadable", FileType::RegularFile, Mode::empty(), 0)?;
        let unreadable_file = locate(&folder, "unreadable")?;
        let empty_folder = points::make(&folder, "empty", Shape::Folder)?;
        Ok(Self { folder, made: 0, empty_folder, unreadable_file })
    }

    pub(super) fn empty_folder(&self) -> &OwnedFd {
        &self.empty_folder
    }

    /// Covers a folder with an empty one, and anything else with a file that cannot be opened.
    pub(super) fn mask(&self, point: impl AsFd) -> io::Result<()> {
        let mask = if file_type(&point)?.is_dir() { &self.empty_folder } else { &self.unreadable_file };
        mount::attach(mount::copy(mask, mount::READ_ONLY)?, point)
    }

    pub(super) fn new_folder(&mut self) -> io::Result<OwnedFd> {
        let name = self.new_name();
        Ok(points::make(&self.folder, name, Shape::Folder)?)
    }

    pub(super) fn new_file(&mut self, contents: &[u8]) -> io::Result<OwnedFd> {
        let name = self.new_name();
        write_file(&self.folder, name.as_ref(), contents)
    }

    /// Opens `file` for writing by a mount of its own, so that the one which shows it can be made read-only.
    pub(super) fn open_aside(&mut self, file: impl AsFd) -> io::Result<OwnedFd> {
        mount::attach(mount::copy(file, mount::WRITABLE)?, self.new_file(&[])?)?;
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.folder, self.made.to_string(), flags, Mode::empty())?)
    }

    fn new_name(&mut self) -> String {
        self.made += 1;
        self.made.to_string()
    }
}

/// Returns a descriptor that only names the file: while one is open for writing, a mount stays writable.
pub(super) fn write_file(folder: impl AsFd, name: &Path, contents: &[u8]) -> io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(rustix::fs::openat(&folder, name, flags, Mode::from(0o444))?).write_all(contents)?;
    Ok(locate(folder, name)?)
}
