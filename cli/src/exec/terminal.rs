//! Joins the caller's terminal to the Session's own.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_channel::descriptor_path;
use maia_plan::TerminalRight;
use maia_terminal::Filter;
use rustix::event::PollFlags;
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter};
use rustix::pty::OpenptFlags;
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

use super::output::write_all;

/// Nothing tells when input that is not ours to read has become so.
const RETRY: Duration = Duration::from_millis(25);
const CHUNK_BYTES: usize = 16 << 10;
/// In packet mode, the first byte of each read from the master: data follows, or the modes have changed.
const PACKET_DATA: u8 = 0;
const PACKET_MODES: u8 = 0x40;
const LINE_MODES: LocalModes = LocalModes::ICANON.union(LocalModes::ECHO);

enum Sharing {
    /// In the foreground the caller's terminal is raw, and the Session's does the editing and the signals.
    Alone,
    /// In a pipeline, another program may be using the terminal too. It stays as it is and does the editing,
    /// until the command changes its own terminal's modes, which are then copied out.
    Shared { slave: OwnedFd, first_modes: Termios },
}

pub(super) struct Terminal {
    caller: OwnedFd,
    master: OwnedFd,
    sharing: Sharing,
    filter: Filter,
    /// The caller's modes, while they are changed.
    saved: Option<Termios>,
    /// Read from the caller, and not yet taken by the master.
    typed: Vec<u8>,
    last_typed: Vec<u8>,
    resting_until: Option<Instant>,
}

impl Terminal {
    /// `is_alone` says that both the command's input and its output are the terminal.
    pub(super) fn new(
        caller: BorrowedFd,
        master: OwnedFd,
        is_alone: bool,
        rights: Vec<TerminalRight>,
    ) -> io::Result<Self> {
        // A description of its own can be non-blocking. After `su` the device cannot be opened again.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let caller = rustix::fs::open(descriptor_path(caller), flags, Mode::empty())
            .or_else(|_| caller.try_clone_to_owned())?;
        rustix::io::ioctl_fionbio(&master, true)?;
        // SAFETY: TIOCPKT reads one int.
        unsafe { rustix::ioctl::ioctl(&master, Setter::<{ libc::TIOCPKT as Opcode }, libc::c_int>::new(1)) }?;

        let mut modes = tcgetattr(&caller)?;
        let (saved, typed, last_typed) = Default::default();
        let mut terminal = Self {
            caller,
            master,
            sharing: Sharing::Alone,
            filter: Filter::new(rights),
            saved,
            typed,
            last_typed,
            resting_until: None,
        };
        let is_foreground = terminal.is_foreground();
        let is_alone = is_alone && (!is_foreground || terminal.lock());
        if !(is_alone && is_foreground) {
            // What was read may be the modes of a shell's prompt or of a pager.
            modes.local_modes |= LINE_MODES | LocalModes::ISIG;
            modes.input_modes |= InputModes::ICRNL;
            modes.output_modes |= OutputModes::OPOST | OutputModes::ONLCR;
        }
        modes.local_modes.set(LocalModes::EXTPROC, !is_alone);
        tcsetattr(&terminal.master, OptionalActions::Now, &modes)?;
        if !is_alone {
            let slave =
                rustix::pty::ioctl_tiocgptpeer(&terminal.master, OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
            terminal.sharing = Sharing::Shared { slave, first_modes: tcgetattr(&terminal.master)? };
        }
        terminal.resume();
        Ok(terminal)
    }

    /// A terminal that controls no job of ours has no foreground to be out of.
    fn is_foreground(&self) -> bool {
        rustix::termios::tcgetpgrp(&self.caller).map_or(true, |group| group == rustix::process::getpgrp())
    }

    /// Under `make -j`, each launch would otherwise save the raw modes of the one before, and restore them.
    fn lock(&self) -> bool {
        let locked = rustix::fs::fcntl_lock(&self.caller, FlockOperation::NonBlockingLockExclusive);
        !matches!(locked, Err(Errno::AGAIN | Errno::ACCESS))
    }

    pub(super) fn resize(&self) {
        let _ = rustix::termios::tcgetwinsize(&self.caller)
            .and_then(|size| rustix::termios::tcsetwinsize(&self.master, size));
    }

    /// Gives the caller's terminal the size and modes that the command needs, if this job has it.
    pub(super) fn resume(&mut self) {
        self.resize();
        let (true, Ok(current), Ok(mut wanted)) =
            (self.is_foreground(), tcgetattr(&self.caller), tcgetattr(&self.master))
        else {
            return;
        };
        match &self.sharing {
            Sharing::Shared { first_modes, .. } if is_same(first_modes, &wanted) => return self.release(),
            // If the command has cleared it, its terminal edits and echoes for itself.
            Sharing::Shared { .. } if wanted.local_modes.contains(LocalModes::EXTPROC) => {
                wanted.local_modes.remove(LocalModes::EXTPROC);
            }
            _ if !self.lock() => return,
            _ => {
                // A Ctrl-D that was typed ahead would turn into a NUL.
                while current.local_modes.contains(LocalModes::ICANON)
                    && is_readable(&self.caller)
                    && self.read_typed()
                {}
                wanted = current.clone();
                wanted.make_raw();
            }
        }
        self.saved.get_or_insert(current);
        let _ = tcsetattr(&self.caller, OptionalActions::Now, &wanted);
    }

    /// Puts the caller's terminal back as it was.
    pub(super) fn release(&mut self) {
        if let Some(saved) = self.saved.take().filter(|_| self.is_foreground()) {
            let _ = tcsetattr(&self.caller, OptionalActions::Now, &saved);
            let _ = rustix::fs::fcntl_lock(&self.caller, FlockOperation::NonBlockingUnlock);
        }
    }

    /// Whether the last thing typed, while the caller's terminal was raw, had this key in it.
    pub(super) fn was_typed(&self, key: SpecialCodeIndex) -> bool {
        self.saved.as_ref().is_some_and(|saved| self.last_typed.contains(&saved.special_codes[key]))
    }

    /// What to wait for on the master and on the caller's terminal, and until when.
    pub(super) fn interest(&mut self) -> ([(BorrowedFd<'_>, PollFlags); 2], Option<Instant>) {
        self.resting_until.take_if(|until| *until <= Instant::now());
        let when = |is_wanted, event| if is_wanted { event } else { PollFlags::empty() };
        let master = PollFlags::IN | when(!self.typed.is_empty(), PollFlags::OUT);
        let caller = when(self.typed.is_empty() && self.resting_until.is_none(), PollFlags::IN);
        ([(self.master.as_fd(), master), (self.caller.as_fd(), caller)], self.resting_until)
    }

    /// Acts on what [`Self::interest`] waited for. Returns whether the caller's terminal is still there.
    pub(super) fn relay(&mut self, [master, caller]: [PollFlags; 2]) -> bool {
        if master.contains(PollFlags::IN) {
            self.show_output();
        }
        if caller.contains(PollFlags::IN) && !(self.may_read() && self.read_typed()) {
            self.resting_until = Some(Instant::now() + RETRY);
        }
        if !self.typed.is_empty() {
            self.typed.drain(..rustix::io::write(&self.master, &self.typed).unwrap_or(0));
        }
        !caller.intersects(PollFlags::HUP | PollFlags::ERR)
    }

    fn may_read(&mut self) -> bool {
        if self.saved.is_none() {
            // A shell's `fg` sends no signal to a job that is running.
            self.resume();
        }
        self.is_foreground()
            && match &self.sharing {
                Sharing::Alone => self.saved.is_some(),
                // With other modes, what is typed is for a pager or a password prompt. And one line at a time
                // keeps lines and Ctrl-D apart.
                Sharing::Shared { slave, .. } => {
                    let is_in_line_mode =
                        || tcgetattr(&self.caller).is_ok_and(|it| it.local_modes.contains(LINE_MODES));
                    (self.saved.is_some() || is_in_line_mode()) && !is_readable(slave)
                }
            }
    }

    fn read_typed(&mut self) -> bool {
        let mut buffer = [0; CHUNK_BYTES];
        self.last_typed = match (rustix::io::read(&self.caller, &mut buffer), tcgetattr(&self.caller)) {
            (Ok(0), Ok(modes)) if modes.local_modes.contains(LocalModes::ICANON) => {
                vec![modes.special_codes[SpecialCodeIndex::VEOF]]
            }
            (Ok(length @ 1..), _) => buffer[..length].into(),
            _ => return false,
        };
        self.typed.extend(&self.last_typed);
        true
    }

    /// Returns whether there was any.
    pub(super) fn show_output(&mut self) -> bool {
        let mut buffer = [0; CHUNK_BYTES];
        match rustix::io::read(&self.master, &mut buffer).map(|length| &buffer[..length]) {
            Ok([PACKET_DATA, output @ ..]) => self.show(output),
            Ok([status]) if status & PACKET_MODES != 0 => self.resume(),
            Ok([_]) => {}
            _ => return false,
        }
        true
    }

    fn show(&mut self, output: &[u8]) {
        let output = self.filter.pass(output);
        let adds_returns =
            |modes: Termios| modes.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR);
        let is_raw = matches!(self.sharing, Sharing::Alone) && self.saved.is_some();
        // A terminal that has gone is noticed by polling.
        let _ = if !is_raw && tcgetattr(&self.caller).is_ok_and(adds_returns) {
            // The Session's terminal has put a return before each newline, and the caller's is about to.
            write_all(self.caller.as_fd(), output.replace("\r\n", "\n").as_bytes())
        } else {
            write_all(self.caller.as_fd(), output.as_bytes())
        };
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}

fn is_same(left: &Termios, right: &Termios) -> bool {
    (left.input_modes, left.output_modes, left.local_modes)
        == (right.input_modes, right.output_modes, right.local_modes)
}

fn is_readable(descriptor: impl AsFd) -> bool {
    maia_channel::pending(descriptor.as_fd(), PollFlags::IN) == PollFlags::IN
}
