//! The supervisor's loop: one operation at a time, until the Node stops.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use maia_api::{Code, Error, Home, NodeStatus, NodeStopped, Operation, Outcome, Reply};
use maia_channel::Channel;
use maia_keeper::visit::Visit;
use maia_sandbox::process::wait_for_events;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use rustix::event::PollFlags;
use rustix::fs::AtFlags;

use crate::checks;
use crate::keepers::{self, Keepers, SessionId};
use crate::launch::Launches;
use crate::policies::Policies;
use crate::sandboxes::Sandboxes;

pub(crate) struct Supervisor {
    pub(crate) channel: Channel<Option<Reply>, Operation>,
    /// The folder of the Node's socket, watched.
    pub(crate) run: File,
    pub(crate) signals: SignalFd,
    pub(crate) policies: Policies,
    pub(crate) launches: Launches,
    pub(crate) keepers: Keepers,
    pub(crate) started: Instant,
}

impl Supervisor {
    /// The Node ends when it is told to, when one of its processes ends, or when its socket is removed.
    pub(crate) fn serve(mut self) {
        let mut stopper = None;
        loop {
            // A Node that cannot launch has neither, and waits on a descriptor that it has already.
            let (own, sandboxes) = (self.signals.as_fd(), self.launches.sandboxes.as_ref());
            let (spawner, mounts) = sandboxes.map_or((own, own), |it| (it.pool.as_fd(), it.mount_table()));
            // The mounts are polled last, so that a change made before a request is seen with it.
            let readable = [self.channel.as_fd(), own, spawner].map(|it| (it, PollFlags::IN));
            let wanted = [readable[0], readable[1], readable[2], (mounts, PollFlags::PRI)];
            let Ok([asked, signalled, spawned, mounted]) = wait_for_events(wanted, None) else { break };
            if signalled && self.is_told_to_end() {
                break;
            }
            if let (true, Ok(sandboxes)) = (mounted, &mut self.launches.sandboxes) {
                sandboxes.notice_mounts();
            }
            let goes_on = match &mut self.launches.sandboxes {
                // A request comes first. Taking a sandbox may read the spawner's news, so poll again after it.
                _ if asked => self.answer(&mut stopper),
                Ok(sandboxes) if spawned => sandboxes.hear_spawner(),
                _ => true,
            };
            if !goes_on {
                break;
            }
        }
        let _ = rustix::fs::unlinkat(&self.run, Home::SOCKET, AtFlags::empty());
        let running = self.sessions().into_iter().map(|(id, _)| id).collect();
        self.launches.finish(running, stopper.as_ref().map(AsFd::as_fd));
        if stopper.is_some() {
            // Control ends once it has written the reply.
            while let Ok(Some(_)) = self.channel.receive() {
                let stopping = Error::new(Code::NodeUnavailable, "the Node is stopping", "try again");
                drop(self.channel.send(&Some(Err(stopping)), &[]));
            }
        }
        // Whoever asked for the stop waits for this connection to close, which it does as the process ends.
        std::mem::forget(stopper);
    }

    fn is_told_to_end(&self) -> bool {
        let is_socket_gone = || rustix::fs::statat(&self.run, Home::SOCKET, AtFlags::empty()).is_err();
        let signal = self.signals.read_signal().ok().flatten();
        signal.is_some_and(|signal| signal.ssi_signo != Signal::SIGIO as u32 || is_socket_gone())
    }

    /// Whether to go on.
    fn answer(&mut self, stopper: &mut Option<OwnedFd>) -> bool {
        let Ok(Some(operation)) = self.channel.receive() else { return false };
        let Ok(connection) = self.channel.take_descriptor() else { return false };
        let passed = self.channel.take_descriptors();
        let reply = match operation {
            Operation::Exec(exec) => {
                self.launches.exec(&mut self.policies, exec, connection, passed).err().map(Err)
            }
            Operation::NodeStop { sessions } => {
                *stopper = Some(connection);
                Some(Ok(Outcome::Stopped(self.stop_sessions(sessions))))
            }
            Operation::NodeStatus => Some(Ok(Outcome::Status(self.status()))),
            Operation::NodeCheck => Some(Ok(Outcome::Checks(checks::run(&self.launches)))),
            Operation::PolicyList { caller } => Some(Ok(Outcome::Profiles(self.policies.list(&caller)))),
            Operation::PolicyShow { caller, flags } => {
                Some(self.policies.show(&caller, &flags).map(Outcome::Policy))
            }
            Operation::PolicyCheck { caller, profile } => {
                Some(self.policies.check(&caller, profile).map(Outcome::Policy))
            }
            Operation::PolicyInit { caller, name } => {
                Some(self.policies.init(&caller, name.as_deref()).map(Outcome::Created))
            }
            Operation::PolicyExplain { caller, flags, operation, path } => Some(
                self.policies.explain(&caller, &flags, operation, path.as_ref()).map(Outcome::Explanation),
            ),
        };
        self.channel.send(&reply, &[]).is_ok() && stopper.is_none()
    }

    fn sessions(&self) -> Vec<(SessionId, Visit)> {
        self.keepers
            .visit_all_but(&self.launches.sandboxes.as_ref().map(Sandboxes::spares).unwrap_or_default())
    }

    fn status(&self) -> NodeStatus {
        NodeStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: rustix::process::getpid().as_raw_pid(),
            uptime_seconds: self.started.elapsed().as_secs(),
            sessions: self.sessions().len(),
            control_groups: self.launches.control_groups().unwrap_or_default(),
        }
    }

    fn stop_sessions(&self, should_end: bool) -> NodeStopped {
        let visits: Vec<_> = self.sessions().into_iter().map(|(_, visit)| visit).collect();
        let running = visits.len();
        let sessions_ended = if should_end { keepers::stop(visits) } else { 0 };
        NodeStopped { sessions_ended, sessions_left: running - sessions_ended }
    }
}
