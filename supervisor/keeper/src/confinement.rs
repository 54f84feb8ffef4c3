//! A keeper can use the descriptors that it is given, look up names and open IP sockets. It can reach nothing else.

use std::ffi::c_long;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use libc::*;
use maia_plan::base::SYSTEM_FOLDERS;
use maia_plan::syscalls::Argument::{HasAny, Is};
use maia_plan::syscalls::{NAMESPACES, RefusedUse, refuse};
use maia_sandbox::seccomp::Filter;
use maia_sandbox::wall::{Rights, SharedWall, Wall};
use maia_sandbox::{Doing, Result, privileges};

#[rustfmt::skip]
const CALLS: &[c_long] = &[
    SYS_recvmsg, SYS_sendmsg, SYS_ppoll, SYS_accept4, SYS_getsockopt, SYS_fcntl, SYS_close,
    SYS_write, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_clock_gettime, SYS_restart_syscall, SYS_exit_group,
    SYS_read, SYS_pread64, SYS_pwrite64, SYS_fdatasync, SYS_socketpair, SYS_ftruncate,
    // To carry connections.
    SYS_socket, SYS_bind, SYS_listen, SYS_connect, SYS_shutdown, SYS_setsockopt, SYS_getsockname, SYS_sendto,
    SYS_recvfrom, SYS_splice, SYS_pipe2, SYS_eventfd2, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
    // To have threads.
    SYS_clone, SYS_exit, SYS_futex, SYS_mprotect, SYS_madvise, SYS_rseq, SYS_set_robust_list, SYS_rt_sigprocmask,
    SYS_getrandom,
    // For the C library to look up names.
    SYS_openat, SYS_newfstatat, SYS_fstat, SYS_lseek, SYS_ioctl, SYS_sendmmsg, SYS_uname, SYS_getpid,
    // To speak to a gateway, and find the system's certificates.
    SYS_writev, SYS_getdents64,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] SYS_poll,
];

const NO_LOCAL_SERVICE: &str = "Landlock alone does not keep it from the Node's socket, or any other";
const REFUSED: &[RefusedUse] = &[
    refuse(NO_LOCAL_SERVICE, &[SYS_socket], &[Is(0, AF_UNIX as u32)]),
    refuse(NO_LOCAL_SERVICE, &[SYS_socketpair], &[HasAny(1, SOCK_DGRAM as u32)]),
    refuse("A new user namespace gives capabilities", &[SYS_clone], &[HasAny(0, NAMESPACES)]),
];

/// Where /etc/resolv.conf usually leads.
const RESOLVER_FOLDERS: [&str; 3] = ["/run/systemd/resolve", "/run/NetworkManager", "/run/resolvconf"];

pub struct Confinement {
    filter: Filter,
    wall: SharedWall,
    user: Option<u32>,
}

impl Confinement {
    /// `user` is the unused id to run as, under root.
    pub fn new(user: Option<u32>) -> Result<Self> {
        let linked = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"].map(std::fs::canonicalize);
        // The folder, because such a file is replaced by renaming. But /run holds secrets too.
        let around = |file: PathBuf| {
            file.parent().filter(|it| it.components().count() > 2).map_or(file.clone(), Path::to_owned)
        };
        let usual = SYSTEM_FOLDERS.iter().chain(&RESOLVER_FOLDERS).map(PathBuf::from);
        let mut wall = Wall::new()?;
        for place in usual.chain(linked.into_iter().flatten().map(around)).flat_map(File::open) {
            wall.allow(place, Rights::Read)?;
        }
        Ok(Self { filter: Filter::allowing(CALLS.iter().copied(), REFUSED)?, wall: wall.share()?, user })
    }

    /// A process that is to enter it must keep this.
    pub fn descriptor(&self) -> RawFd {
        self.wall.as_raw_fd()
    }

    pub(crate) fn enter(&self) -> Result<()> {
        privileges::give_up(self.user).doing("give up privilege")?;
        self.wall.raise()?;
        self.filter.install()
    }
}
