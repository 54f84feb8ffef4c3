//! PID 1 of a sandbox: builds it, starts the command, reaps, passes on signals and reports the end.
//!
//! When init exits, for whatever reason, the kernel kills every other process in the sandbox.

use std::os::fd::{AsFd, OwnedFd};

use maia_channel::{Channel, Ready};
use nix::sys::signal::Signal::{SIGCHLD, SIGIO};
use nix::sys::signalfd::SignalFd;
use rustix::process::{Pid, Uid, WaitOptions};
use rustix::thread::CapabilitySet;

use super::attach::FileSystem;
use super::base::Base;
use super::command::{self, CommandChannel};
use super::{network, terminal};
use crate::cgroups::Entrance;

use crate::messages::{Setup, Start};
use crate::process::{signal_queue, wait_for};
use crate::seccomp::Filters;
use crate::wall::Rights;
use crate::{Doing, Ending, Failure, Order, Recipient, Report, Result, Stream, privileges};

type SetupChannel = Channel<(), Setup>;
type ReportChannel = Channel<Report, Order>;

pub(crate) fn run(
    mut setup: SetupChannel,
    mut channel: ReportChannel,
    entrance: Entrance,
    filters: &Filters,
) {
    let Ok(Some(Setup::Mapped { scratch_bytes })) = setup.receive() else { return };
    let mut init = match Init::prepare(entrance, filters, scratch_bytes) {
        Ok(init) => init,
        Err(failure) => return drop(channel.send(&Report::Failed(failure), &[])),
    };
    let ending = init.furnish(&mut setup).and_then(|start| {
        init.start(start, setup.take_descriptors(), &mut channel)?;
        init.supervise(&mut channel)
    });
    init.end_all();
    let report = match init.command_failure().map_or(ending, Err) {
        Ok(ending) => Report::Ended(ending),
        Err(failure) => Report::Failed(failure),
    };
    drop(channel.send(&report, &[]));
    // Tearing down now would compete with the news on its way to the caller.
    while let Ok(Some(_)) = channel.receive() {}
}

struct Init {
    files: FileSystem,
    children: SignalFd,
    /// Apart from `children`, so that a stream of exits cannot hold up the guards.
    changes: SignalFd,
    command: Pid,
    command_channel: CommandChannel,
    /// Until the caller takes it.
    master: Option<OwnedFd>,
    /// Held open, so that the master never sees a hang-up while the command runs.
    slave: OwnedFd,
}

impl Init {
    fn prepare(entrance: Entrance, filters: &Filters, scratch_bytes: u64) -> Result<Self> {
        privileges::forbid_tracing().doing("protect init")?;
        rustix::process::umask(rustix::fs::Mode::empty());
        let children = signal_queue([SIGCHLD]).doing("watch for exits")?;
        let changes = signal_queue([SIGIO]).doing("watch for changes")?;
        let base = Base::build(&entrance, scratch_bytes)?;
        std::fs::write("/proc/sys/user/max_user_namespaces", "0").doing("forbid nested user namespaces")?;
        let (master, slave) = terminal::lead_session().doing("open a terminal")?;
        let (command, command_channel) = command::fork(entrance, filters, base.wall.share()?, &slave)?;
        network::bring_up_loopback().doing("bring up the loopback")?;
        base.close_proc().doing("protect /proc")?;
        let files = FileSystem::new(base)?;
        Ok(Self { files, children, changes, command, command_channel, master: Some(master), slave })
    }

    /// Applies the plan as it arrives.
    fn furnish(&mut self, setup: &mut SetupChannel) -> Result<Start> {
        loop {
            match setup.expect().doing("receive the plan")? {
                Setup::Mapped { .. } => unreachable!("it is sent once"),
                // From here on, what init makes belongs to the command's user.
                Setup::User(user) => privileges::become_user(user)
                    .and_then(|()| privileges::forbid_tracing())
                    .doing("become the sandbox's user")?,
                Setup::Attach(attachments) => {
                    for attachment in attachments {
                        self.files.attach(attachment, &mut || setup.take_descriptor())?;
                    }
                }
                Setup::Start(start) => {
                    self.files.base.resize_scratch(start.scratch_bytes).doing("size /tmp")?;
                    // The mounts may have been made a while ago.
                    self.keep_guard()?;
                    return self.files.finish().map(|()| start);
                }
            }
        }
    }

    fn start(&mut self, start: Start, streams: Vec<OwnedFd>, channel: &mut ReportChannel) -> Result<()> {
        if let (Stream::File, Some(input)) = (start.command.streams[0], streams.first()) {
            // So that /dev/stdin opens.
            self.files.base.wall.allow(input, Rights::Read)?;
        }
        let has_terminal = start.command.has_terminal();
        if let Some(master) = self.master.take_if(|_| has_terminal) {
            rustix::fs::fchown(&self.slave, start.user.map(Uid::from_raw), None)
                .doing("hand over the terminal")?;
            channel.send(&Report::Started, &[master.as_fd()]).doing("report the start")?;
            while !matches!(channel.expect().doing("wait for the terminal")?, Order::Proceed) {}
        }
        // Guards mount, and look into any folder, for as long as the command runs.
        let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::DAC_READ_SEARCH;
        let kept = if self.files.guards.is_empty() { CapabilitySet::empty() } else { needed };
        privileges::keep_only(kept).doing("drop init's capabilities")?;

        let streams: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
        self.command_channel.send(&start, &streams).doing("reach the command's process")?;
        if !has_terminal {
            channel.send(&Report::Started, &[]).doing("report the start")?;
        }
        Ok(())
    }

    fn supervise(&mut self, channel: &mut ReportChannel) -> Result<Ending> {
        let mut is_stop_reported = false;
        loop {
            match channel.receive_ready().doing("receive an order")? {
                Ready::Message(Order::Signal(signal, recipient)) => {
                    is_stop_reported &= signal != libc::SIGCONT;
                    self.signal(signal, recipient);
                    continue;
                }
                Ready::Message(Order::Proceed) => continue,
                Ready::Closed => return Ok(Ending::Signalled(libc::SIGKILL)),
                Ready::Nothing => {
                    wait_for([self.children.as_fd(), self.changes.as_fd(), channel.as_fd()], None)
                        .doing("wait")?
                }
            };
            self.keep_guard()?;
            self.children.read_signal().doing("hear of exits")?;
            while let Ok(Some((pid, status))) =
                rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)
            {
                match (status.exit_status(), status.terminating_signal()) {
                    _ if pid != self.command => self.keep_guard()?,
                    (Some(code), _) => return Ok(Ending::Exited(code as u8)),
                    (_, Some(signal)) => return Ok(Ending::Signalled(signal)),
                    // One report until it is continued, so that the command cannot flood the channel.
                    _ if std::mem::replace(&mut is_stop_reported, true) => {}
                    _ => channel.send(&Report::Stopped, &[]).doing("report a stop")?,
                }
            }
        }
    }

    fn keep_guard(&mut self) -> Result<()> {
        match self.changes.read_signal() {
            Ok(Some(_)) => self.files.guards.restore(&mut self.files.base.parts),
            _ => Ok(()),
        }
    }

    fn signal(&self, signal: i32, recipient: Recipient) {
        let foreground = || rustix::termios::tcgetpgrp(&self.slave);
        let target = match recipient {
            Recipient::Command => self.command.as_raw_pid(),
            Recipient::Group => -self.command.as_raw_pid(),
            Recipient::Foreground => -foreground().unwrap_or(self.command).as_raw_pid(),
            Recipient::Everyone => -1,
        };
        // SAFETY: kill takes numbers only, and the PID namespace keeps it to this sandbox.
        unsafe { libc::kill(target, signal) };
    }

    /// So that when the caller hears of the end, nothing is still writing.
    fn end_all(&self) {
        self.signal(libc::SIGKILL, Recipient::Everyone);
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    }

    fn command_failure(&mut self) -> Option<Failure> {
        self.command_channel.receive().ok().flatten()
    }
}
