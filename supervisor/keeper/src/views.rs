//! Listens to the Session's git views, and sees that they have tidied up before its end is told.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_api::denial::{Cause, Refusal};
use maia_channel::{Ready, wait};
use maia_egress::Observer;
use maia_git::{Told, ViewChannel};
use maia_policy_compiler::spell_flag;
use rustix::event::PollFlags;

use crate::journal::Journal;

const PATIENCE: Duration = Duration::from_secs(5);

struct View {
    channel: ViewChannel,
    may_hold_locks: bool,
}

impl View {
    /// Whether it is still there.
    fn hear(&mut self, journal: &Journal) -> bool {
        loop {
            match self.channel.receive_ready() {
                Ok(Ready::Message(Told::Locking)) => self.may_hold_locks = true,
                Ok(Ready::Message(Told::Refused { path, reason })) => {
                    let rule = format!("built in: {reason}");
                    journal.refused(Refusal { cause: Cause::Git, target: path, rule, flag: None, net: None })
                }
                Ok(Ready::Message(Told::Unwritten(path))) => {
                    let rule = "built in: tools on the host act on it, so git could not update it. Restore it from outside before you commit";
                    let flag = Some(spell_flag("write", &path));
                    journal.refused(Refusal {
                        cause: Cause::GuardedFile,
                        target: path,
                        rule: rule.into(),
                        flag,
                        net: None,
                    })
                }
                Ok(Ready::Nothing) => return true,
                Ok(Ready::Closed) | Err(_) => return false,
            }
        }
    }
}

pub(crate) struct Views(Vec<View>);

impl Views {
    pub(crate) fn new(channels: Vec<OwnedFd>) -> Self {
        Self(
            channels
                .into_iter()
                .map(|it| View { channel: ViewChannel::new(it), may_hold_locks: false })
                .collect(),
        )
    }

    pub(crate) fn channels(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|view| view.channel.as_fd())
    }

    pub(crate) fn hear(&mut self, journal: &Journal) {
        if self.0.extract_if(.., |view| !view.hear(journal)).count() > 0 {
            journal
                .note_gap("the process that served its git folder has ended, and git no longer works in it");
        }
    }

    /// Those that never wrote have nothing to tidy. They end when this is dropped, so as not to hold up the caller.
    pub(crate) fn close(&mut self, journal: &Journal) {
        self.hear(journal);
        let deadline = Instant::now() + PATIENCE;
        for mut view in self.0.extract_if(.., |view| view.may_hold_locks) {
            let _ = rustix::net::shutdown(&view.channel, rustix::net::Shutdown::Write);
            while view.hear(journal) && Instant::now() < deadline {
                drop(wait(&[(view.channel.as_fd(), PollFlags::IN)], Some(deadline)));
            }
        }
    }
}
