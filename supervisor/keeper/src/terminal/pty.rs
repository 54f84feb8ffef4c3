//! The PTY's master, and the input that the program has not yet taken.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use maia_api::terminal::Size;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

const BACKLOG_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Pty {
    master: Option<OwnedFd>,
    unsent: Vec<u8>,
}

impl Pty {
    pub(super) fn open(&mut self, master: OwnedFd, size: Size) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let mut modes = tcgetattr(&master)?;
        // So that erasing takes back a whole character.
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&master, OptionalActions::Now, &modes)?;
        self.master = Some(master);
        self.resize(size);
        Ok(())
    }

    pub(super) fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let events = if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
        self.master().map(|master| (master, events))
    }

    pub(super) fn master(&self) -> Option<BorrowedFd<'_>> {
        self.master.as_ref().map(AsFd::as_fd)
    }

    /// 0 if there is nothing now.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> usize {
        match self.master.as_ref().map(|master| rustix::io::read(master, buffer)) {
            Some(Ok(length @ 1..)) => return length,
            Some(Err(Errno::AGAIN | Errno::INTR)) | None => {}
            // Init holds the other side, so this is the sandbox's end.
            Some(_) => self.master = None,
        }
        0
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.unsent.len() >= BACKLOG_BYTES
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unsent.extend(bytes);
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if let Some(master) = self.master.as_ref().filter(|_| !self.unsent.is_empty()) {
            self.unsent.drain(..rustix::io::write(master, &self.unsent).unwrap_or(0));
            self.unsent.shrink_to(2 * self.unsent.len() + 64);
        }
    }

    pub(super) fn resize(&self, Size { columns, rows }: Size) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        self.master.iter().for_each(|master| _ = tcsetwinsize(master, size));
    }
}
