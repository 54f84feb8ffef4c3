//! The system calls of every sandbox, as data.
//!
//! A call in neither [`ALLOWED`] nor [`REFUSED`] gets ENOSYS, as on an older kernel, so libraries fall back to
//! calls that can be filtered. `clone3` and `openat2` are left out for that reason: their flags and mode are
//! behind a pointer, which seccomp cannot follow.

use libc::*;

/// Calls, under the reason that they are listed.
pub type Calls = (&'static str, &'static [c_long]);

#[rustfmt::skip]
pub const ALLOWED: &[Calls] = &[
    ("Files, by descriptor or by a path that the mounts and Landlock govern", &[
        SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
        SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_openat, SYS_close, SYS_close_range, SYS_dup, SYS_dup3,
        SYS_fcntl, SYS_flock, SYS_ioctl, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
        SYS_faccessat, SYS_faccessat2, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_mkdirat,
        SYS_mknodat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_readlinkat, SYS_truncate,
        SYS_ftruncate, SYS_fallocate, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_fchown, SYS_fchownat,
        SYS_utimensat, SYS_umask, SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_fadvise64,
        SYS_readahead, SYS_copy_file_range, SYS_splice, SYS_tee, SYS_vmsplice, SYS_pipe2, SYS_getxattr,
        SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_setxattr,
        SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
        SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch,
    ]),
    ("Kernel AIO, which databases need", &[
        SYS_io_setup, SYS_io_destroy, SYS_io_submit, SYS_io_cancel, SYS_io_getevents,
    ]),
    ("Waiting for events", &[
        SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2,
        SYS_eventfd2, SYS_futex, SYS_futex_waitv, SYS_set_robust_list, SYS_get_robust_list, SYS_rseq,
        SYS_membarrier, SYS_restart_syscall,
    ]),
    ("The process's own memory", &[
        SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore,
        SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_munlock, SYS_munlockall, SYS_mseal, SYS_memfd_create,
        SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_get_mempolicy, SYS_set_mempolicy, SYS_mbind,
    ]),
    ("Processes and threads, which the PID namespace bounds", &[
        SYS_clone, SYS_unshare, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid,
        SYS_set_tid_address, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_setpgid, SYS_getsid,
        SYS_setsid, SYS_prctl, SYS_personality, SYS_prlimit64, SYS_getrusage, SYS_times, SYS_pidfd_open,
    ]),
    ("Debuggers: the PID namespace and Landlock keep them to the sandbox's own processes", &[
        SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp,
    ]),
    ("Scheduling, within the control group's share", &[
        SYS_getpriority, SYS_setpriority, SYS_ioprio_get, SYS_ioprio_set, SYS_getcpu, SYS_sched_yield,
        SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sched_getattr, SYS_sched_setattr,
        SYS_sched_getparam, SYS_sched_setparam, SYS_sched_getscheduler, SYS_sched_setscheduler,
        SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_sched_rr_get_interval,
    ]),
    ("Signals", &[
        SYS_kill, SYS_tkill, SYS_tgkill, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigpending,
        SYS_rt_sigprocmask, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_rt_sigreturn, SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_signalfd4,
    ]),
    ("Reading clocks, and timers", &[
        SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep, SYS_gettimeofday, SYS_nanosleep,
        SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_delete, SYS_timer_getoverrun,
        SYS_timer_gettime, SYS_timer_settime, SYS_timerfd_create, SYS_timerfd_gettime, SYS_timerfd_settime,
    ]),
    ("Identity: without capabilities these can only keep or give up what the process has", &[
        SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups,
        SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setfsuid,
        SYS_setfsgid, SYS_setgroups, SYS_capget, SYS_capset,
    ]),
    ("A program that confines itself further", &[
        SYS_seccomp, SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
    ]),
    ("Sockets, which the network namespace bounds", &[
        SYS_socket, SYS_socketpair, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect,
        SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendto,
        SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
    ]),
    ("IPC, which the IPC namespace bounds", &[
        SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
        SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_mq_timedsend,
        SYS_mq_timedreceive, SYS_mq_notify, SYS_mq_getsetattr,
    ]),
    ("Facts about the machine", &[
        SYS_uname, SYS_sysinfo, SYS_getrandom,
    ]),
    #[cfg(target_arch = "x86_64")]
    ("The older forms of those calls", &[
        SYS_access, SYS_alarm, SYS_arch_prctl, SYS_chmod, SYS_chown, SYS_creat, SYS_dup2, SYS_epoll_create,
        SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_futimesat, SYS_getdents, SYS_getpgrp, SYS_getrlimit,
        SYS_inotify_init, SYS_lchown, SYS_link, SYS_lstat, SYS_mkdir, SYS_mknod, SYS_open, SYS_pause,
        SYS_pipe, SYS_poll, SYS_readlink, SYS_rename, SYS_renameat, SYS_rmdir, SYS_select, SYS_sendfile,
        SYS_setrlimit, SYS_signalfd, SYS_stat, SYS_symlink, SYS_sync_file_range, SYS_time, SYS_unlink,
        SYS_utime, SYS_utimes, SYS_vfork,
    ]),
    #[cfg(target_arch = "aarch64")]
    ("renameat, sendfile, sync_file_range, getrlimit and setrlimit, which libc does not name here", &[
        38, 71, 84, 163, 164,
    ]),
];

/// These get EPERM.
#[rustfmt::skip]
pub const REFUSED: &[Calls] = &[
    ("Large kernel interfaces with a record of exploits; io_uring also bypasses this filter", &[
        SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_bpf, SYS_userfaultfd,
        SYS_perf_event_open,
    ]),
    ("Keyrings are not namespaced, and hold the user's credentials", &[
        SYS_add_key, SYS_request_key, SYS_keyctl,
    ]),
    ("Changing the view of the file system, or opening a file outside it", &[
        SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_open_tree, SYS_move_mount,
        SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_open_by_handle_at,
        SYS_fanotify_init,
    ]),
    ("Administering the host", &[
        SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon,
        SYS_swapoff, SYS_acct, SYS_quotactl, SYS_syslog, SYS_settimeofday, SYS_clock_settime,
        SYS_sethostname, SYS_setdomainname, SYS_vhangup,
    ]),
];

/// A test of the low 32 bits of the argument at an index. The kernel ignores the high bits of all that are
/// tested here, so comparing them would let a caller slip past.
#[derive(Debug, Clone, Copy)]
pub enum Argument {
    Is(u8, u32),
    /// Has one or more of these bits.
    HasAny(u8, u32),
    IsNoneOf(u8, &'static [c_int]),
}

impl Argument {
    fn holds(self, arguments: &[u64; 6]) -> bool {
        let at = |index: u8| arguments[usize::from(index)] as u32;
        match self {
            Self::Is(index, value) => at(index) == value,
            Self::HasAny(index, mask) => at(index) & mask != 0,
            Self::IsNoneOf(index, values) => !values.contains(&(at(index) as c_int)),
        }
    }
}

/// Why the call is refused with these arguments, if it is.
pub fn refusal(call: c_long, arguments: &[u64; 6]) -> Option<&'static str> {
    let whole = REFUSED.iter().find(|(_, calls)| calls.contains(&call)).map(|(reason, _)| *reason);
    let applies =
        |it: &&RefusedUse| it.calls.contains(&call) && it.when.iter().all(|test| test.holds(arguments));
    whole.or_else(|| REFUSED_USES.iter().find(applies).map(|it| it.reason))
}

/// An allowed call that gets EPERM when all of the tests hold.
#[derive(Debug, Clone, Copy)]
pub struct RefusedUse {
    pub reason: &'static str,
    pub calls: &'static [c_long],
    pub when: &'static [Argument],
}

pub const NAMESPACES: u32 = (CLONE_NEWUSER
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWCGROUP) as u32;
const SET_ID: u32 = S_ISUID | S_ISGID;
/// The mode argument means nothing without one of these.
const CREATES: u32 = (O_CREAT | (O_TMPFILE & !O_DIRECTORY)) as u32;
/// From linux/fcntl.h.
pub const F_SETDELEG: u32 = 1024 + 16;
const IP_PROTOCOLS: &[c_int] = &[IPPROTO_IP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6];

const NO_SET_ID: &str = "A set-ID file would give its owner's rights to whoever runs it on the host";
const NO_LEASES: &str = "A lease keeps the host's programs from opening a file";
const NO_INJECTION: &str = "Typing into a terminal, or loading a line discipline for it";
const NO_EXOTIC_SOCKETS: &str = "Rare protocols load rarely audited kernel code, and vsock is not namespaced";

pub const fn refuse(reason: &'static str, calls: &'static [c_long], when: &'static [Argument]) -> RefusedUse {
    RefusedUse { reason, calls, when }
}

pub const REFUSED_USES: &[RefusedUse] = {
    use Argument::{HasAny, Is, IsNoneOf};
    const SOCKETS: &[c_long] = &[SYS_socket, SYS_socketpair];
    &[
        refuse(
            "A new user namespace gives capabilities",
            &[SYS_clone, SYS_unshare],
            &[HasAny(0, NAMESPACES)],
        ),
        refuse(NO_SET_ID, &[SYS_fchmod], &[HasAny(1, SET_ID)]),
        refuse(NO_SET_ID, &[SYS_fchmodat, SYS_fchmodat2, SYS_mknodat], &[HasAny(2, SET_ID)]),
        refuse(NO_SET_ID, &[SYS_openat], &[HasAny(2, CREATES), HasAny(3, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        refuse(NO_SET_ID, &[SYS_chmod, SYS_creat, SYS_mknod], &[HasAny(1, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        refuse(NO_SET_ID, &[SYS_open], &[HasAny(1, CREATES), HasAny(2, SET_ID)]),
        refuse(NO_LEASES, &[SYS_fcntl], &[Is(1, F_SETLEASE as u32)]),
        refuse(NO_LEASES, &[SYS_fcntl], &[Is(1, F_SETDELEG)]),
        refuse(NO_INJECTION, &[SYS_ioctl], &[Is(1, TIOCSTI as u32)]),
        refuse(NO_INJECTION, &[SYS_ioctl], &[Is(1, TIOCLINUX as u32)]),
        refuse(NO_INJECTION, &[SYS_ioctl], &[Is(1, TIOCSETD as u32)]),
        refuse(NO_EXOTIC_SOCKETS, SOCKETS, &[IsNoneOf(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK])]),
        refuse(NO_EXOTIC_SOCKETS, SOCKETS, &[Is(0, AF_NETLINK as u32), IsNoneOf(2, &[NETLINK_ROUTE])]),
        refuse(NO_EXOTIC_SOCKETS, SOCKETS, &[Is(0, AF_INET as u32), IsNoneOf(2, IP_PROTOCOLS)]),
        refuse(NO_EXOTIC_SOCKETS, SOCKETS, &[Is(0, AF_INET6 as u32), IsNoneOf(2, IP_PROTOCOLS)]),
        // Socket types from 4 up have one of these bits. They select SCTP, DCCP and, under AF_INET, the packet family.
        refuse(NO_EXOTIC_SOCKETS, SOCKETS, &[IsNoneOf(0, &[AF_UNIX]), HasAny(1, 4 | 8)]),
    ]
};
