//! The supervisor's loop: one request at a time, until the Node stops.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use maia_api::policy::Written;
use maia_api::{Code, Error, Home};
use maia_channel::Channel;
use maia_sandbox::process::wait_for_events;
use maia_supervisor_protocol::{Answer, Done, Outcome, Request, SandboxId};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use rustix::event::PollFlags;
use rustix::fs::AtFlags;

use crate::checks;
use crate::gauges::Gauges;
use crate::host::disk;
use crate::host::ledger::Fact;
use crate::launch::Launches;
use crate::policies::Policies;
use crate::survey::survey;

pub(crate) struct Supervisor {
    pub(crate) channel: Channel<Result<Answer, Error>, Request>,
    /// The folder of the Node's socket, watched.
    pub(crate) run: File,
    pub(crate) signals: SignalFd,
    pub(crate) policies: Policies,
    pub(crate) launches: Launches,
    pub(crate) gauges: Gauges,
}

enum Ending {
    /// With the sandboxes that stay, and the connection of whoever asked.
    Asked(Vec<SandboxId>, Option<OwnedFd>),
    /// By a signal, or by the removal of its socket.
    Told,
    /// One of the Node's processes has gone.
    Broken,
}

impl Supervisor {
    /// Fails if the Node did not mean to end.
    pub(crate) fn serve(mut self) -> Result<(), Error> {
        let ending = loop {
            if let Some(ending) = self.take_turn() {
                break ending;
            }
        };
        let (staying, stopper) = match ending {
            // The socket that is left behind tells callers so, and they start another Node.
            Ending::Broken => {
                self.launches.finish(Vec::new(), None);
                return Err(Error::new(
                    Code::NodeUnavailable,
                    "one of the Node's processes has ended",
                    "start it again",
                ));
            }
            Ending::Told => (Vec::new(), None),
            Ending::Asked(staying, stopper) => (staying, Some(stopper)),
        };
        let _ = rustix::fs::unlinkat(&self.run, Home::SOCKET, AtFlags::empty());
        self.launches.finish(staying, stopper.as_ref().and_then(|it| it.as_ref().map(AsFd::as_fd)));
        let _ = match stopper {
            Some(_) => self.channel.send(&Ok(Done.into()), &[]),
            None => rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Write).map_err(Into::into),
        };
        // Control has the store to close, and systemd would kill it when this process ends.
        while let Ok(Some(_)) = self.channel.receive() {}
        // Whoever asked for the stop waits for this connection to close, which it does as the process ends.
        std::mem::forget(stopper);
        Ok(())
    }

    fn take_turn(&mut self) -> Option<Ending> {
        // The first request can have been read along with control's greeting.
        if self.channel.has_unread() {
            return self.answer();
        }
        // A Node that cannot launch has neither, and waits on a descriptor that it has already.
        let (own, sandboxes) = (self.signals.as_fd(), self.launches.sandboxes.as_ref());
        let (spawner, mounts) = sandboxes.map_or((own, own), |it| (it.pool.as_fd(), it.mount_table()));
        // The mounts are polled last, so that a change made before a request is seen with it.
        let readable = [self.channel.as_fd(), own, spawner].map(|it| (it, PollFlags::IN));
        let wanted = [readable[0], readable[1], readable[2], (mounts, PollFlags::PRI)];
        let Ok([asked, signalled, spawned, mounted]) = wait_for_events(wanted, None) else {
            return Some(Ending::Broken);
        };
        if signalled && self.is_told_to_end() {
            return Some(Ending::Told);
        }
        if let (true, Ok(sandboxes)) = (mounted, &mut self.launches.sandboxes) {
            sandboxes.notice_mounts();
            self.policies.findings.census.get_mut().doubt();
        }
        match &mut self.launches.sandboxes {
            // A request comes first. Taking a sandbox may read the spawner's news, so poll again after it.
            _ if asked => self.answer(),
            Ok(sandboxes) if spawned => (!sandboxes.hear_spawner()).then_some(Ending::Broken),
            _ => None,
        }
    }

    fn is_told_to_end(&self) -> bool {
        let is_socket_gone = || rustix::fs::statat(&self.run, Home::SOCKET, AtFlags::empty()).is_err();
        let signal = self.signals.read_signal().ok().flatten();
        signal.is_some_and(|signal| signal.ssi_signo != Signal::SIGIO as u32 || is_socket_gone())
    }

    fn answer(&mut self) -> Option<Ending> {
        let Ok(Some(request)) = self.channel.receive() else { return Some(Ending::Broken) };
        let mut passed = self.channel.take_descriptors();
        let Self { policies, launches, gauges, .. } = self;
        let answer = match request {
            Request::Finish(staying) => return Some(Ending::Asked(staying, passed.pop())),
            Request::Launch(launch) => launches.launch(policies, *launch, &mut passed).map(Answer::from),
            Request::Forget(place, what) => {
                launches.forget(&place, what);
                Ok(Done.into())
            }
            Request::Survey(asked) => survey(policies, asked).map(Answer::from),
            Request::Untouched(folders) => disk::inquiry(|| Ok(policies.ledger.untouched(&folders).into())),
            Request::IsSessionsOwn(folder) => {
                Ok(policies.ledger.covers(Fact::Appeared, folder.as_path()).into())
            }
            Request::Resolve(caller, flags) => launches.resolve(policies, &caller, &flags).map(Answer::from),
            Request::Pin(caller, flags) => policies.compile(&caller, &flags).map(|it| it.pin.into()),
            Request::Locate(caller) => policies.locate(&caller).map(Answer::from),
            Request::Measure(probe) => Ok(gauges.read(launches.tree.as_ref().ok(), &probe).into()),
            Request::Limit(flags, sandbox) => policies.change_limits(&flags).and_then(|limits| {
                sandbox.map_or(Ok(()), |sandbox| launches.limit(sandbox, &limits)).map(|()| limits.into())
            }),
            Request::Check => Ok(checks::run(launches).into()),
            Request::ListProfiles(caller) => Ok(policies.list(&caller).into()),
            Request::ShowPolicy(caller, show) => {
                policies.compile(&caller, &show.policy).map(|it| it.report().into())
            }
            Request::CheckPolicy(caller, check) => policies.check(&caller, check.profile).map(Answer::from),
            Request::InitPolicy(caller, init) => {
                policies.init(&caller, init.name.as_deref()).map(|()| Done.into())
            }
            Request::PlaceProfile(caller, init) => policies
                .starter(&caller, init.name.as_deref())
                .map(|(path, _)| Written { path: path.display().to_string() }.into()),
            Request::Explain(caller, question) => policies.explain(&caller, &question).map(Answer::from),
            Request::Examine(caller, admit) => policies.examine(caller, admit.profile).map(Answer::from),
            Request::Suggest(caller, question) => policies.suggest(&caller, &question).map(Answer::from),
            Request::CheckHosts(rules) => policies.check_hosts(&rules).map(Answer::from),
            Request::Admit(grants) => {
                policies.grants = grants;
                Ok(Done.into())
            }
            Request::Tidy(sandbox) => {
                launches.tidy(sandbox);
                Ok(Done.into())
            }
        };
        passed.retain(|_| matches!(answer, Ok(Answer::Launch(Outcome::Wishes(..) | Outcome::Unseated(_)))));
        self.channel
            .send(&answer, &Vec::from_iter(passed.iter().map(AsFd::as_fd)))
            .err()
            .map(|_| Ending::Broken)
    }
}
