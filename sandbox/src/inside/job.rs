//! One command with its terminal, as its parent sees it: started, signalled and reaped.

use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use maia_channel::{Channel, Ready};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal::SIGCHLD;
use nix::sys::signalfd::SignalFd;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{Pid, Uid, WaitOptions};

use super::terminal;
use crate::messages::Start;
use crate::process::{Fork, release_memory, signal_queue};
use crate::removal::Layer;
use crate::{Doing, Ending, Failure, Manner, Order, Recipient, Report, Result, Traffic};

pub(super) type ReportChannel = Channel<Report, Order>;
/// The command's process answers only if the command could not be started.
pub(super) type StartChannel = Channel<Failure, Start>;

/// What else a command's parent does while the command runs.
pub(super) trait Duties {
    /// What to wake for: one of these being readable, or that time.
    fn interest(&self) -> (Vec<BorrowedFd<'_>>, Option<Instant>) {
        Default::default()
    }

    /// Never waits.
    fn attend(&mut self, _: &ReportChannel) -> Result<()> {
        Ok(())
    }
}

impl Duties for () {}

pub(super) struct Job {
    command: Pid,
    command_channel: Channel<Start, Failure>,
    children: SignalFd,
    /// Until the caller takes it.
    master: Option<OwnedFd>,
    /// Held open, so that the master never sees a hang-up while the command runs.
    slave: OwnedFd,
    /// [`Report::Running`] is still to be sent.
    is_loading: bool,
    is_stop_reported: bool,
    /// The other processes may outlast the command, to finish what SIGTERM asked of them.
    is_draining: bool,
    ending: Option<Ending>,
}

impl Job {
    /// Leads a new session, and forks the process that `become_command` runs in. That is given the terminal.
    ///
    /// # Safety
    ///
    /// `become_command` must own no descriptor that `fork` does not keep.
    pub(super) unsafe fn fork(
        fork: Fork,
        become_command: impl FnOnce(&mut StartChannel, &OwnedFd) -> Result<Infallible>,
    ) -> Result<Self> {
        let children = signal_queue([SIGCHLD]).doing("watch for exits")?;
        let (master, slave) = terminal::lead_session().doing("open a terminal")?;
        let (mut own, command_channel) = StartChannel::pair().doing("make a socket")?;
        let fork = fork.keeping([own.as_raw_fd(), slave.as_raw_fd()]);
        let body = || {
            let Err(failure) = become_command(&mut own, &slave);
            drop(own.send(&failure, &[]));
        };
        // SAFETY: the caller answers for its own descriptors, and these two are kept.
        let command = unsafe { fork.run(body) }.doing("fork the command's process")?;
        // With its parent in the same session and another group, this group is not orphaned, so Ctrl-Z can stop it.
        rustix::process::setpgid(Some(command), Some(command)).doing("make the command's process group")?;
        rustix::termios::tcsetpgrp(&slave, command).doing("give the command its terminal")?;
        let (is_loading, is_stop_reported, is_draining, ending) = Default::default();
        let master = Some(master);
        Ok(Self {
            command,
            command_channel,
            children,
            master,
            slave,
            is_loading,
            is_stop_reported,
            is_draining,
            ending,
        })
    }

    /// `descriptors` are those that came with `start`.
    pub(super) fn start(
        &mut self,
        start: &Start,
        descriptors: Vec<OwnedFd>,
        channel: &mut ReportChannel,
        last_step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let has_terminal = start.command.has_terminal();
        self.is_loading = start.manner == Manner::Background;
        if let Some(master) = self.master.take_if(|_| has_terminal) {
            rustix::fs::fchown(&self.slave, start.user.map(Uid::from_raw), None)
                .doing("hand over the terminal")?;
            channel.send(&Report::Started, &[master.as_fd()]).doing("report the start")?;
        }
        let mut early = Vec::new();
        while (has_terminal || self.is_loading) && !matches!(early.last(), Some(Order::Proceed)) {
            early.push(channel.expect().doing("wait to start")?);
        }
        last_step()?;
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        self.command_channel.send(start, &descriptors).doing("reach the command's process")?;
        if !has_terminal {
            channel.send(&Report::Started, &[]).doing("report the start")?;
        }
        early.into_iter().for_each(|order| self.obey(order));
        Ok(())
    }

    /// Returns when the command has ended, or `channel` has closed.
    pub(super) fn supervise(
        &mut self,
        channel: &mut ReportChannel,
        duties: &mut impl Duties,
    ) -> Result<Ending> {
        loop {
            match channel.receive_ready().doing("receive an order")? {
                Ready::Message(order) => {
                    self.obey(order);
                    continue;
                }
                Ready::Closed => {
                    self.signal(libc::SIGKILL, Recipient::Group);
                    return Ok(Ending::Signalled(libc::SIGKILL));
                }
                Ready::Nothing => {}
            }
            let (others, deadline) = duties.interest();
            let loading = self.is_loading.then(|| self.command_channel.as_fd());
            let wanted = [self.children.as_fd(), channel.as_fd()].into_iter().chain(loading).chain(others);
            maia_channel::wait(&Vec::from_iter(wanted.map(|it| (it, PollFlags::IN))), deadline)
                .doing("wait")?;
            duties.attend(channel)?;
            if self.is_loading {
                self.notice_loading(channel)?;
            }
            let has_children = self.reap(channel, duties)?;
            if let Some(ending) = self.ending.filter(|_| !(self.is_draining && has_children)) {
                return Ok(ending);
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Signal(signal, recipient) => {
                self.is_stop_reported &= signal != libc::SIGCONT;
                self.signal(signal, recipient);
            }
            Order::Stop => {
                self.is_draining = true;
                self.signal(libc::SIGTERM, Recipient::Everyone);
                self.signal(libc::SIGCONT, Recipient::Everyone);
            }
            Order::KillYounger { age, spared } => super::offspring::kill_younger(self.command, age, &spared),
            Order::Proceed => {}
        }
    }

    /// The command's channel closes on `exec`.
    fn notice_loading(&mut self, channel: &ReportChannel) -> Result<()> {
        match self.command_channel.receive_ready().doing("hear from the command's process")? {
            Ready::Message(failure) => Err(failure),
            Ready::Nothing => Ok(()),
            Ready::Closed => {
                self.is_loading = false;
                let sent = channel.send(&Report::Running, &[]).doing("report the start");
                // What building the sandbox took would otherwise be held for as long as it runs.
                release_memory();
                sent
            }
        }
    }

    /// Whether any child is left.
    fn reap(&mut self, channel: &ReportChannel, duties: &mut impl Duties) -> Result<bool> {
        self.children.read_signal().doing("hear of exits")?;
        while self.ending.is_none() || self.is_draining {
            let (pid, status) = match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some(child)) => child,
                other => return Ok(other.err() != Some(Errno::CHILD)),
            };
            match (status.exit_status(), status.terminating_signal()) {
                // So that a stream of exits cannot hold it up.
                _ if pid != self.command || self.ending.is_some() => duties.attend(channel)?,
                (Some(code), _) => self.ending = Some(Ending::Exited(code as u8)),
                (_, Some(signal)) => self.ending = Some(Ending::Signalled(signal)),
                // One report until it is continued, so that the command cannot flood the channel.
                _ if std::mem::replace(&mut self.is_stop_reported, true) => {}
                _ => channel.send(&Report::Stopped, &[]).doing("report a stop")?,
            }
        }
        Ok(true)
    }

    pub(super) fn signal(&self, signal: i32, recipient: Recipient) {
        let foreground = || rustix::termios::tcgetpgrp(&self.slave);
        let target = match recipient {
            Recipient::Command => self.command.as_raw_pid(),
            Recipient::Group => -self.command.as_raw_pid(),
            Recipient::Foreground => -foreground().unwrap_or(self.command).as_raw_pid(),
            Recipient::Everyone if Layer::Pid.is_removed() => -self.command.as_raw_pid(),
            Recipient::Everyone => -1,
        };
        // SAFETY: kill takes numbers only, and the PID namespace keeps it to this sandbox.
        unsafe { libc::kill(target, signal) };
    }

    /// When a session's leader exits, the terminal's foreground group gets SIGHUP. A command that never had the
    /// terminal should not.
    pub(super) fn spare_hang_up(&self) {
        if self.master.is_some() {
            let _ = rustix::termios::tcsetpgrp(&self.slave, rustix::process::getpgrp());
        }
    }

    /// Once the command's process has gone. Its own failure to start is the better explanation.
    pub(super) fn last_report(&mut self, ending: Result<Ending>) -> Report {
        match (self.command_channel.receive_ready(), ending) {
            (Ok(Ready::Message(failure)), _) | (_, Err(failure)) => Report::Failed(failure),
            (_, Ok(ending)) => Report::Ended(ending, traffic()),
        }
    }
}

fn traffic() -> Traffic {
    const BLOCK_BYTES: u64 = 512;
    let used = getrusage(UsageWho::RUSAGE_CHILDREN).expect("it takes any process");
    Traffic {
        read_bytes: used.block_reads() as u64 * BLOCK_BYTES,
        written_bytes: used.block_writes() as u64 * BLOCK_BYTES,
    }
}
