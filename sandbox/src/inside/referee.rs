//! Answers the system calls that the command's filter holds up, and reports them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use libc::{seccomp_notif, seccomp_notif_resp};
use maia_channel::pending;
use maia_plan::syscalls::refusal;
use rustix::event::PollFlags;

use super::job::ReportChannel;
use super::misses::Misses;
use crate::process::check;
use crate::{Pace, Report, Watch};

/// For the reader of the reports to catch up.
const BREATHER: Duration = Duration::from_millis(1);
/// SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from linux/seccomp.h.
const WAKE_ON_SAME_PROCESSOR: libc::c_ulong = 1;

pub(super) struct Referee {
    listener: OwnedFd,
    misses: Option<Misses>,
    pace: Pace,
    rests_until: Option<Instant>,
}

impl Referee {
    pub(super) fn new(listener: OwnedFd, watch: Watch) -> Self {
        // SAFETY: the request takes a number. Before Linux 6.6 it fails, and answers are only slower.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_PROCESSOR)
        };
        let misses = (watch == Watch::Files).then(Misses::default);
        Self { listener, misses, pace: Pace::default(), rests_until: None }
    }

    /// While it rests, the callers wait.
    pub(super) fn interest(&self) -> (Option<BorrowedFd<'_>>, Option<Instant>) {
        (self.rests_until.is_none().then(|| self.listener.as_fd()), self.rests_until)
    }

    /// Answers one call, if one is waiting. Returns whether there can be more.
    pub(super) fn attend(&mut self, channel: &ReportChannel) -> bool {
        let events = pending(self.listener.as_fd(), PollFlags::IN);
        if !events.contains(PollFlags::IN) {
            self.rests_until = None;
            return !events.contains(PollFlags::HUP);
        }
        let is_backed_up = pending(channel.as_fd(), PollFlags::OUT).is_empty();
        self.rests_until = self.pace.rest().or(is_backed_up.then(|| Instant::now() + BREATHER));
        if self.rests_until.is_none()
            && let Some(call) = self.receive()
        {
            self.judge(&call, channel);
        }
        true
    }

    fn judge(&mut self, call: &seccomp_notif, channel: &ReportChannel) {
        let number = call.data.nr.into();
        let (reports, error, flags) = match (refusal(number, &call.data.args), &mut self.misses) {
            // What was judged is in registers, so it cannot have changed by the time that the call goes on.
            (None, Some(misses)) => {
                let missed = misses.look_at(call).into_iter().map(Report::Missed).collect();
                (missed, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
            }
            (reason, _) => {
                self.pace.count();
                (
                    Vec::from_iter(reason.map(|it| Report::Refused { call: number, reason: it.into() })),
                    -libc::EPERM,
                    0,
                )
            }
        };
        // A keeper that has gone is noticed by reading.
        reports.iter().for_each(|report| drop(channel.send(report, &[])));
        let answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails only if the caller has stopped waiting.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }

    /// `None` if the caller has stopped waiting.
    fn receive(&self) -> Option<seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the request writes one `seccomp_notif`, which must be all zeros before.
        let received =
            unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
        check(received).ok().map(|_| call)
    }
}
