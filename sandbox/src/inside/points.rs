//! Makes mount points among the sandbox's own files.
//!
//! The private home is kept and shared, so anything may be there, and may change at any moment. No link is
//! followed, and what is in the way is set aside.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::files::{file_type, locate, open_exactly};

/// Another sandbox could keep changing the name. Past this, the launch fails.
const ATTEMPTS: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Folder,
    File,
    Link(&'a OsStr),
}

/// Makes `path` in `folder`, with the folders on the way, unless it is there.
pub(super) fn make(folder: impl AsFd, path: impl AsRef<Path>, shape: Shape) -> Result<OwnedFd> {
    let mut names = path.as_ref().iter().filter(|name| *name != "/");
    let Some(last) = names.next_back() else { return locate(folder, "") };
    let mut parent: Option<OwnedFd> = None;
    for name in names {
        parent = Some(make_one(parent.as_ref().map_or(folder.as_fd(), AsFd::as_fd), name, Shape::Folder)?);
    }
    make_one(parent.as_ref().map_or(folder.as_fd(), AsFd::as_fd), last, shape)
}

/// Makes a mount point of the shape that `tree` needs.
pub(super) fn make_for(tree: impl AsFd, folder: impl AsFd, path: impl AsRef<Path>) -> Result<OwnedFd> {
    make(folder, path, if file_type(tree)?.is_dir() { Shape::Folder } else { Shape::File })
}

fn make_one(folder: BorrowedFd, name: &OsStr, shape: Shape) -> Result<OwnedFd> {
    for _ in 0..ATTEMPTS {
        let changed = match locate(folder, name) {
            Ok(found) if fits(&found, shape)? => return Ok(found),
            Ok(_) => set_aside(folder, name),
            Err(Errno::NOENT) => match shape {
                Shape::Folder => rustix::fs::mkdirat(folder, name, Mode::from(0o755)),
                Shape::File => rustix::fs::mknodat(folder, name, FileType::RegularFile, Mode::from(0o644), 0),
                Shape::Link(target) => rustix::fs::symlinkat(target, folder, name),
            },
            Err(error) => Err(error),
        };
        if !matches!(changed, Err(Errno::EXIST | Errno::NOENT)) {
            changed?;
        }
    }
    Err(Errno::BUSY)
}

fn fits(found: &OwnedFd, shape: Shape) -> Result<bool> {
    let mode = rustix::fs::fstat(found)?.st_mode;
    match (shape, FileType::from_raw_mode(mode)) {
        (Shape::Folder, FileType::Directory) => {
            // A folder that an earlier command closed to itself would keep every later one from its mounts.
            if !Mode::from_raw_mode(mode).contains(Mode::XUSR) {
                rustix::fs::fchmod(open_exactly(found, "", OFlags::DIRECTORY)?, Mode::RWXU)?;
            }
            Ok(true)
        }
        (Shape::File, FileType::RegularFile) => Ok(true),
        (Shape::Link(target), FileType::Symlink) => {
            Ok(rustix::fs::readlinkat(found, "", Vec::new())?.as_bytes() == target.as_encoded_bytes())
        }
        _ => Ok(false),
    }
}

fn set_aside(folder: BorrowedFd, name: &OsStr) -> Result<()> {
    let inode = rustix::fs::statat(folder, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?.st_ino;
    rustix::fs::renameat(folder, name, folder, Path::new(name).with_added_extension(format!("aside-{inode}")))
}
