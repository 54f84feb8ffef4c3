//! Carries the caller's input to the command, and takes from the caller only what the command has read.
//!
//! So in `printf 'a\nb\n' | { maia exec -- true; cat; }`, `cat` still gets both lines. The relay copies what is
//! waiting without removing it, and removes it as it leaves the command's pipe.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::{FileType, OFlags, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::net::RecvFlags;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size};
use rustix::stdio::stdin;

use super::streams::{LARGE_PIPE_BYTES, SMALL_PIPE_BYTES};

pub(super) struct InputRelay {
    kind: FileType,
    /// Closed at the end of the input.
    pipe: Option<OwnedFd>,
    /// In the command's pipe, and still in the caller's input.
    lent: usize,
    taken: usize,
    sink: Option<File>,
    /// The command has taken this for the end of its input.
    pub(super) failure: Option<Errno>,
}

impl InputRelay {
    pub(super) fn new(kind: FileType, pipe: OwnedFd) -> Self {
        Self { kind, pipe: Some(pipe), lent: 0, taken: 0, sink: None, failure: None }
    }

    /// From now on this process gets SIGIO whenever the command reads.
    pub(super) fn begin(&mut self) -> io::Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        // SAFETY: both commands take a number, and the pipe's description is this process's alone.
        let failed = unsafe {
            libc::fcntl(pipe.as_raw_fd(), libc::F_SETOWN, libc::getpid()) < 0
                || libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, (OFlags::ASYNC | OFlags::NONBLOCK).bits()) < 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Whether to call [`Self::lend`] when the caller's input is readable.
    pub(super) fn is_hungry(&self) -> bool {
        self.pipe.is_some() && self.lent == 0
    }

    pub(super) fn lend(&mut self) {
        let Some(pipe) = &self.pipe else { return };
        let copy = |peek: &dyn Fn(&mut [u8]) -> Result<usize>| {
            let mut buffer = vec![0; rustix::pipe::fcntl_getpipe_size(pipe)?];
            let length = peek(&mut buffer)?;
            rustix::io::write(pipe, &buffer[..length])
        };
        let lent = match self.kind {
            FileType::Fifo => rustix::pipe::tee(stdin(), pipe, LARGE_PIPE_BYTES, SpliceFlags::NONBLOCK),
            FileType::Socket => copy(&|buffer| {
                Ok(rustix::net::recv(stdin(), buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0)
            }),
            FileType::RegularFile => {
                copy(&|buffer| rustix::io::pread(stdin(), buffer, rustix::fs::tell(stdin())?))
            }
            // A device has no place to keep what is not read.
            _ => copy(&|buffer| rustix::io::read(stdin(), buffer)),
        };
        match lent {
            Err(Errno::AGAIN) => {}
            Err(Errno::PIPE) => self.hang_up(),
            // Input that cannot be read at all is no fault of a command that never tries.
            Ok(0) | Err(Errno::ISDIR | Errno::BADF | Errno::NOTCONN | Errno::INVAL | Errno::CONNRESET) => {
                self.pipe = None
            }
            Err(error) => (self.pipe, self.failure) = (None, Some(error)),
            Ok(length) => self.lent = length,
        }
    }

    /// On SIGIO.
    pub(super) fn notice_reading(&mut self) {
        let has_error = |pipe: &OwnedFd| !maia_channel::pending(pipe.as_fd(), PollFlags::empty()).is_empty();
        let is_closed = self.pipe.as_ref().is_some_and(has_error);
        self.settle();
        if is_closed {
            self.hang_up();
        }
    }

    /// Removes from the caller's input what the command has read.
    pub(super) fn settle(&mut self) {
        let Some(pipe) = self.pipe.as_ref().filter(|_| self.lent > 0) else { return };
        let read = self.lent.saturating_sub(rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize);
        if self.taken < SMALL_PIPE_BYTES && self.taken + read >= SMALL_PIPE_BYTES {
            // Either may be refused, or not be a pipe. That only costs speed.
            let _ = [pipe.as_fd(), stdin()].map(|pipe| fcntl_setpipe_size(pipe, LARGE_PIPE_BYTES));
        }
        (self.lent, self.taken) = (self.lent - read, self.taken + read);
        match self.remove(read) {
            // Another reader of the same input got there first.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Going on would repeat what was not removed.
            Err(_) => self.pipe = None,
            Ok(()) => {}
        }
    }

    /// The command has closed its input, and whoever writes to it should learn of that.
    fn hang_up(&mut self) {
        self.pipe = None;
        let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdin);
    }

    fn remove(&mut self, length: usize) -> io::Result<()> {
        match self.kind {
            _ if length == 0 => {}
            FileType::Fifo => {
                let sink = match &mut self.sink {
                    Some(sink) => sink,
                    none => none.insert(File::options().write(true).open("/dev/null")?),
                };
                rustix::pipe::splice(stdin(), None, sink, None, length, SpliceFlags::NONBLOCK)?;
            }
            FileType::Socket => drop(rustix::net::recv(stdin(), &mut vec![0; length], RecvFlags::DONTWAIT)?),
            FileType::RegularFile => drop(rustix::fs::seek(stdin(), SeekFrom::Current(length as i64))?),
            _ => {}
        }
        Ok(())
    }
}

/// Leaves the caller's file where the command left its `view` of it.
pub(super) fn follow_view(view: &OwnedFd) {
    let _ = rustix::fs::tell(view).and_then(|offset| rustix::fs::seek(stdin(), SeekFrom::Start(offset)));
}
