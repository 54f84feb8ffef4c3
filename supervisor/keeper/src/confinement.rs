//! A keeper can use the descriptors that it is given, and reach nothing else.

use std::ffi::c_long;

use libc::*;
use maia_sandbox::seccomp::Filters;
use maia_sandbox::wall::Wall;
use maia_sandbox::{Doing, Result, privileges};

#[rustfmt::skip]
const CALLS: &[c_long] = &[
    SYS_recvmsg, SYS_sendmsg, SYS_ppoll, SYS_accept4, SYS_getsockopt,   SYS_fcntl, SYS_close,
    SYS_write, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_clock_gettime, SYS_restart_syscall, SYS_exit_group,
    SYS_read, SYS_pread64, SYS_pwrite64, SYS_fdatasync, SYS_socketpair,
];

pub struct Confinement {
    filters: Filters,
    user: Option<u32>,
}

impl Confinement {
    /// `user` is the unused id to run as, under root.
    pub fn new(user: Option<u32>) -> Result<Self> {
        Ok(Self { filters: Filters::allowing(CALLS.iter().copied())?, user })
    }

    pub(crate) fn enter(&self) -> Result<()> {
        privileges::give_up(self.user).doing("give up privilege")?;
        Wall::new()?.raise()?;
        self.filters.install()
    }
}
