//! The calls with which facts are gathered.
//!
//! Most callers take an error to mean that nothing is there, and so that nothing needs guarding. That holds only for
//! the errors that the host's tools would get too. Any other spoils the whole [`inquiry`].

use std::cell::RefCell;
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use maia_api::{Code, Error};

thread_local! {
    /// The first of the current inquiry.
    static FAULT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// What `ask` finds out, unless something could not be looked at. Inquiries do not nest.
pub(crate) fn inquiry<T>(ask: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    FAULT.take();
    let answer = ask();
    let next_step = "try again; if it lasts, check that file, its disk, and the host's memory and open files";
    FAULT.take().map_or(answer, |fault| Err(Error::new(Code::Failed, fault, next_step)))
}

/// ENXIO is a socket's, and ENOTCONN that of a FUSE mount whose server has gone.
const LASTING: [i32; 9] = {
    use libc::*;
    [ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG, EACCES, EPERM, EINVAL, ENXIO, ENOTCONN]
};

pub(super) fn heed<T>(path: &Path, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(Into::into).inspect_err(|error| {
        if error.raw_os_error().is_some_and(|it| !LASTING.contains(&it)) {
            FAULT.with_borrow_mut(|it| {
                _ = it.get_or_insert(format!("cannot look at {}: {error}", path.display()))
            });
        }
    })
}

pub(super) fn metadata(path: &Path) -> io::Result<Metadata> {
    heed(path, fs::metadata(path))
}

pub(super) fn symlink_metadata(path: &Path) -> io::Result<Metadata> {
    heed(path, fs::symlink_metadata(path))
}

pub(super) fn read_link(path: &Path) -> io::Result<PathBuf> {
    heed(path, fs::read_link(path))
}

pub(super) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    heed(path, fs::canonicalize(path))
}

pub(super) fn read_dir(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<DirEntry>>> {
    Ok(heed(folder, fs::read_dir(folder))?.map(|entry| heed(folder, entry)))
}

/// At most `limit` bytes of a regular file. A FIFO in its place does not hang the Node.
pub(crate) fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let read = || {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::with_capacity(limit.min(metadata.len() as usize));
        file.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    heed(path, read())
}

/// The same, and a longer file is an error.
pub(super) fn read_whole(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let bytes = read_regular(path, limit + 1)?;
    if bytes.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// Too long, or not what it should be. Reading it again would give the same.
pub(super) fn is_about_contents(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::InvalidData)
}
