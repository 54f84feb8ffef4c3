//! PID 1 of a sandbox: builds it, starts the command, reaps, passes on signals and reports the end.
//!
//! When init exits, for whatever reason, the kernel kills every other process in the sandbox.

use std::os::fd::{AsFd, OwnedFd};

use maia_channel::Channel;
use maia_plan::Stream;
use nix::sys::signal::Signal::SIGIO;
use nix::sys::signalfd::SignalFd;
use rustix::process::WaitOptions;
use rustix::thread::CapabilitySet;

use super::attach::FileSystem;
use super::base::Base;
use super::job::{Job, ReportChannel};
use super::{command, network};
use crate::cgroups::Entrance;
use crate::messages::{Setup, Start};
use crate::process::signal_queue;
use crate::seccomp::Filters;
use crate::wall::Rights;
use crate::{Doing, Recipient, Report, Result, privileges};

type SetupChannel = Channel<(), Setup>;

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
        let Init { files, changes, job } = &mut init;
        job.supervise(&mut channel, Some(changes.as_fd()), || keep_guard(changes, files))
    });
    init.end_all();
    drop(channel.send(&init.job.last_report(ending), &[]));
    // Tearing down now would compete with the news on its way to the caller.
    while let Ok(Some(_)) = channel.receive() {}
}

struct Init {
    files: FileSystem,
    changes: SignalFd,
    job: Job,
}

impl Init {
    fn prepare(entrance: Entrance, filters: &Filters, scratch_bytes: u64) -> Result<Self> {
        // When the host itself runs out of memory, the kernel kills here before it kills anything else.
        std::fs::write("/proc/self/oom_score_adj", "1000").doing("offer the sandbox to the killer first")?;
        privileges::forbid_tracing().doing("protect init")?;
        rustix::process::umask(rustix::fs::Mode::empty());

        let changes = signal_queue([SIGIO]).doing("watch for changes")?;
        let base = Base::build(&entrance, scratch_bytes)?;
        std::fs::write("/proc/sys/user/max_user_namespaces", "0").doing("forbid nested user namespaces")?;
        let job = command::fork_first(entrance, filters, base.wall.share()?)?;
        network::bring_up_loopback().doing("bring up the loopback")?;
        base.close_proc().doing("protect /proc")?;
        let files = FileSystem::new(base)?;
        Ok(Self { files, changes, job })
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
                    keep_guard(&self.changes, &mut self.files)?;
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
        // Guards mount, and look into any folder, for as long as the command runs.
        let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::DAC_READ_SEARCH;
        let kept = if self.files.guards.is_empty() { CapabilitySet::empty() } else { needed };
        self.job.start(&start, streams, channel, || {
            keep_guard(&self.changes, &mut self.files)?;
            privileges::keep_only(kept).doing("drop init's capabilities")
        })
    }

    /// So that when the caller hears of the end, nothing is still writing.
    fn end_all(&self) {
        self.job.signal(libc::SIGKILL, Recipient::Everyone);
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    }
}

fn keep_guard(changes: &SignalFd, files: &mut FileSystem) -> Result<()> {
    match changes.read_signal() {
        Ok(Some(_)) => files.guards.restore(&mut files.base.parts),
        _ => Ok(()),
    }
}
