//! Stands between a caller and a sandbox's init, and keeps the time limit.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use maia_api::{Code, Error, ExecEnd, ExecEvent, ExecInput, Outcome, Reply};
use maia_channel::{Channel, JsonLines, Ready};
use maia_sandbox::process::wait_for;
use maia_sandbox::{Ending, InitChannel, Order, Recipient, Report};

use crate::to_error;
use crate::visit::{Door, Request};

/// From SIGTERM to SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

/// For the caller to exit, before the sandbox's teardown competes with it for a processor.
const HEAD_START: Duration = Duration::from_millis(2);

type CallerChannel = Channel<Reply, ExecInput, JsonLines>;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Stopping,
    OutOfTime,
}

pub(crate) struct Session {
    caller: CallerChannel,
    init: InitChannel,
    for_caller: Vec<OwnedFd>,
    phase: Phase,
    /// The time limit while it runs, then the end of the grace.
    deadline: Option<Instant>,
}

impl Session {
    pub(crate) fn new(
        caller: CallerChannel,
        init: InitChannel,
        for_caller: Vec<OwnedFd>,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            caller,
            init,
            for_caller,
            phase: Phase::Running,
            deadline: timeout.map(|it| Instant::now() + it),
        }
    }

    pub(crate) fn keep(mut self, mut door: Door) {
        let end = loop {
            let sources = [self.init.as_fd(), self.caller.as_fd(), door.as_fd()];
            let Ok([from_init, from_caller, from_door]) = wait_for(sources, self.deadline) else { return };
            if let Some(end) = from_init.then(|| self.hear_init()).flatten() {
                break end;
            }
            if from_caller && !self.hear_caller() {
                return;
            }
            if let Some(Request::Stop) = from_door.then(|| door.answer()).flatten() {
                self.stop(Phase::Stopping);
            }
            match self.deadline.take_if(|deadline| *deadline <= Instant::now()) {
                Some(_) if self.phase == Phase::Running => self.stop(Phase::OutOfTime),
                Some(_) => self.order(Order::Signal(SIGKILL, Recipient::Everyone)),
                None => {}
            }
        };
        // First, so that a caller who has heard of the end does not find the Session still counted.
        drop(door);
        drop(self.caller.send(&end.map(|end| Outcome::Exec(ExecEvent::Ended(end))), &[]));
        drop(wait_for([self.caller.as_fd()], Some(Instant::now() + HEAD_START)));
    }

    /// The Session's end, if it has come.
    fn hear_init(&mut self) -> Option<Result<ExecEnd, Error>> {
        loop {
            let report = match self.init.receive_ready() {
                Ok(Ready::Message(report)) => report,
                Ok(Ready::Nothing) => return None,
                Ok(Ready::Closed) | Err(_) => {
                    let next_step = "the kernel's log may say why; all that ran in the sandbox has ended";
                    return Some(Err(Error::new(
                        Code::SessionLost,
                        "the sandbox's init was killed",
                        next_step,
                    )));
                }
            };
            let (event, descriptors) = match report {
                Report::Started => (
                    ExecEvent::Started,
                    self.init.take_descriptors().into_iter().chain(self.for_caller.drain(..)).collect(),
                ),
                Report::Stopped => (ExecEvent::Stopped, Vec::new()),
                Report::Failed(failure) => return Some(Err(to_error(failure))),
                Report::Ended(_) if self.phase == Phase::OutOfTime => return Some(Ok(ExecEnd::TimedOut)),
                Report::Ended(Ending::Exited(status)) => return Some(Ok(ExecEnd::Exited(status))),
                Report::Ended(Ending::Signalled(signal)) => return Some(Ok(ExecEnd::Signalled(signal))),
            };
            // A caller that has gone is noticed by reading.
            let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
            drop(self.caller.send(&Ok(Outcome::Exec(event)), &descriptors));
        }
    }

    /// Whether the caller is still there.
    fn hear_caller(&mut self) -> bool {
        loop {
            match self.caller.receive_ready() {
                Ok(Ready::Message(ExecInput::Proceed)) => self.order(Order::Proceed),
                Ok(Ready::Message(ExecInput::Signal(signal))) => {
                    self.order(Order::Signal(signal, recipient(signal)))
                }
                Ok(Ready::Nothing) => return true,
                Ok(Ready::Closed) | Err(_) => return false,
            }
        }
    }

    fn stop(&mut self, phase: Phase) {
        if self.phase == Phase::Running {
            (self.phase, self.deadline) = (phase, Some(Instant::now() + GRACE));
            self.order(Order::Signal(SIGTERM, Recipient::Everyone));
            self.order(Order::Signal(SIGCONT, Recipient::Everyone));
        }
    }

    /// An init that has gone is noticed by reading.
    fn order(&self, order: Order) {
        drop(self.init.send(&order, &[]));
    }
}

/// Terminals and shells send these to a whole job, so the command's children would have had them too.
fn recipient(signal: i32) -> Recipient {
    match signal {
        SIGINT | SIGQUIT | SIGTSTP | SIGWINCH => Recipient::Foreground,
        SIGCONT | SIGHUP => Recipient::Group,
        _ => Recipient::Command,
    }
}
