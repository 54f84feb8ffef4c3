//! Copies a Session's output to its file. While the disk is full the Session waits, and loses nothing.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_supervisor_protocol::output::{CHUNK_BYTES, OutputFile};
use rustix::fs::OFlags;

const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) struct Recorder {
    /// Until it closes.
    pipe: Option<File>,
    buffer: Vec<u8>,
    /// How much of `buffer` is still to be stored.
    held: usize,
    pub(crate) written: u64,
    pub(crate) retry_at: Option<Instant>,
}

impl Recorder {
    pub(crate) fn new(pipe: OwnedFd, output: &OutputFile) -> io::Result<Self> {
        rustix::fs::fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        let (buffer, written) = (vec![0; CHUNK_BYTES], output.written()?);
        Ok(Self { pipe: Some(pipe.into()), buffer, held: 0, written, retry_at: None })
    }

    pub(crate) fn source(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().filter(|_| self.held == 0).map(AsFd::as_fd)
    }

    /// One chunk at most, so that a flood holds up nothing else. Returns whether there was one.
    pub(crate) fn copy(&mut self, output: &OutputFile) -> bool {
        if self.held == 0 {
            match self.pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
                Some(Ok(0)) => self.pipe = None,
                Some(Ok(length)) => self.held = length,
                Some(Err(_)) | None => {}
            }
        }
        if self.held == 0 {
            return false;
        }
        match output.append(self.written, &self.buffer[..self.held]) {
            Ok(written) => (self.written, self.held, self.retry_at) = (written, 0, None),
            Err(_) => self.retry_at = Some(Instant::now() + RETRY_AFTER),
        }
        true
    }

    /// Copies what is left, and returns how much of it could not be stored.
    pub(crate) fn finish(mut self, output: &OutputFile) -> u64 {
        while self.copy(output) && self.held == 0 {}
        let mut lost = self.held as u64;
        while let Some(Ok(length @ 1..)) = self.pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
            lost += length as u64;
        }
        lost
    }
}
