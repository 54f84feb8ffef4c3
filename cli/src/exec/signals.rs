//! This process's signals, which are meant for the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

/// These are about this process itself: its faults, its children and its own writes.
const OWN: [Signal; 8] = [
    Signal::SIGBUS,
    Signal::SIGCHLD,
    Signal::SIGFPE,
    Signal::SIGILL,
    Signal::SIGPIPE,
    Signal::SIGSEGV,
    Signal::SIGSYS,
    Signal::SIGTRAP,
];

pub(super) struct Caught {
    pub(super) number: i32,
    /// Sent by the kernel, as for a key at the terminal, and not by a process.
    pub(super) is_from_kernel: bool,
}

/// Who gets a signal that this process raises on the command's behalf.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    ThisProcess,
    /// All that the terminal would have signalled, had it not been in raw mode.
    ThisJob,
}

pub(super) struct Signals(SignalFd);

fn caught() -> SigSet {
    let mut set = SigSet::all();
    OWN.into_iter().for_each(|signal| set.remove(signal));
    set
}

impl Signals {
    /// Call it before any thread starts, so that all of them have the signals blocked.
    pub(super) fn catch() -> io::Result<Self> {
        caught().thread_block()?;
        Ok(Self(SignalFd::with_flags(&caught(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    pub(super) fn next(&self) -> Option<Caught> {
        let info = self.0.read_signal().ok()??;
        Some(Caught { number: info.ssi_signo as i32, is_from_kernel: info.ssi_code == libc::SI_KERNEL })
    }

    /// Lets `signal` have its usual effect on this process: to end it, or to stop it until it is continued.
    pub(super) fn suffer(&self, signal: Signal, reach: Reach) {
        let target = match reach {
            Reach::ThisProcess => Pid::this(),
            Reach::ThisJob => Pid::from_raw(0),
        };
        let set = SigSet::from(signal);
        let _ = nix::sys::signal::kill(target, signal).and(set.thread_unblock()).and(set.thread_block());
    }

    /// With the command gone, a wait for a slow reader can be interrupted as usual.
    pub(super) fn release(&self) {
        while self.next().is_some() {}
        let set: SigSet =
            [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM].into_iter().collect();
        let _ = set.thread_unblock();
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
