//! What the bare command would have inherited from the caller.

use std::mem::MaybeUninit;

use maia_plan::{Inherited, ResourceLimit};
use rustix::fs::Mode;
use rustix::thread::CpuSet;

/// The kernel's resources are numbered from 0 up to this.
const LAST_RESOURCE: u32 = libc::RLIMIT_RTTIME as _;

pub(super) fn read() -> Inherited {
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    // Rust's runtime has ignored SIGPIPE by now, whatever the caller had.
    let signals = (1..=libc::SIGSYS).filter(|signal| *signal != libc::SIGPIPE);
    let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
    Inherited {
        umask: umask.bits(),
        niceness: rustix::process::getpriority_process(None).unwrap_or(0),
        processors: (0..CpuSet::MAX_CPU).filter(|number| allowed.is_set(*number)).collect(),
        resource_limits: (0..=LAST_RESOURCE).filter_map(resource_limit).collect(),
        ignored_signals: signals.filter(|signal| is_ignored(*signal)).collect(),
    }
}

fn resource_limit(resource: u32) -> Option<ResourceLimit> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: getrlimit writes one `rlimit`, and `limit` is one.
    let status = unsafe { libc::getrlimit(resource as _, &raw mut limit) };
    (status == 0).then_some(ResourceLimit { resource, soft: limit.rlim_cur, hard: limit.rlim_max })
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, sigaction only writes the current one. All zeroes is a valid `sigaction`.
    let action = unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_IGN
}
