//! Forking, and waiting for events.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;

use rustix::process::Pid;
use rustix::thread::CpuSet;

/// From linux/sched.h. libc's constant is too narrow to hold it.
const CLONE_INTO_CGROUP: u64 = 1 << 33;

pub struct Fork<'a> {
    name: &'a CStr,
    keep: Vec<RawFd>,
    flags: c_int,
    group: Option<BorrowedFd<'a>>,
}

impl<'a> Fork<'a> {
    /// The child has descriptors 0 to 2 and those in `keep`, and no other.
    pub fn new(name: &'a CStr, keep: impl IntoIterator<Item = RawFd>) -> Self {
        Self { name, keep: keep.into_iter().collect(), flags: 0, group: None }
    }

    pub(crate) fn in_namespaces(self, namespaces: c_int) -> Self {
        Self { flags: self.flags | namespaces, ..self }
    }

    /// The child's parent is this process's parent.
    pub(crate) fn beside_self(self) -> Self {
        Self { flags: self.flags | libc::CLONE_PARENT, ..self }
    }

    pub(crate) fn keeping(mut self, more: impl IntoIterator<Item = RawFd>) -> Self {
        self.keep.extend(more);
        self
    }

    /// Being born in a v2 group is cheap. Moving to one waits for an RCU grace period.
    pub fn in_group(self, group: Option<BorrowedFd<'a>>) -> Self {
        Self { group, ..self }
    }

    /// Runs `body` in a child, which then exits. It fails in a process with more than one thread.
    ///
    /// # Safety
    ///
    /// `body` must use and own no descriptor that is not kept.
    pub unsafe fn run(self, body: impl FnOnce()) -> io::Result<Pid> {
        // SAFETY: with this flag the call changes nothing. It only refuses a process that has another thread.
        let alone = check(unsafe { libc::unshare(libc::CLONE_THREAD) });
        if alone.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
            return Err(io::Error::other("a process with threads cannot fork"));
        }
        let (flags, exit_signal) = (self.flags as u64, libc::SIGCHLD as u64);
        // SAFETY: without CLONE_VM or a stack, both calls act as fork does. With one thread, no lock is held
        // in the child's copy of memory. The array has the layout of the kernel's `clone_args`.
        let pid = unsafe {
            match self.group.map(|group| group.as_raw_fd() as u64) {
                None => libc::syscall(libc::SYS_clone, flags | exit_signal, 0usize, 0usize, 0usize, 0usize),
                Some(group) => {
                    let arguments = [flags | CLONE_INTO_CGROUP, 0, 0, 0, exit_signal, 0, 0, 0, 0, 0, group];
                    libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments))
                }
            }
        };
        if let Some(child) = Pid::from_raw(check(pid)? as i32) {
            return Ok(child);
        }
        let finished = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: the child never returns to the frames that own the other descriptors.
            unsafe { close_all_but(self.keep) }.expect("close_range takes any ordered range");
            rustix::thread::set_name(self.name).expect("a process can name itself");
            body();
        }));
        // SAFETY: `_exit` runs none of the parent's exit handlers, and touches no memory.
        unsafe { libc::_exit(finished.is_err().into()) }
    }
}

/// Closes every descriptor above 2 that is not in `keep`.
///
/// # Safety
///
/// Nothing may use or drop one of those descriptors afterwards.
pub unsafe fn close_all_but(mut keep: Vec<RawFd>) -> io::Result<()> {
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep.into_iter().chain([RawFd::MAX]).map(|kept| kept as u32) {
        if kept > first {
            // SAFETY: the caller has given up all but `keep`, and the range holds none of those.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = first.max(kept + 1);
    }
    Ok(())
}

/// Blocks `signals`, so that they are read from the result.
pub fn signal_queue(signals: impl IntoIterator<Item = Signal>) -> io::Result<SignalFd> {
    let set: SigSet = signals.into_iter().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

/// Waits until one of `descriptors` is readable or closed, or until `deadline`, and tells which are.
pub fn wait_for<const N: usize>(
    descriptors: [BorrowedFd; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    wait_for_events(descriptors.map(|descriptor| (descriptor, PollFlags::IN)), deadline)
}

pub fn wait_for_events<const N: usize>(
    wanted: [(BorrowedFd, PollFlags); N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let events = maia_channel::wait(&wanted, deadline)?;
    Ok(std::array::from_fn(|index| !events[index].is_empty()))
}

/// The result of a libc call that sets `errno`.
pub(crate) fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Unblocks every signal, and stops ignoring all but SIGPIPE. Both are inherited through `exec`.
pub fn reset_signals() -> io::Result<()> {
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Keeps this thread to those of `processors` that exist and that its cpuset has.
pub fn run_on(processors: impl Iterator<Item = usize>) -> io::Result<()> {
    let mut set = CpuSet::new();
    processors.take_while(|number| *number < CpuSet::MAX_CPU).for_each(|number| set.set(number));
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}

/// Gives the kernel back the pages that the allocator holds free.
pub fn release_memory() {
    // SAFETY: malloc_trim takes the allocator's own lock, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

#[test]
fn a_process_with_threads_does_not_fork() {
    // SAFETY: the body has no descriptor.
    let fork = || unsafe { Fork::new(c"child", []).run(|| {}) };
    assert!(std::thread::spawn(fork).join().unwrap().is_err());
}
