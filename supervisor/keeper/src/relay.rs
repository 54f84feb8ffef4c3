//! Stands between a caller and the process in the sandbox that looks after the caller's command.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};
use maia_api::denial::{Denials, Denied};
use maia_api::exec::{End, Event, Instruction};
use maia_api::{Error, Reply, SessionId, Time};
use maia_channel::{Channel, JsonLines, Ready, wait};
use maia_plan::TerminalRight;
use maia_sandbox::{Ending, InitChannel, Order, Recipient, Report};
use rustix::event::PollFlags;

const PATIENCE: Duration = Duration::from_secs(30);

/// Neither end is waited for. One that has gone, or does not read, is noticed by reading.
pub(crate) struct Relay {
    caller: Channel<Reply<Event>, Instruction, JsonLines>,
    /// To go with [`Event::Started`].
    for_caller: Vec<OwnedFd>,
}

impl Relay {
    pub(crate) fn new(caller: OwnedFd, for_caller: Vec<OwnedFd>, rights: &[TerminalRight]) -> Self {
        let relay = Self { caller: Channel::new(caller), for_caller };
        if !rights.is_empty() {
            drop(relay.caller.try_send(&Reply(Ok(Event::Rights(rights.into()))), &[]));
        }
        relay
    }

    /// Passes on what happens before the end.
    pub(crate) fn pass_out(&mut self, report: &Report, inside: &mut InitChannel) {
        let (event, descriptors) = match report {
            Report::Started => (
                Event::Started,
                inside.take_descriptors().into_iter().chain(self.for_caller.drain(..)).collect(),
            ),
            Report::Stopped => (Event::Stopped, Vec::new()),
            _ => return,
        };
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        drop(self.caller.try_send(&Reply(Ok(event)), &descriptors));
    }

    /// Whether the caller is still there.
    pub(crate) fn pass_in(&mut self, inside: &InitChannel) -> bool {
        loop {
            let order = match self.caller.receive_ready() {
                Ok(Ready::Message(Instruction::Proceed)) => Order::Proceed,
                Ok(Ready::Message(Instruction::Signal(signal))) => Order::Signal(signal, recipient(signal)),
                Ok(Ready::Nothing) => return true,
                Ok(Ready::Closed) | Err(_) => return false,
            };
            drop(inside.try_send(&order, &[]));
        }
    }

    pub(crate) fn notice(&self, text: String) {
        drop(self.caller.try_send(&Reply(Ok(Event::Notice(text))), &[]));
    }

    /// For what may be long. A caller who is suspended is not waited for without end.
    pub(crate) fn tell(&self, event: Event) {
        if self.caller.send_within(&Reply(Ok(event)), PATIENCE).is_ok() {
            // For room for what follows.
            drop(wait(&[(self.as_fd(), PollFlags::OUT)], Some(Instant::now() + PATIENCE)));
        }
    }

    /// Those since `start`, if there are any.
    pub(crate) fn tell_denials(&self, session_id: SessionId, mut denials: Denials, start: Time) {
        denials.items.retain(|denial| denial.last_at >= start);
        if !denials.items.is_empty() {
            drop(self.caller.try_send(&Reply(Ok(Event::Denied(Denied { session_id, denials }))), &[]));
        }
    }

    pub(crate) fn tell_of_review(&self, session: SessionId) {
        drop(self.caller.try_send(&Reply(Ok(Event::Review(session))), &[]));
    }

    pub(crate) fn end(&self, end: Result<End, Error>) {
        drop(self.caller.try_send(&Reply(end.map(Event::Ended)), &[]));
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.caller.as_fd()
    }
}

pub(crate) fn end_of(ending: Ending) -> End {
    match ending {
        Ending::Exited(status) => End::Exited(status),
        Ending::Signalled(signal) => End::Signalled(signal),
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
