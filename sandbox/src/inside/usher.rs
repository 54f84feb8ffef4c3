//! Starts further commands in a running sandbox.
//!
//! Two processes that enforce the same Landlock rules apart cannot signal or trace each other. So the usher is
//! forked from the command's process, once that is fully confined, and stays. It has no privilege that the
//! command lacks.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};

use maia_channel::Channel;
use maia_plan::Command;
use nix::sys::signal::SigSet;

use super::command;
use super::job::{Job, ReportChannel};
use crate::messages::Start;
use crate::process::{Fork, release_memory};
use crate::{Cause, Failure, Manner, Report, privileges};

/// Each message is a count of the descriptors that come with it: the far end of an [`EntryChannel`], then the
/// command's streams. Closing it dismisses the usher.
pub type UsherChannel = Channel<usize, ()>;

/// After the command, it goes on as an [`InitChannel`](crate::InitChannel).
pub type EntryChannel = Channel<Command, ()>;

/// Where there is no room for another process, the sandbox runs without an usher.
pub(super) fn leave_behind(channel: OwnedFd, first: &Start) -> io::Result<()> {
    // Before the fork, so that the command never finds it open to tracing or to a signal.
    privileges::forbid_tracing()?;
    SigSet::all().thread_block()?;
    let (mut settled, settling) = io::pipe()?;
    let fork = Fork::new(c"maia-usher", [channel.as_raw_fd(), settling.as_raw_fd()]).beside_self();
    let body = move || {
        let _ = rustix::process::setsid();
        drop(settling);
        release_memory();
        serve(Channel::new(channel), first);
    };
    // SAFETY: the usher owns only the descriptors that are kept.
    drop(unsafe { fork.run(body) });
    // A command that stopped it sooner would leave it holding this process's other descriptors.
    settled.read_to_end(&mut Vec::new()).map(drop)
}

fn serve(mut channel: Channel<(), usize>, first: &Start) {
    while let Ok(Some(count)) = channel.receive() {
        let mut streams: Vec<_> = (0..count).map_while(|_| channel.take_descriptor().ok()).collect();
        let Some(Ok(entry)) = streams.first().map(OwnedFd::try_clone) else { continue };
        let fork = Fork::new(c"maia-attendant", streams.iter().map(AsRawFd::as_raw_fd)).beside_self();
        let body = move || attend(Channel::new(streams.remove(0)), streams, first);
        // SAFETY: the attendant owns only the descriptors that are kept.
        if let Err(error) = unsafe { fork.run(body) } {
            let _ = ReportChannel::new(entry).try_send(&Report::Failed(no_room(error)), &[]);
        }
    }
}

/// Is to one further command what init is to the first.
fn attend(mut entry: Channel<(), Command>, streams: Vec<OwnedFd>, first: &Start) {
    let Ok(mut command) = entry.expect() else { return };
    let mut channel: ReportChannel = entry.into_stage();
    command.environment.splice(0..0, first.command.environment.iter().cloned());
    let start = Start {
        command,
        folder: first.folder.clone(),
        user: None,
        scratch_bytes: 0,
        manner: Manner::Foreground,
    };
    let fork = Fork::new(c"maia-ready", []);
    // SAFETY: the closure owns no descriptor.
    let report = match unsafe { Job::fork(fork, |own, slave| command::start(own, slave, |_| Ok(()))) } {
        Err(failure) => Report::Failed(no_room(failure.message)),
        Ok(mut job) => {
            let ending = job.start(&start, streams, &mut channel, || Ok(()));
            let ending = ending.and_then(|()| job.supervise(&mut channel, &mut ()));
            job.spare_hang_up();
            job.last_report(ending)
        }
    };
    drop(channel.send(&report, &[]));
}

fn no_room(error: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::NoRoom, format!("the Session has no room for another command: {error}"))
}
