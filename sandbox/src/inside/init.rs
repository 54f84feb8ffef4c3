//! PID 1 of a sandbox: builds it, starts the command, reaps, passes on signals and reports the end.
//!
//! When init exits, for whatever reason, the kernel kills every other process in the sandbox.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use maia_channel::{Channel, MAX_DESCRIPTORS};
use maia_plan::Stream;
use nix::sys::signal::Signal::SIGIO;
use nix::sys::signalfd::SignalFd;
use rustix::process::WaitOptions;
use rustix::thread::CapabilitySet;

use super::attach::FileSystem;
use super::base::Base;
use super::command::{self, ListenerChannel};
use super::job::{Duties, Job, ReportChannel};
use super::network::{self, Porter};
use super::referee::Referee;
use crate::cgroups::Entrance;
use crate::messages::{Setup, Start};
use crate::process::signal_queue;
use crate::seccomp::CommandFilter;
use crate::wall::Rights;
use crate::{Doing, Handle, Recipient, Report, Result, Watch, privileges};

type SetupChannel = Channel<(), Setup>;

pub(crate) fn run(
    mut setup: SetupChannel,
    mut channel: ReportChannel,
    porter: Porter,
    entrance: Entrance,
    filter: &CommandFilter,
) {
    let Ok(Some(Setup::Mapped { scratch_bytes })) = setup.receive() else { return };
    let mut init = match Init::prepare(entrance, filter, scratch_bytes, &channel) {
        Ok(init) => init,
        Err(failure) => return drop(channel.send(&Report::Failed(failure), &[])),
    };
    let ending = init.furnish(&mut setup, &channel).and_then(|start| {
        init.start(start, setup.take_descriptors(), &mut channel)?;
        let referee = init.appoint_referee(filter.watch, &channel);
        let Init { files, changes, job, .. } = &mut init;
        job.supervise(&mut channel, &mut Chores { files, changes, porter: Some(porter), referee })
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
    listener: ListenerChannel,
    summary: File,
}

struct Chores<'a> {
    files: &'a mut FileSystem,
    changes: &'a SignalFd,
    porter: Option<Porter>,
    referee: Option<Referee>,
}

impl Duties for Chores<'_> {
    fn interest(&self) -> (Vec<BorrowedFd<'_>>, Option<Instant>) {
        let (listener, deadline) = self.referee.as_ref().map(Referee::interest).unwrap_or_default();
        let porter = self.porter.as_ref().map(AsFd::as_fd);
        ([self.changes.as_fd()].into_iter().chain(porter).chain(listener).collect(), deadline)
    }

    fn attend(&mut self, channel: &ReportChannel) -> Result<()> {
        keep_guard(self.changes, self.files)?;
        self.referee.take_if(|referee| !referee.attend(channel));
        self.porter.take_if(|porter| !network::serve(porter));
        Ok(())
    }
}

fn hand_out(channel: &ReportChannel, handles: &[(Handle, OwnedFd)]) -> Result<()> {
    handles.chunks(MAX_DESCRIPTORS).try_for_each(|some| {
        let (handles, descriptors): (_, Vec<_>) =
            some.iter().map(|(handle, it)| (*handle, it.as_fd())).unzip();
        channel.send(&Report::Handed(handles), &descriptors).doing("reach the sandbox's keeper")
    })
}

impl Init {
    fn prepare(
        entrance: Entrance,
        filter: &CommandFilter,
        scratch_bytes: u64,
        channel: &ReportChannel,
    ) -> Result<Self> {
        // When the host itself runs out of memory, the kernel kills here before it kills anything else.
        std::fs::write("/proc/self/oom_score_adj", "1000").doing("offer the sandbox to the killer first")?;
        privileges::forbid_tracing().doing("protect init")?;
        rustix::process::umask(rustix::fs::Mode::empty());

        let changes = signal_queue([SIGIO]).doing("watch for changes")?;
        let mut base = Base::build(&entrance, scratch_bytes)?;
        super::quotas::set().doing("set the sandbox's quotas")?;
        let (job, listener) = command::fork_first(entrance, filter, base.wall.share()?)?;
        let mut handles = network::bring_up().doing("set up the sandbox's network")?;
        let summary = base.add_summary().doing("make the summary")?;
        handles.push((Handle::Summary, summary));
        hand_out(channel, &handles)?;
        let summary = handles.pop().expect("it was just pushed").1.into();
        base.close_proc().doing("protect /proc")?;
        let files = FileSystem::new(base)?;
        Ok(Self { files, changes, job, listener, summary })
    }

    /// Applies the plan as it arrives.
    fn furnish(&mut self, setup: &mut SetupChannel, channel: &ReportChannel) -> Result<Start> {
        loop {
            match setup.expect().doing("receive the plan")? {
                Setup::Mapped { .. } => unreachable!("it is sent once"),
                // From here on, what init makes belongs to the command's user.
                Setup::User(user) => privileges::become_user(user)
                    .and_then(|()| privileges::forbid_tracing())
                    .doing("become the sandbox's user")?,
                Setup::Equip { summary, listeners } => {
                    self.summary.write_all(summary.as_bytes()).doing("write the summary")?;
                    hand_out(channel, &network::listen_on(&listeners).doing("listen in the sandbox")?)?;
                }
                Setup::Attach(attachments) => {
                    for attachment in attachments {
                        self.files.attach(attachment, &mut || setup.take_descriptor())?;
                    }
                }
                Setup::Greet => self.files.greet_views()?,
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
        // A signal may come before the command's process has become the user that init is.
        let kept = kept | CapabilitySet::KILL;
        self.job.start(&start, streams, channel, || {
            keep_guard(&self.changes, &mut self.files)?;
            privileges::keep_only(kept).doing("drop init's capabilities")
        })
    }

    /// A command's process that could not confine itself says so itself.
    fn appoint_referee(&mut self, watch: Watch, channel: &ReportChannel) -> Option<Referee> {
        self.listener.expect().ok()?;
        let listener =
            self.listener.take_descriptor().inspect_err(|_| drop(channel.send(&Report::Unrefereed, &[])));
        Some(Referee::new(listener.ok()?, watch))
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
