//! A Session's executor: its two pipes, its driver, and the transcript that readers follow.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use maia_agents::{Brief, Driver, Order, Pulse, Standing};
use maia_api::turn::Reason;
use maia_supervisor_protocol::output::{CHUNK_BYTES, OutputFile};
use rustix::event::PollFlags;
use rustix::fs::OFlags;

/// More than a pipe holds.
const READS_AT_END: usize = 32;

pub(crate) struct Executor {
    driver: Driver,
    /// Each until it closes.
    input: Option<File>,
    output: Option<File>,
    buffer: Vec<u8>,
    transcript: OutputFile,
    pub(crate) written: u64,
    /// A full disk has cut the last line short.
    is_torn: bool,
    pulse: Arc<Mutex<Pulse>>,
    is_paused: bool,
}

/// For the sandbox.
pub(crate) enum Demand {
    KillYounger(Duration),
    End(Reason, String),
}

impl Executor {
    pub(crate) fn new(
        brief: Brief,
        [transcript, input, output]: [OwnedFd; 3],
        pulse: Arc<Mutex<Pulse>>,
    ) -> io::Result<Self> {
        [&input, &output].into_iter().try_for_each(|pipe| rustix::fs::fcntl_setfl(pipe, OFlags::NONBLOCK))?;
        let transcript = OutputFile::open(transcript.into())?;
        let (driver, buffer, written) = (Driver::new(brief), vec![0; CHUNK_BYTES], transcript.written()?);
        let is_torn = transcript.read(written.saturating_sub(1), 1)?.bytes.iter().any(|last| *last != b'\n');
        let (input, output) = (Some(input.into()), Some(output.into()));
        Ok(Self { driver, input, output, buffer, transcript, written, is_torn, pulse, is_paused: false })
    }

    pub(crate) fn standing(&self) -> &Standing {
        self.driver.standing()
    }

    pub(crate) fn interest(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let input =
            self.input.iter().filter(|_| self.driver.has_input()).map(|it| (it.as_fd(), PollFlags::OUT));
        self.output.iter().map(|it| (it.as_fd(), PollFlags::IN)).chain(input)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.driver.deadline().filter(|_| !self.is_paused)
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.is_paused, is_paused) {
            self.driver.forgive();
        }
    }

    pub(crate) fn obey(&mut self, order: Order) {
        if self.driver.obey(order)
            && let Ok(mut pulse) = self.pulse.lock()
        {
            (pulse.fault, pulse.has_answered) = (None, false);
        }
    }

    fn pulse(&self) -> Pulse {
        self.pulse.lock().map(|it| *it).unwrap_or_default()
    }

    /// One chunk at most, so that a flood holds up nothing else. Returns whether there was one.
    fn read(&mut self) -> bool {
        match self.output.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
            Some(Ok(length @ 1..)) => {
                self.driver.feed(&self.buffer[..length], self.pulse());
                return true;
            }
            Some(Ok(0)) => self.output = None,
            _ => {}
        }
        false
    }

    pub(crate) fn serve(&mut self) -> Option<Demand> {
        self.read();
        if !self.is_paused {
            self.driver.tick(self.pulse());
        }
        let effects = self.driver.effects();
        let unsent = &mut effects.for_executor;
        match self.input.as_mut().filter(|_| !unsent.is_empty()).map(|pipe| pipe.write(unsent.as_slices().0))
        {
            Some(Ok(length)) => drop(unsent.drain(..length)),
            Some(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => self.input = None,
            _ => {}
        }
        unsent.shrink_to(2 * unsent.len());
        let kill = effects.kill_since.take().map(|since| Demand::KillYounger(since.elapsed()));
        let demand = effects.failure.take().map(|(reason, why)| Demand::End(reason, why)).or(kill);
        self.record();
        demand
    }

    /// On a full disk the turn goes on, and the Node still hears how it ends.
    fn record(&mut self) {
        let items = std::mem::take(&mut self.driver.effects().items);
        let mut lines = Vec::from_iter((self.is_torn && !items.is_empty()).then_some(b'\n'));
        for item in items {
            serde_json::to_writer(&mut lines, &item).expect("an item is plain data");
            lines.push(b'\n');
        }
        for chunk in lines.chunks(CHUNK_BYTES) {
            let Ok(written) = self.transcript.append(self.written, chunk) else { return };
            (self.written, self.is_torn) = (written, !chunk.ends_with(b"\n"));
        }
    }

    /// The Session is ending. What the executor has said by now still counts.
    pub(crate) fn close(&mut self, reason: Reason, why: String) {
        (0..READS_AT_END).take_while(|_| self.read()).for_each(drop);
        self.driver.close(reason, why);
        self.record();
    }

    pub(crate) fn flush(&self) {
        drop(self.transcript.file().sync_data());
    }
}
