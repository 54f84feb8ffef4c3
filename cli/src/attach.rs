//! `maia attach`: lends this terminal to a keeper to draw on, passes it the keys, and puts the terminal back.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use maia_api::exec::End;
use maia_api::terminal::{Attach, Event, Instruction, Role, Size};
use maia_api::{Code, Error, Reply, Request};
use maia_channel::{Channel, JsonLines, Outgoing, Ready, descriptor_path, wait};
use maia_plan::Bytes;
use maia_terminal::{DetachWatch, Key, blind_closing};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::Result;
use crate::exec::write_all;
use crate::node::{self, Connection, whereabouts};
use crate::print::{Printer, notice, plain, status};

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

pub(crate) fn size_of(terminal: impl AsFd) -> Option<Size> {
    rustix::termios::tcgetwinsize(terminal)
        .ok()
        .and_then(|it| Size { columns: it.ws_col, rows: it.ws_row }.known())
}

/// A person at a terminal.
pub(crate) struct Seat {
    key: Key,
    key_name: String,
}

enum Parting {
    Detached,
    Signalled(Signal),
    Ended(End),
}

impl Seat {
    pub(crate) fn take(key_name: String, printer: Printer) -> Result<Self> {
        let key: Key = key_name.parse()?;
        if key.is_ordinary() {
            return Err(Error::invalid(
                format!("typing text would press {key_name:?}"),
                "detach with a key such as C-] or F12",
            ));
        }
        if !(stdin().is_terminal() && stdout().is_terminal()) || printer == Printer::Json {
            let next_step = "a script can use `maia terminal read`, `wait` and `input write`";
            return Err(Error::invalid(
                "attaching needs a terminal for input and output, and no --json",
                next_step,
            ));
        }
        Ok(Self { key, key_name })
    }

    /// Returns the exit status.
    pub(crate) fn attach(self, terminal: String, role: Role) -> Result<u8> {
        let failed = || Error::during::<io::Error>("use the terminal");
        // In the background this stops the job, before anything is drawn.
        rustix::termios::tcdrain(stdin()).map_err(io::Error::from).map_err(failed())?;
        let (connection, device) = (Connection::open()?, open_device().map_err(failed())?);
        let signals = catch_signals().map_err(Error::during("catch signals"))?;
        let input =
            Attach { terminal: terminal.clone(), role, size: size_of(stdout()), detach_key: self.key_name };
        connection.send(&Request::new(input, whereabouts()), &[device.as_fd()])?;
        let channel = match connection.receive()? {
            (Ok(Event::Attached), connection) => connection.0.into_stage(),
            (refused, _) => return refused.and(Err(node::unexpected())),
        };
        let mut raw = Raw::enter().map_err(failed())?;
        let (watch, typed_at) = (DetachWatch::new(self.key), Instant::now());
        let parting = Line { channel, signals, watch, typed_at, unsent: VecDeque::new() }.carry(&mut raw);
        drop(raw);
        match parting? {
            Parting::Detached => {
                let name = shlex::try_quote(&terminal).map_or(terminal.clone(), Into::into);
                notice(&plain(&format!("detached; to come back: maia attach {name}")));
                Ok(0)
            }
            Parting::Signalled(signal) => Ok(status::of_signal(signal as i32)),
            Parting::Ended(end) => status::of_end(end),
        }
    }
}

/// For writing only, and with flags of its own. After `su` the device cannot be opened again.
fn open_device() -> io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(descriptor_path(stdout()), flags, Mode::empty())
        .or_else(|_| stdout().try_clone_to_owned())
}

fn catch_signals() -> nix::Result<SignalFd> {
    let set = SigSet::from_iter(CAUGHT);
    set.thread_block()
        .and_then(|()| SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK))
}

/// The terminal, until it is put back.
struct Raw {
    modes: Termios,
    /// What the keeper has left to draw.
    closing: Option<Bytes>,
}

impl Raw {
    fn enter() -> io::Result<Self> {
        let raw = Self { modes: tcgetattr(stdin())?, closing: None };
        raw.apply().map(|()| raw)
    }

    fn apply(&self) -> io::Result<()> {
        let mut modes = self.modes.clone();
        modes.make_raw();
        Ok(tcsetattr(stdin(), OptionalActions::Now, &modes)?)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let closing = self.closing.take().unwrap_or_else(|| blind_closing().into());
        let _ = write_all(stdout(), closing.as_encoded_bytes());
        // What is waiting now is the mouse's, or was meant for the program, and must not reach the shell.
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &self.modes);
    }
}

struct Line {
    channel: KeeperChannel,
    signals: SignalFd,
    watch: DetachWatch,
    typed_at: Instant,
    /// So that the detach key works while the program is not reading.
    unsent: VecDeque<Outgoing>,
}

impl Line {
    fn carry(mut self, raw: &mut Raw) -> Result<Parting> {
        let mut leaving: Option<(Parting, Instant)> = None;
        let mut has_news = true;
        loop {
            match has_news.then(|| self.channel.receive_ready()) {
                None | Some(Ok(Ready::Nothing)) => {}
                Some(Ok(Ready::Message(reply))) => {
                    let Event::Left { closing, end } = reply.0? else { return Err(node::unexpected()) };
                    raw.closing = Some(closing);
                    return Ok(end
                        .map(Parting::Ended)
                        .or(leaving.map(|(why, _)| why))
                        .unwrap_or(Parting::Detached));
                }
                Some(Ok(Ready::Closed) | Err(_)) => return leaving.map(|(why, _)| why).ok_or_else(lost),
            }
            if let Some((why, until)) = leaving.take() {
                if !wait(&[(self.channel.as_fd(), PollFlags::IN)], Some(until))
                    .is_ok_and(|it| !it[0].is_empty())
                {
                    return Ok(why);
                }
                (leaving, has_news) = (Some((why, until)), true);
                continue;
            }
            let (parting, news) = self.take_turn(raw).map_err(Error::during("wait"))?;
            has_news = news;
            if let Some(why) = parting {
                let _ = rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Write);
                leaving = Some((why, Instant::now() + PATIENCE));
            }
        }
    }

    /// Also returns whether the keeper has sent something.
    fn take_turn(&mut self, raw: &Raw) -> io::Result<(Option<Parting>, bool)> {
        let of_keeper = if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
        let wanted = [
            (stdin(), PollFlags::IN),
            (self.signals.as_fd(), PollFlags::IN),
            (self.channel.as_fd(), of_keeper),
        ];
        let events = wait(&wanted, self.watch.is_holding().then(|| self.typed_at + KEY_TIME))?;
        let mut parting = None;
        if !events[0].is_empty() {
            parting = self.read_keys();
        } else if self.watch.is_holding() && self.typed_at.elapsed() >= KEY_TIME {
            let held = self.watch.release();
            self.type_in(held);
        }
        if let Some(caught) =
            (!events[1].is_empty()).then(|| self.signals.read_signal()).transpose()?.flatten()
        {
            match Signal::try_from(caught.ssi_signo as i32)? {
                // After a stop, the shell has had the terminal.
                Signal::SIGWINCH | Signal::SIGCONT => {
                    let _ = raw.apply();
                    self.send(&Instruction::Resize(
                        size_of(stdout()).unwrap_or(Size { columns: 0, rows: 0 }),
                    ));
                }
                Signal::SIGTSTP => parting = Some(Parting::Detached),
                signal => parting = Some(Parting::Signalled(signal)),
            }
        }
        self.flush();
        Ok((parting, events[2].intersects(!PollFlags::OUT)))
    }

    fn read_keys(&mut self) -> Option<Parting> {
        let mut buffer = [0; 4096];
        let length = match rustix::io::read(stdin(), &mut buffer) {
            Ok(length @ 1..) => length,
            Err(Errno::AGAIN | Errno::INTR) => return None,
            _ => return Some(Parting::Signalled(Signal::SIGHUP)),
        };
        if std::mem::replace(&mut self.typed_at, Instant::now()).elapsed() > PASTE_TIME {
            self.watch.note_pause();
        }
        let (keys, is_detached) = self.watch.scan(&buffer[..length]);
        self.type_in(keys);
        is_detached.then_some(Parting::Detached)
    }

    fn type_in(&mut self, keys: Vec<u8>) {
        if !keys.is_empty() {
            self.send(&Instruction::Input(Bytes(OsStringExt::from_vec(keys))));
        }
    }

    fn send(&mut self, instruction: &Instruction) {
        self.unsent.extend(self.channel.spell(instruction));
    }

    /// A keeper that has gone is noticed by reading.
    fn flush(&mut self) {
        while self.unsent.front_mut().is_some_and(|next| self.channel.send_ready(next, &[]).unwrap_or(true)) {
            self.unsent.pop_front();
        }
    }
}

fn lost() -> Error {
    Error::new(
        Code::SessionLost,
        "the terminal's keeper has gone",
        "`maia session show` says what became of it",
    )
}
