//! The loop that runs while the command does.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use maia_api::exec::{End, Event, Input, Instruction, Output};
use maia_api::{Code, Error, Reply};
use maia_channel::{Channel, JsonLines, Ready};
use maia_plan::TerminalRight;
use nix::sys::signal::Signal;
use rustix::event::PollFlags;
use rustix::termios::SpecialCodeIndex;

use super::signals::{Caught, Reach, Signals};
use super::streams::Streams;
use super::terminal::Terminal;
use super::{Aftermath, input};
use crate::{node, print};

type KeeperChannel = Channel<Instruction, Reply<Event>, JsonLines>;

/// Most launches are over by then, and so are spared the thread that shows progress.
const PROMPT: Duration = Duration::from_millis(50);
/// A signal waits this long for the command to start. If the Node is stuck, it then acts on this process.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn attend(
    channel: KeeperChannel,
    streams: Streams,
    signals: Signals,
    rights: Vec<TerminalRight>,
    aftermath: &mut Aftermath,
) -> Result<End, Error> {
    let mut attendant = Attendant {
        channel,
        streams,
        signals,
        terminal: None,
        view: None,
        threads: Vec::new(),
        is_suspending: false,
        is_interrupted: false,
    };
    let end = attendant.begin(rights).and_then(|()| attendant.run(aftermath));
    attendant.finish(end, aftermath)
}

/// Returns what the command may ask of the terminal.
pub(super) fn wait_for_start(
    channel: &mut KeeperChannel,
    signals: &Signals,
) -> Result<Vec<TerminalRight>, Error> {
    let reading = |descriptor| (descriptor, PollFlags::IN);
    let is_answered_in =
        |time| Ok::<_, Error>(!poll(&[reading(channel.as_fd())], Some(Instant::now() + time))?[0].is_empty());
    let signal_first = || {
        let is_answered = !poll(&[reading(channel.as_fd()), reading(signals.as_fd())], None)?[0].is_empty();
        Ok::<_, Error>(if is_answered || is_answered_in(PATIENCE)? { None } else { signals.next() })
    };
    while !is_answered_in(PROMPT)? {
        let caught = print::progress::during("preparing the sandbox", signal_first)?;
        if let Some(signal) = caught.and_then(|it| Signal::try_from(it.number).ok()) {
            signals.suffer(signal, Reach::ThisProcess);
        }
    }
    let mut rights = Vec::new();
    loop {
        match channel.expect().map_err(|_| lost())?.0? {
            Event::Rights(given) => rights = given,
            Event::Started => return Ok(rights),
            _ => return Err(node::unexpected()),
        }
    }
}

struct Attendant {
    channel: KeeperChannel,
    /// Its outputs are those that have had nothing to carry yet.
    streams: Streams,
    signals: Signals,
    terminal: Option<Terminal>,
    view: Option<OwnedFd>,
    threads: Vec<JoinHandle<rustix::io::Result<()>>>,
    /// SIGTSTP has been passed on.
    is_suspending: bool,
    /// The caller's terminal has sent SIGINT.
    is_interrupted: bool,
}

impl Attendant {
    fn begin(&mut self, rights: Vec<TerminalRight>) -> Result<(), Error> {
        if let Some(caller) = self.streams.terminal {
            let is_alone = self.streams.input_kind == Input::Terminal
                && self.streams.output_kinds[0] == Output::Terminal;
            let terminal = self
                .channel
                .take_descriptor()
                .and_then(|master| Terminal::new(caller, master, is_alone, rights));
            self.terminal = Some(terminal.map_err(Error::during("set up the terminal"))?);
            self.tell(Instruction::Proceed);
        }
        self.view = self.channel.take_descriptor().ok();
        self.streams.input.take_if(|_| self.view.is_some());
        self.streams
            .input
            .iter_mut()
            .try_for_each(|input| input.begin())
            .map_err(Error::during("relay the input"))
    }

    fn run(&mut self, aftermath: &mut Aftermath) -> Result<End, Error> {
        let mut has_news = true;
        loop {
            while has_news {
                match self.channel.receive_ready().map_err(|_| lost())? {
                    Ready::Message(reply) => match reply.0? {
                        Event::Ended(end) => return Ok(end),
                        Event::Stopped => self.suspend(),
                        Event::Notice(text) => self.notice(&text),
                        Event::Denied(denied) => aftermath.denied = Some(denied),
                        Event::Missed { paths, is_cut_short } => {
                            (aftermath.missed, aftermath.is_cut_short) = (paths, is_cut_short)
                        }
                        Event::Review(session) => aftermath.review = Some(session),
                        Event::Rights(_) | Event::Started => return Err(node::unexpected()),
                    },
                    Ready::Nothing => has_news = false,
                    Ready::Closed => return Err(lost()),
                }
            }
            has_news = self.relay()?;
        }
    }

    /// Waits for one round of events, and returns whether the keeper has sent something.
    fn relay(&mut self) -> Result<bool, Error> {
        let is_hungry = self.streams.input.as_ref().is_some_and(|input| input.is_hungry());
        let read = [self.channel.as_fd(), self.signals.as_fd()].into_iter();
        let read = read.chain(is_hungry.then(rustix::stdio::stdin));
        let (of_terminal, deadline) = self.terminal.as_mut().map(Terminal::interest).unzip();
        let wanted: Vec<_> = read
            .map(|it| (it, PollFlags::IN))
            .chain(self.streams.outputs.iter().flat_map(|output| output.interest()))
            .chain(of_terminal.into_iter().flatten())
            .collect();
        let mut events = poll(&wanted, deadline.flatten())?.into_iter();
        let mut next = || events.next().expect("there is an answer for each descriptor");

        let (has_news, has_signals) = (!next().is_empty(), !next().is_empty());
        if let Some(input) = self.streams.input.as_mut().filter(|_| is_hungry && !next().is_empty()) {
            input.lend();
        }
        for output in std::mem::take(&mut self.streams.outputs) {
            match (next(), next()) {
                (own, target) if (own | target).is_empty() => self.streams.outputs.push(output),
                // It has closed with nothing in it, which is not worth a thread.
                (PollFlags::HUP, _) => output.run().map_err(unwritten)?,
                _ => self.threads.push(output.start().map_err(Error::during("relay the output"))?),
            }
        }
        // Closing the master hangs up the Session's terminal in turn.
        self.terminal.take_if(|terminal| !terminal.relay([next(), next()]));
        if let Some(caught) = has_signals.then(|| self.signals.next()).flatten() {
            self.handle(caught);
        }
        Ok(has_news)
    }

    fn handle(&mut self, caught: Caught) {
        match (caught.number, &mut self.terminal) {
            (libc::SIGIO, _) => {
                return self.streams.input.iter_mut().for_each(|input| input.notice_reading());
            }
            (libc::SIGTTIN | libc::SIGTTOU, _) => return,
            // The Session's terminal sends its own.
            (libc::SIGWINCH, Some(terminal)) => return terminal.resize(),
            (libc::SIGCONT, Some(terminal)) => terminal.resume(),
            (libc::SIGTSTP, _) => self.is_suspending = true,
            (libc::SIGINT, _) => self.is_interrupted |= caught.is_from_kernel,
            _ => {}
        }
        self.tell(Instruction::Signal(caught.number));
    }

    /// A terminal may be raw, and then needs the carriage return.
    fn notice(&self, text: &str) {
        let end = if self.terminal.is_some() && rustix::termios::isatty(rustix::stdio::stderr()) {
            "\r"
        } else {
            ""
        };
        print::notice(&(print::plain(text) + end));
    }

    /// Stops as the command has, so that the shell sees a stopped job, and returns after `fg` or `bg`.
    fn suspend(&mut self) {
        if !std::mem::take(&mut self.is_suspending) && self.terminal.is_none() {
            return;
        }
        let is_typed = self.terminal.as_ref().is_some_and(|it| it.was_typed(SpecialCodeIndex::VSUSP));
        if let Some(terminal) = &mut self.terminal {
            // Other processes of the Session may still be writing, so this has a bound.
            (0..64).take_while(|_| terminal.show_output()).for_each(drop);
            terminal.release();
        }
        self.signals.suffer(Signal::SIGTSTP, if is_typed { Reach::ThisJob } else { Reach::ThisProcess });
        // Where no shell could continue this job, the kernel has dropped the stop, and no SIGCONT comes.
        self.terminal.iter_mut().for_each(Terminal::resume);
        self.tell(Instruction::Signal(libc::SIGCONT));
    }

    fn finish(mut self, end: Result<End, Error>, aftermath: &mut Aftermath) -> Result<End, Error> {
        // Closing it ends a Session that has not ended, and so closes its pipes. Otherwise it starts the
        // sandbox's teardown, which can wait until this process has gone.
        if end.is_ok() {
            std::mem::forget(self.channel)
        } else {
            drop(self.channel)
        }
        self.view.iter().for_each(input::follow_view);
        self.streams.input.iter_mut().for_each(|input| input.settle());
        let is_typed = self.terminal.take().is_some_and(|mut terminal| {
            while terminal.show_output() {}
            terminal.was_typed(SpecialCodeIndex::VINTR)
        });
        self.signals.release();
        let waiting = self.streams.outputs.into_iter().map(|output| output.run());
        let running = self.threads.into_iter().map(|thread| thread.join().expect("a relay does not panic"));
        let written = waiting.chain(running).fold(Ok(()), Result::and);

        // A shell ends a loop or a script on Ctrl-C only if the command died of it.
        if matches!(end, Ok(End::Signalled(libc::SIGINT))) && (is_typed || self.is_interrupted) {
            aftermath.interrupt =
                Some((self.signals, if is_typed { Reach::ThisJob } else { Reach::ThisProcess }));
        }
        let read = self.streams.input.and_then(|input| input.failure).map_or(Ok(()), Err);
        read.map_err(Error::during("read the command's input")).and(written.map_err(unwritten)).and(end)
    }

    /// A keeper that has gone is noticed by reading.
    fn tell(&self, input: Instruction) {
        let _ = self.channel.send(&input, &[]);
    }
}

fn poll(wanted: &[(BorrowedFd, PollFlags)], deadline: Option<Instant>) -> Result<Vec<PollFlags>, Error> {
    maia_channel::wait(wanted, deadline).map_err(Error::during("wait"))
}

fn lost() -> Error {
    let next_step = "all that ran in the sandbox has ended; check what it did before running it again";
    Error::new(Code::SessionLost, "the connection to the Session was lost", next_step)
}

fn unwritten(error: rustix::io::Errno) -> Error {
    Error::new(Code::Failed, format!("cannot write the command's output: {error}"), "check where it is sent")
}
