//! The person's own terminal.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use maia_api::terminal::Size;
use maia_channel::descriptor_path;
use maia_plan::Bytes;
use maia_terminal::blind_closing;
use rustix::fs::{Mode, OFlags};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcsetattr};

use crate::exec::write_all;

pub(crate) fn size_of(terminal: impl AsFd) -> Option<Size> {
    rustix::termios::tcgetwinsize(terminal)
        .ok()
        .and_then(|it| Size { columns: it.ws_col, rows: it.ws_row }.known())
}

/// For writing only, and with flags of its own. After `su` the device cannot be opened again.
pub(super) fn open_device() -> io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(descriptor_path(stdout()), flags, Mode::empty())
        .or_else(|_| stdout().try_clone_to_owned())
}

/// The terminal, until it is put back.
pub(super) struct Raw {
    modes: Termios,
    /// What the keeper has left to draw.
    pub(super) closing: Option<Bytes>,
}

impl Raw {
    /// `modes` are those to go back to.
    pub(super) fn enter(modes: Termios) -> io::Result<Self> {
        let raw = Self { modes, closing: None };
        raw.apply().map(|()| raw)
    }

    pub(super) fn apply(&self) -> io::Result<()> {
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
