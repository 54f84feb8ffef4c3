//! A view can reach its two folders and its descriptors, and nothing else.

use std::ffi::c_long;

use libc::*;
use maia_plan::syscalls::Argument::HasAny;
use maia_plan::syscalls::{NAMESPACES, refuse};
use maia_sandbox::seccomp::Filter;
use maia_sandbox::wall::{Rights, Wall};
use maia_sandbox::{Doing, Result, privileges};
use rustix::process::{Resource, Rlimit};

use crate::drafts::{Drafts, Side};

#[rustfmt::skip]
const CALLS: &[c_long] = &[
    SYS_read, SYS_write, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_close, SYS_fcntl, SYS_recvmsg,
    SYS_sendmsg, SYS_ppoll, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_clock_gettime, SYS_restart_syscall,
    SYS_exit_group, SYS_geteuid, SYS_getegid,
    SYS_openat, SYS_newfstatat, SYS_fstat, SYS_statx, SYS_fstatfs, SYS_getdents64, SYS_readlinkat, SYS_getcwd,
    SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_fchmodat, SYS_fchmod, SYS_utimensat, SYS_ftruncate, SYS_fsync,
    SYS_copy_file_range, SYS_flock,
    // To have threads.
    SYS_clone, SYS_exit, SYS_futex, SYS_mprotect, SYS_madvise, SYS_rseq, SYS_set_robust_list, SYS_rt_sigprocmask,
    SYS_getrandom, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sigaltstack, SYS_gettid,
    #[cfg(target_arch = "x86_64")] SYS_renameat,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
];

/// A view is outside its sandbox's limits, and unpacks what the sandbox gives it.
const MOST_MEMORY: u64 = 3 << 30;

pub struct Confinement(Filter);

impl Confinement {
    pub fn new() -> Result<Self> {
        const NO_NAMESPACES: &[maia_plan::syscalls::RefusedUse] =
            &[refuse("A new user namespace gives capabilities", &[SYS_clone], &[HasAny(0, NAMESPACES)])];
        Filter::allowing(CALLS.iter().copied(), NO_NAMESPACES).map(Self)
    }

    /// Afterwards `/` is the git folder.
    pub(crate) fn enter(&self, sides: &Drafts, user: Option<u32>) -> Result<()> {
        let mut wall = Wall::new()?;
        [Side::Shared, Side::Private]
            .into_iter()
            .try_for_each(|side| wall.allow(sides.folder(side), Rights::Write))?;
        let maximum = rustix::process::getrlimit(Resource::Data).maximum;
        let current = Some(maximum.map_or(MOST_MEMORY, |most| most.min(MOST_MEMORY)));
        rustix::process::setrlimit(Resource::Data, Rlimit { current, maximum })
            .and_then(|()| rustix::process::fchdir(sides.folder(Side::Shared)))
            .and_then(|()| rustix::process::chroot("."))
            .doing("enter the git folder")?;
        // The kernel has applied the caller's already.
        rustix::process::umask(rustix::fs::Mode::empty());
        privileges::give_up(user).doing("give up privilege")?;
        wall.share()?.raise()?;
        self.0.install()
    }
}
