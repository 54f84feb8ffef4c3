//! The loop that runs while a person is attached.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_api::exec::End;
use maia_api::terminal::{Event, Instruction, Size};
use maia_api::{Code, Error, Reply};
use maia_channel::{Channel, JsonLines, Ready, wait};
use maia_terminal::{DetachWatch, Key};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};

use super::device::{Raw, size_of};
use crate::{Result, node};

/// For the rest of a key's sequence.
const KEY_TIME: Duration = Duration::from_millis(50);
/// No paste has a pause this long in it.
const PASTE_TIME: Duration = Duration::from_secs(1);
/// For the keeper to let go.
const PATIENCE: Duration = Duration::from_secs(3);
const CAUGHT: [Signal; 7] = [
    Signal::SIGWINCH,
    Signal::SIGCONT,
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGTSTP,
];

type KeeperChannel = Channel<Instruction, Reply<Event>, JsonLines>;

pub(super) fn catch_signals() -> nix::Result<SignalFd> {
    let set = SigSet::from_iter(CAUGHT);
    set.thread_block()
        .and_then(|()| SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK))
}

pub(super) enum Parting {
    Detached,
    Signalled(Signal),
    Ended(End),
}

pub(super) struct Line {
    channel: KeeperChannel,
    signals: SignalFd,
    /// The writer's. Going through the keeper would make each key wake one more process.
    master: Option<OwnedFd>,
    watch: DetachWatch,
    typed_at: Option<Instant>,
    /// So that the detach key works while the program is not reading.
    unsent: Vec<u8>,
}

impl Line {
    pub(super) fn new(mut channel: KeeperChannel, signals: SignalFd, key: Key) -> Self {
        let master = channel.take_descriptor().ok();
        Self { channel, signals, master, watch: DetachWatch::new(key), typed_at: None, unsent: Vec::new() }
    }

    pub(super) fn carry(mut self, raw: &mut Raw) -> Result<Parting> {
        let mut has_news = true;
        let why = loop {
            if let Some(ended) = has_news.then(|| self.hear(raw)).transpose()?.flatten() {
                return Ok(ended);
            }
            match self.take_turn(raw).map_err(Error::during("wait"))? {
                Turn::Parting(why) => break why,
                turn => has_news = matches!(turn, Turn::News),
            }
        };
        let _ = rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Write);
        let until = Some(Instant::now() + PATIENCE);
        while wait(&[(self.channel.as_fd(), PollFlags::IN)], until).is_ok_and(|it| !it[0].is_empty())
            && matches!(self.hear(raw), Ok(None))
        {}
        Ok(why)
    }

    /// `Some` once the keeper has let go.
    fn hear(&mut self, raw: &mut Raw) -> Result<Option<Parting>> {
        loop {
            match self.channel.receive_ready() {
                Ok(Ready::Message(reply)) => match reply.0? {
                    Event::Demoted => (self.master, self.unsent) = Default::default(),
                    Event::Left { closing, end } => {
                        raw.closing = Some(closing);
                        return Ok(Some(end.map_or(Parting::Detached, Parting::Ended)));
                    }
                    Event::Attached => return Err(node::unexpected()),
                },
                Ok(Ready::Nothing) => return Ok(None),
                Ok(Ready::Closed) | Err(_) => {
                    let next_step = "`maia session show` says what became of it";
                    return Err(Error::new(Code::SessionLost, "the terminal's keeper has gone", next_step));
                }
            }
        }
    }

    fn take_turn(&mut self, raw: &Raw) -> io::Result<Turn> {
        let read = [self.channel.as_fd(), self.signals.as_fd(), stdin()].map(|it| (it, PollFlags::IN));
        let written =
            self.master.as_ref().filter(|_| !self.unsent.is_empty()).map(|it| (it.as_fd(), PollFlags::OUT));
        let deadline = self.typed_at.filter(|_| self.watch.is_holding()).map(|at| at + KEY_TIME);
        let events = wait(&Vec::from_iter(read.into_iter().chain(written)), deadline)?;
        // First, so that no key follows a takeover.
        if !events[0].is_empty() {
            return Ok(Turn::News);
        }
        if let Some(caught) =
            (!events[1].is_empty()).then(|| self.signals.read_signal()).transpose()?.flatten()
        {
            match Signal::try_from(caught.ssi_signo as i32)? {
                // After a stop, the shell has had the terminal.
                Signal::SIGWINCH | Signal::SIGCONT => {
                    let _ = raw.apply();
                    self.tell(Instruction::Resize(size_of(stdout()).unwrap_or(Size { columns: 0, rows: 0 })));
                }
                Signal::SIGTSTP => return Ok(Turn::Parting(Parting::Detached)),
                signal => return Ok(Turn::Parting(Parting::Signalled(signal))),
            }
        }
        let parting = (!events[2].is_empty()).then(|| self.read_keys()).flatten();
        if events[2].is_empty() && deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.unsent.extend(self.watch.release());
        }
        let written = self
            .master
            .as_ref()
            .filter(|_| !self.unsent.is_empty())
            .map(|it| rustix::io::write(it, &self.unsent));
        match written {
            Some(Ok(length)) => drop(self.unsent.drain(..length)),
            Some(Err(Errno::AGAIN)) => {}
            Some(Err(_)) | None => self.unsent.clear(),
        }
        Ok(parting.map_or(Turn::Other, Turn::Parting))
    }

    fn read_keys(&mut self) -> Option<Parting> {
        let mut buffer = [0; 4096];
        let length = match rustix::io::read(stdin(), &mut buffer) {
            Ok(length @ 1..) => length,
            Err(Errno::AGAIN | Errno::INTR) => return None,
            _ => return Some(Parting::Signalled(Signal::SIGHUP)),
        };
        let before = self.typed_at.replace(Instant::now());
        if before.is_some_and(|before| before.elapsed() > PASTE_TIME) {
            self.watch.note_pause();
        }
        let (keys, is_detached) = self.watch.scan(&buffer[..length]);
        // Sequences are mostly the mouse's and the window's.
        let is_news =
            if self.master.is_some() { before.is_none() } else { keys.first().is_some_and(|it| *it != 0x1b) };
        if is_news {
            self.tell(Instruction::Typed);
        }
        self.unsent.extend(keys);
        is_detached.then_some(Parting::Detached)
    }

    /// A keeper that has gone is noticed by reading.
    fn tell(&self, instruction: Instruction) {
        drop(self.channel.try_send(&instruction, &[]));
    }
}

enum Turn {
    /// The keeper has sent something.
    News,
    Parting(Parting),
    Other,
}
