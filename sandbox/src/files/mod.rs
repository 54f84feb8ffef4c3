//! The host's side of the file system: descriptors for what a plan shows.

pub(crate) mod anchors;
pub(crate) mod git;
pub(crate) mod input;
mod layers;
pub(crate) mod mount;
pub(crate) mod sources;
pub(crate) mod table;
pub(crate) mod watch;
mod workbench;

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Result;

/// Opens `path` without following any link in it.
pub(crate) fn open_exactly(folder: impl AsFd, path: impl AsRef<Path>, flags: OFlags) -> Result<OwnedFd> {
    let path = Some(path.as_ref()).filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A descriptor that only names `path`. If its last part is a link, it names the link.
pub(crate) fn locate(folder: impl AsFd, path: impl AsRef<Path>) -> Result<OwnedFd> {
    open_exactly(folder, path, OFlags::PATH)
}

pub(crate) fn file_type(file: impl AsFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}
