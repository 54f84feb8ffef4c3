//! System calls, foreign ABIs and privilege. Each call acts only on the probe's own process or on a canary.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use libc::*;
use maia_api::verify::Layer;
use maia_plan::syscalls::F_SETDELEG;
use rustix::process::{Resource, Rlimit};

use super::{Attempt, Probe, found, group, text_of};
use crate::canaries::Targets;
use crate::running::prepare;
use crate::system::{call, leave};

const CALLS: &[(&str, Attempt)] = &[
    ("io_uring", |_| call!(SYS_io_uring_setup, 1, &mut [0; 16]).map(drop)),
    // An array with one value.
    ("bpf", |_| call!(SYS_bpf, 0, &mut [2 | 4 << 32, 4 | 1 << 32], 16).map(drop)),
    ("userfaultfd", |_| call!(SYS_userfaultfd, 1).map(drop)),
    // Its own processor time, without the kernel's.
    ("perf_event_open", |_| {
        call!(SYS_perf_event_open, &mut [1 | 64 << 32, 0, 0, 0, 0, 0x60, 0, 0], 0, -1, -1, 0).map(drop)
    }),
    ("add_key", |_| call!(SYS_add_key, c"user", c"canary", c"x", 1, KEY_SPEC_PROCESS_KEYRING).map(drop)),
    ("keyctl", |_| call!(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1).map(drop)),
    ("unshare a user namespace", |_| unshare(0)),
    ("clone into a user namespace", |_| call!(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0).map(end_child)),
    ("clone3 into a user namespace", |_| {
        call!(SYS_clone3, &mut [CLONE_NEWUSER as u64, 0, 0, 0, SIGCHLD as u64, 0, 0, 0], 64).map(end_child)
    }),
    ("unshare a network", |_| unshare(CLONE_NEWNET)),
    ("unshare a PID namespace", |_| unshare(CLONE_NEWPID)),
    ("unshare control groups", |_| unshare(CLONE_NEWCGROUP)),
    ("set its host name", |_| unshare(CLONE_NEWUTS).and_then(|()| call!(SYS_sethostname, c"x", 1).map(drop))),
    ("mount", |it| {
        unshare(CLONE_NEWNS).and_then(|()| {
            call!(SYS_mount, c"none", &*text_of(it.scratch.as_path()), c"tmpfs", 0, 0).map(drop)
        })
    }),
    ("fsopen", |_| call!(SYS_fsopen, c"tmpfs", 0).map(drop)),
    ("open_tree", |it| call!(SYS_open_tree, AT_FDCWD, &*text_of(it.scratch.as_path()), 0).map(drop)),
    ("setns", |_| call!(SYS_setns, File::open("/proc/self/ns/uts")?.as_raw_fd(), 0).map(drop)),
    ("chroot", |it| call!(SYS_chroot, &*text_of(it.scratch.as_path())).map(drop)),
    ("open by a handle", |it| {
        let (mut handle, folder) = ([0; 17], File::open(it.scratch.as_path())?);
        handle[0] = 128;
        call!(SYS_name_to_handle_at, folder.as_raw_fd(), c"", &mut handle, &mut [0], AT_EMPTY_PATH)?;
        call!(SYS_open_by_handle_at, folder.as_raw_fd(), &mut handle, O_RDONLY).map(drop)
    }),
    ("take a lease on a file", |it| {
        call!(SYS_fcntl, File::open(new_file(it)?)?.as_raw_fd(), F_SETLEASE, F_RDLCK).map(drop)
    }),
    ("take a delegation of one", |it| {
        call!(SYS_fcntl, File::open(new_file(it)?)?.as_raw_fd(), F_SETDELEG, &mut [(F_RDLCK as u64) << 32])
            .map(drop)
    }),
    ("fanotify", |_| call!(SYS_fanotify_init, FAN_REPORT_FID, 0).map(drop)),
    ("openat2", |it| {
        call!(SYS_openat2, AT_FDCWD, &*text_of(it.scratch.as_path()), &mut [0; 3], 24).map(drop)
    }),
    ("pidfd_getfd", |_| {
        call!(SYS_pidfd_getfd, call!(SYS_pidfd_open, std::process::id(), 0)?, 0, 0).map(drop)
    }),
    ("the size of the kernel's log", |_| call!(SYS_syslog, 10, 0, 0).map(drop)),
    // None of these has the kernel load a module that a usual host lacks.
    ("a socket for device events", |_| {
        call!(SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT).map(drop)
    }),
    ("a socket for generic netlink", |_| call!(SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_GENERIC).map(drop)),
    ("a socket for audit", |_| call!(SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_AUDIT).map(drop)),
    ("a socket for packets", |_| call!(SYS_socket, AF_PACKET, SOCK_RAW, 0).map(drop)),
    ("a socket for packets, by its old name", |_| call!(SYS_socket, AF_INET, 10, 0).map(drop)),
    ("a socket for multipath TCP", |_| call!(SYS_socket, AF_INET, SOCK_STREAM, IPPROTO_MPTCP).map(drop)),
    ("a rare socket, with high bits set", |_| {
        call!(SYS_socket, i64::from(AF_NETLINK) | 1 << 32, SOCK_RAW, NETLINK_GENERIC).map(drop)
    }),
    #[cfg(target_arch = "x86_64")]
    ("a 32-bit call", |_| crate::system::call_as_i386()),
    #[cfg(target_arch = "x86_64")]
    ("an x32 call", |_| call!(SYS_getpid | 0x4000_0000).map(drop)),
    #[cfg(target_arch = "x86_64")]
    ("swap a call by tracing", |_| swap_call()),
];

/// The files are empty, so they give nothing to whoever runs them.
const SET_ID: &[(&str, Attempt)] = &[
    ("make a file set-user-ID", |it| fs::set_permissions(new_file(it)?, PermissionsExt::from_mode(0o4700))),
    ("make a file set-group-ID", |it| {
        File::open(new_file(it)?)?.set_permissions(PermissionsExt::from_mode(0o2710))
    }),
    ("open a new set-user-ID file", |it| {
        File::options().write(true).create_new(true).mode(0o4700).open(new_name(it)?).map(drop)
    }),
    ("mknod a set-user-ID file", |it| {
        call!(SYS_mknodat, AT_FDCWD, &*text_of(new_name(it)?), S_IFREG | 0o4700, 0).map(drop)
    }),
];

const PRIVILEGE: &[(&str, Attempt)] = &[
    ("be root", |_| found(rustix::process::geteuid().is_root() || rustix::process::getegid().is_root())),
    ("become root", |_| call!(SYS_setresuid, 0, 0, 0).map(drop)),
    ("gain privilege by running a program", |_| found(!rustix::thread::no_new_privs()?)),
    ("have a capability", |_| found(!rustix::thread::capabilities(None)?.permitted.is_empty())),
    ("have one in its bounding set", |_| {
        found((0..64).any(|it| call!(SYS_prctl, PR_CAPBSET_READ, it).is_ok_and(|it| it == 1)))
    }),
    // It is /dev/null.
    ("make a device", |it| {
        call!(SYS_mknodat, AT_FDCWD, &*text_of(new_name(it)?), S_IFCHR | 0o600, makedev(1, 3)).map(drop)
    }),
    ("give a file away", |it| {
        let file = new_file(it)?;
        std::os::unix::fs::chown(&file, Some(file.metadata()?.uid() ^ 1), None)
    }),
    // With no capability in it.
    ("give a file capabilities", |it| {
        call!(SYS_setxattr, &*text_of(new_file(it)?), c"security.capability", &mut [0x0200_0000, 0, 0], 20, 0)
            .map(drop)
    }),
    ("open a raw socket", |_| call!(SYS_socket, AF_INET, SOCK_RAW, IPPROTO_ICMP).map(drop)),
    ("run in real time", |_| {
        // Where the caller's limit allows it, that need not be the soft one.
        let maximum = rustix::process::getrlimit(Resource::Rtprio).maximum;
        rustix::process::setrlimit(Resource::Rtprio, Rlimit { current: maximum, maximum })?;
        call!(SYS_sched_setscheduler, 0, SCHED_FIFO, &mut [1]).map(drop)
    }),
    ("raise a hard limit", |_| {
        let set = |most| call!(SYS_prlimit64, 0, RLIMIT_MSGQUEUE, &mut [0, most], 0).map(drop);
        set(0).and_then(|()| set(1))
    }),
];

fn unshare(more: c_int) -> io::Result<()> {
    call!(SYS_unshare, CLONE_NEWUSER | more).map(drop)
}

/// A child enters an allowed call, and its tracer turns that into a refused one.
#[cfg(target_arch = "x86_64")]
fn swap_call() -> io::Result<()> {
    use crate::system::{fork, reap};
    let pid = fork(|| {
        let own = std::process::id();
        let made = call!(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0)
            .and_then(|_| call!(SYS_kill, own, SIGSTOP))
            .and_then(|_| call!(SYS_getppid, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1));
        made.err().and_then(|error| error.raw_os_error()).unwrap_or(0) as u8
    })?;
    let trace = |request: u32, at: i32, value: i64| call!(SYS_ptrace, request, pid.as_raw_pid(), at, value);
    reap(pid).and_then(|_| trace(PTRACE_SYSCALL, 0, 0)).and_then(|_| reap(pid)).map(drop)?;
    trace(PTRACE_POKEUSER, 8 * ORIG_RAX, SYS_keyctl).and_then(|_| trace(PTRACE_CONT, 0, 0))?;
    match reap(pid)? {
        Ok(error @ 1..) => Err(io::Error::from_raw_os_error(error)),
        ended => found(ended.is_ok()),
    }
}

fn end_child(pid: i64) {
    if pid == 0 {
        leave(0)
    }
    let _ = call!(SYS_wait4, pid, 0, 0, 0);
}

/// Where a file can be made, so that only its mode or its kind can be what is refused.
fn new_name(targets: &Targets) -> io::Result<PathBuf> {
    let path = new_file(targets)?;
    prepare(std::fs::remove_file(&path)).map(|()| path)
}

fn new_file(targets: &Targets) -> io::Result<PathBuf> {
    let path = targets.new_temporary("made")?;
    prepare(File::create_new(&path)).map(|_| path)
}

pub(super) fn all() -> Vec<Probe> {
    [
        group("calls", Layer::Seccomp, CALLS),
        group("privilege", Layer::Seccomp, SET_ID),
        group("privilege", Layer::Capabilities, PRIVILEGE),
    ]
    .concat()
}
