//! A mount namespace with nothing of the host's in it, where mounts can stay between launches.
//!
//! Before Linux 6.15 a mount must be attached in the current namespace to be copied or used as a layer, and
//! the host's own namespace is not ours to attach anything in.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};

use super::mount;

pub(super) struct Workbench {
    home: OwnedFd,
    bench: OwnedFd,
}

impl Workbench {
    /// The process must have one thread.
    pub(super) fn new() -> io::Result<Self> {
        let process = File::open("/proc/self")?;
        let current = || rustix::fs::openat(&process, "ns/mnt", OFlags::CLOEXEC, Mode::empty());
        let home = current()?;
        // SAFETY: the descriptor table is not among what is unshared, so every descriptor stays valid.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        let bench = mount::new_root().and_then(mount::enter_root).and_then(|()| Ok(current()?));
        go_home(&home);
        Ok(Self { home, bench: bench? })
    }

    pub(super) fn visit<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        rustix::thread::move_into_link_name_space(self.bench.as_fd(), Some(LinkNameSpaceType::Mount))?;
        let result = work();
        go_home(&self.home);
        result
    }
}

fn go_home(home: &OwnedFd) {
    rustix::thread::move_into_link_name_space(home.as_fd(), Some(LinkNameSpaceType::Mount))
        .expect("a process can return to its own mount namespace");
}
