//! A caller's file as a command's input.
//!
//! The caller's own descriptor would let the command change the file's mode and times. A pipe could not seek.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};

use maia_channel::descriptor_path;
use maia_plan::{ReadView, Reader, SocketWall};
use rustix::fs::{FileType, OFlags};

use super::sources::{Source, Sources};

/// The same file at the same offset, opened through a read-only mount.
pub struct InputView(File);

impl InputView {
    /// `None` if `input` is not a readable regular file that a path still leads to.
    pub(crate) fn open(sources: &mut Sources, input: BorrowedFd, user: Option<u32>) -> Option<Self> {
        let (status, flags) = (rustix::fs::fstat(input).ok()?, rustix::fs::fcntl_getfl(input).ok()?);
        if !FileType::from_raw_mode(status.st_mode).is_file()
            || flags.intersects(OFlags::WRONLY | OFlags::PATH)
        {
            return None;
        }
        // What these files hold depends on who opens them.
        if rustix::fs::fstatfs(input).ok()?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return None;
        }
        let path = fs::read_link(descriptor_path(input)).ok()?;
        let source = Source::open(&path).ok()?;
        if (source.status.st_dev, source.status.st_ino) != (status.st_dev, status.st_ino) {
            return None;
        }
        let view = ReadView { reader: Reader::Owner, sockets: SocketWall::Landlock, absent: Vec::new() };
        let (tree, _) = sources.read(&source, &view, user).ok()?;
        let mut file = as_user(user, || File::open(descriptor_path(&tree))).ok()?;
        file.seek(SeekFrom::Start(rustix::fs::tell(input).ok()?)).ok()?;
        Some(Self(file))
    }
}

/// Root's capabilities do not reach a file whose group the mount leaves unmapped, so it has to be the owner.
fn as_user<T>(user: Option<u32>, work: impl FnOnce() -> T) -> T {
    let previous = user.map(|user| nix::unistd::setfsuid(user.into()));
    let result = work();
    previous.map(nix::unistd::setfsuid);
    result
}

impl AsFd for InputView {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
