//! Carries the command's output to where the caller sent it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::thread::JoinHandle;

use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size};

use super::streams::{LARGE_PIPE_BYTES, SMALL_PIPE_BYTES};

/// Splicing does not merge small writes, so a few lines could fill a pipe that the bare command would not
/// have. Past this much, the bare command would have needed a reader too.
const BULK_BYTES: usize = 4 * SMALL_PIPE_BYTES;

pub(super) struct OutputRelay {
    pipe: OwnedFd,
    target: BorrowedFd<'static>,
    kind: FileType,
}

impl OutputRelay {
    pub(super) fn new(pipe: OwnedFd, target: BorrowedFd<'static>, kind: FileType) -> Self {
        Self { pipe, target, kind }
    }

    /// In a thread of its own, so that a slow reader holds up no signal.
    pub(super) fn start(self) -> io::Result<JoinHandle<Result<()>>> {
        std::thread::Builder::new().spawn(|| self.run())
    }

    /// Runs to the end of the output. If the reader goes first, closing the pipe gives the command its SIGPIPE.
    pub(super) fn run(self) -> Result<()> {
        match self.carry() {
            Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            // The reader should see the end when the command closes its output, not when it exits.
            Ok(()) if self.target.as_raw_fd() == 1 => rustix::stdio::dup2_stdout(rustix::fs::open(
                "/dev/null",
                rustix::fs::OFlags::WRONLY,
                0.into(),
            )?),
            carried => carried,
        }
    }

    fn carry(&self) -> Result<()> {
        let mut buffer = Vec::with_capacity(BULK_BYTES);
        let mut carried = 0;
        while carried < BULK_BYTES || !self.kind.is_fifo() {
            self.wait_for_output()?;
            buffer.clear();
            let length = rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut buffer))?;
            if length == 0 {
                return Ok(());
            }
            write_all(self.target, &buffer)?;
            if carried < BULK_BYTES && carried + length >= BULK_BYTES {
                // Either may be refused, or not be a pipe. That only costs speed.
                let _ =
                    [self.pipe.as_fd(), self.target].map(|pipe| fcntl_setpipe_size(pipe, LARGE_PIPE_BYTES));
            }
            carried += length;
        }
        loop {
            match rustix::pipe::splice(
                &self.pipe,
                None,
                self.target,
                None,
                LARGE_PIPE_BYTES,
                SpliceFlags::NONBLOCK,
            ) {
                Ok(0) => return Ok(()),
                Ok(_) => {}
                Err(Errno::AGAIN) => self.wait_for_output().and_then(|()| wait_for_room(self.target))?,
                Err(error) => return Err(error),
            }
        }
    }

    /// There is something to do when either of these has an event: output has come, or its reader has gone.
    pub(super) fn interest(&self) -> [(BorrowedFd<'_>, PollFlags); 2] {
        [(self.pipe.as_fd(), PollFlags::IN), (self.target, PollFlags::empty())]
    }

    fn wait_for_output(&self) -> Result<()> {
        if maia_channel::wait(&self.interest(), None)?[0].is_empty() { Err(Errno::PIPE) } else { Ok(()) }
    }
}

/// Also where `target` does not block.
pub(crate) fn write_all(target: BorrowedFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Err(Errno::AGAIN) => wait_for_room(target)?,
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

fn wait_for_room(target: BorrowedFd) -> Result<()> {
    maia_channel::wait(&[(target, PollFlags::OUT)], None).map(drop)
}
