//! Further commands in the sandbox. The Session can stop or kill what serves them, so nothing here waits for it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use maia_api::{Code, Error, SessionId, Time};
use maia_channel::{Outgoing, Ready};
use maia_plan::{Command, TerminalRight};
use maia_sandbox::{EntryChannel, InitChannel, Report, UsherChannel};
use rustix::event::PollFlags;

use crate::journal::Journal;
use crate::relay::{Relay, end_of};
use crate::to_error;

#[derive(Default)]
pub(crate) struct Guests {
    pub(crate) usher: Option<UsherChannel>,
    pub(crate) rights: Vec<TerminalRight>,
    present: Vec<Guest>,
}

struct Guest {
    relay: Relay,
    inside: InitChannel,
    /// The command, until the sandbox has taken all of it.
    unsent: Option<Outgoing>,
    since: Time,
}

impl Guests {
    /// `descriptors` are the caller's connection, then the streams.
    pub(crate) fn enter(&mut self, command: &Command, descriptors: Vec<OwnedFd>) {
        let mut descriptors = descriptors.into_iter();
        let Some(caller) = descriptors.next() else { return };
        let relay = Relay::new(caller, Vec::new(), &self.rights);
        let call_usher = || {
            let (ours, theirs) = EntryChannel::pair()?;
            let passed: Vec<_> =
                [theirs.as_fd()].into_iter().chain(descriptors.as_slice().iter().map(AsFd::as_fd)).collect();
            self.usher.as_ref().ok_or(io::ErrorKind::NotConnected)?.try_send(&passed.len(), &passed)?;
            io::Result::Ok((Some(ours.spell(command)?), ours.into_stage()))
        };
        match call_usher() {
            Ok((unsent, inside)) => self.present.push(Guest { relay, inside, unsent, since: Time::now() }),
            Err(_) => relay.end(Err(Error::new(
                Code::WrongState,
                "the Session cannot take another command: it is ending, has killed its maia-usher, or has a limit of one process",
                "stop it and resume it",
            ))),
        }
    }

    pub(crate) fn interest(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.present.iter().flat_map(|guest| {
            let (of_caller, of_inside) = match guest.unsent {
                Some(_) => (PollFlags::RDHUP, PollFlags::OUT),
                None => (PollFlags::IN, PollFlags::IN),
            };
            [(guest.relay.as_fd(), of_caller), (guest.inside.as_fd(), of_inside)]
        })
    }

    pub(crate) fn serve(&mut self, session: SessionId, journal: &Journal) {
        self.present.retain_mut(|guest| guest.serve(session, journal));
    }

    /// The sandbox has ended.
    pub(crate) fn send_off(&mut self, session: SessionId, journal: &Journal) {
        self.serve(session, journal);
        self.present.drain(..).for_each(|guest| guest.relay.end(Err(cut_short())));
    }
}

impl Guest {
    /// Whether it goes on.
    fn serve(&mut self, session: SessionId, journal: &Journal) -> bool {
        // A failure to send shows in what is read next.
        self.unsent.take_if(|unsent| self.inside.send_ready(unsent, &[]).unwrap_or(true));
        if self.unsent.is_some() {
            return maia_channel::pending(self.relay.as_fd(), PollFlags::RDHUP).is_empty();
        }
        let end = loop {
            match self.inside.receive_ready() {
                Ok(Ready::Message(Report::Ended(ending, _))) => break Ok(end_of(ending)),
                Ok(Ready::Message(Report::Failed(failure))) => break Err(to_error(failure)),
                Ok(Ready::Message(report)) => self.relay.pass_out(&report, &mut self.inside),
                Ok(Ready::Nothing) => return self.relay.pass_in(&self.inside),
                Ok(Ready::Closed) | Err(_) => break Err(cut_short()),
            }
        };
        self.relay.tell_denials(session, journal.denials(), self.since);
        self.relay.end(end);
        false
    }
}

fn cut_short() -> Error {
    let message = "the Session ended, or killed this command's maia-attendant, before the command did";
    Error::new(Code::SessionLost, message, "`maia session show` says whether it ended, and why")
}
