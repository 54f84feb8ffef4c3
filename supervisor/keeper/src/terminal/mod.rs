//! A Session's terminal: its PTY, its emulator, and those who watch it. None of them can hold up another.

mod pty;
mod requests;
mod rest;
mod viewer;
mod viewers;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_api::terminal::Size;
use maia_api::{Error, SessionId, exec};
use maia_channel::wait;
use maia_plan::TerminalRight;
use maia_supervisor_protocol::terminal::Opening;
use maia_supervisor_protocol::visit::Hello;
use maia_terminal::Emulator;
use rustix::event::PollFlags;

use self::pty::Pty;
use self::requests::Askers;
use self::rest::Rest;
use self::viewers::Viewers;
use crate::door::{Asked, Door};

/// The most that a PTY gives at once.
const READ_BYTES: usize = 4096;
/// Of a flood, before anything else has its turn.
const READS_A_TURN: usize = 16;
const TURN: Duration = Duration::from_millis(2);
/// More than a PTY holds.
const TURNS_AT_END: usize = 256;
/// How long a terminal whose program has ended can still be read.
const STAY: Duration = Duration::from_hours(24);
/// For those who are being told of the end, once it has been dismissed.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Pty,
    Viewer,
    Asker,
}

pub(crate) struct Terminal {
    session: SessionId,
    run: u32,
    pub(crate) is_shell: bool,
    emulator: Emulator,
    pty: Pty,
    viewers: Viewers,
    askers: Askers,
    rest: Rest,
    has_ended: bool,
    is_dismissed: bool,
}

impl Terminal {
    pub(crate) fn new(
        Opening { size, is_shell }: Opening,
        hello: &Hello,
        rights: Vec<TerminalRight>,
    ) -> Self {
        let (pty, viewers, askers, rest, has_ended, is_dismissed) = Default::default();
        let (session, run, emulator) = (hello.session, hello.run, Emulator::new(size, hello.run, rights));
        Self { session, run, is_shell, emulator, pty, viewers, askers, rest, has_ended, is_dismissed }
    }

    pub(crate) fn open(&mut self, master: OwnedFd) -> io::Result<()> {
        self.rest.note(0);
        self.pty.open(master, self.emulator.size())
    }

    pub(crate) fn interest(&self) -> impl Iterator<Item = (Part, (BorrowedFd<'_>, PollFlags))> {
        let viewers = self.viewers.interest().map(|it| (Part::Viewer, it));
        let askers = self.askers.interest().map(|it| (Part::Asker, it));
        self.pty.interest().map(|it| (Part::Pty, it)).into_iter().chain(viewers).chain(askers)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.rest.due().into_iter().chain(self.viewers.deadline()).min()
    }

    pub(crate) fn serve(&mut self, is_ready: impl Fn(Part) -> bool) {
        if is_ready(Part::Pty) {
            self.pty.flush();
            if self.take_output() {
                self.answer_waiting();
            }
        }
        if is_ready(Part::Viewer) {
            self.rest.note(0);
            let wanted = self.viewers.hear(&mut self.emulator);
            wanted.into_iter().for_each(|size| self.resize(size));
        }
        if is_ready(Part::Asker) {
            self.askers.attend();
        }
        self.viewers.refresh(&mut self.emulator);
        self.rest.take_step(&mut self.emulator, self.viewers.count() > 0);
    }

    /// One turn's worth. Returns whether there was any.
    fn take_output(&mut self) -> bool {
        let (mut buffer, mut taken, began) = ([0; READ_BYTES], 0, Instant::now());
        for _ in 0..READS_A_TURN {
            let length = self.pty.read(&mut buffer);
            if length > 0 {
                let effects = self.emulator.feed(&buffer[..length], self.viewers.audience());
                self.viewers.show(&effects, &mut self.emulator);
                // A program that asks and never reads gets no more answers.
                if !self.pty.is_backed_up() {
                    self.pty.write(effects.for_program.as_bytes());
                }
            }
            taken += length;
            if length < READ_BYTES / 8 || began.elapsed() > TURN {
                break;
            }
        }
        if taken > 0 {
            self.rest.note(taken);
        }
        taken > 0
    }

    fn resize(&mut self, size: Size) {
        if size != self.emulator.size() {
            self.emulator.resize(size, self.viewers.mirrors());
            self.pty.resize(size);
        }
    }

    pub(crate) fn dismiss(&mut self) {
        self.is_dismissed = true;
    }

    /// Nothing runs in the sandbox any more.
    pub(crate) fn end(&mut self, end: Result<exec::End, Error>) {
        (0..TURNS_AT_END).take_while(|_| self.take_output()).for_each(drop);
        self.emulator.finish();
        (self.pty, self.has_ended) = (Pty::default(), true);
        self.answer_waiting();
        self.viewers.send_off(&mut self.emulator, &end);
        self.rest.note(0);
    }

    /// History is in this process's memory alone, so it stays to be read.
    pub(crate) fn stay(mut self, mut door: Door) {
        let until = Instant::now() + STAY;
        while !self.is_dismissed && Instant::now() < until {
            let wanted = [(door.listener(), PollFlags::IN)].into_iter().chain(door.visitors());
            let wanted = Vec::from_iter(wanted.chain(self.interest().map(|(_, it)| it)));
            let Ok(events) = wait(&wanted, self.deadline().or(Some(until))) else { return };
            if !events[0].is_empty() {
                door.admit();
            }
            for (asked, descriptors) in door.hear() {
                if let Asked::Terminal(request, visitor) = asked {
                    self.answer(request, visitor, descriptors);
                }
            }
            self.serve(|part| part != Part::Viewer);
        }
        drop(door);
        self.askers = Askers::default();
        let until = Instant::now() + FAREWELL;
        while self.viewers.are_leaving() && Instant::now() < until {
            drop(wait(&Vec::from_iter(self.viewers.interest()), Some(until)));
            self.viewers.refresh(&mut self.emulator);
        }
    }
}
