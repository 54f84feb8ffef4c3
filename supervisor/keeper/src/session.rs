//! The keeper's loop: it hears init, the caller and the Node, keeps the time, and reports the end.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGKILL};
use maia_api::resources::out_of_memory;
use maia_api::session::Reason;
use maia_api::{Code, Error, Time, turn};
use maia_channel::{Channel, Ready, pending, wait};
use maia_egress::{Egress, Gateway, Role, Setup};
use maia_plan::agent::NODE;
use maia_sandbox::cgroups::Meters;
use maia_sandbox::{Ending, Handle, InitChannel, Manner, Order, Recipient, Report};
use maia_supervisor_protocol::output::{OutputFile, Status};
use maia_supervisor_protocol::visit::{Finished, News, Request};
use rustix::event::PollFlags;
use rustix::process::Uid;

use crate::clock::{Cause, Clock, GRACE, Step};
use crate::door::{Asked, Count, Door};
use crate::ending::{Outcome, for_turns};
use crate::executor::{Demand, Executor};
use crate::guests::Guests;
use crate::journal::Journal;
use crate::misses::Misses;
use crate::recorder::Recorder;
use crate::relay::Relay;
use crate::terminal::{self, Terminal};
use crate::views::Views;
use crate::{Adopt, Post, Purpose, StandIn, to_error};

/// For the caller to exit, before the sandbox's teardown competes with it for a processor.
const HEAD_START: Duration = Duration::from_millis(2);
/// For what the Session sent before it ended.
const LINGER: Duration = Duration::from_mins(10);
const LINGER_IF_STOPPED: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Init,
    Caller,
    Listener,
    Visitor,
    Guest,
    Output,
    Network,
    View,
    Executor,
    Terminal(terminal::Part),
}

pub(crate) struct Session {
    init: InitChannel,
    door: Door,
    caller: Option<Relay>,
    output: Option<OutputFile>,
    recorder: Option<Recorder>,
    terminal: Option<Box<Terminal>>,
    executor: Option<Box<Executor>>,
    /// Where a Session that has a role calls. The Node accepts on it.
    entrance: Option<OwnedFd>,
    has_role: bool,
    guests: Guests,
    egress: Egress,
    journal: Journal,
    misses: Misses,
    meters: Meters,
    clock: Clock,
    is_paused: bool,
    views: Views,
    tripwire: Vec<OwnedFd>,
    purpose: Purpose,
}

impl Session {
    pub(crate) fn adopt(
        adopt: Adopt,
        post: Post,
        owner: Uid,
        mut supervisor: Channel<(), Adopt>,
    ) -> io::Result<Self> {
        let mut take =
            |count| (0..count).map(|_| supervisor.take_descriptor()).collect::<io::Result<Vec<_>>>();
        let (views, tripwire) =
            (Views::new(take(adopt.view_count)?), take(2 * usize::from(adopt.has_tripwire))?);
        let rules = adopt.hello.enforcement.network.clone();
        let journal = Journal::new(adopt.summary_bytes, &rules);
        if let Purpose::Session { git_fallback: Some(why), .. } = &adopt.purpose {
            journal.note_gap(why);
        }
        let (observer, mut ports, proxy, pulse) =
            (Box::new(journal.clone()), adopt.ports, adopt.proxy, Arc::default());
        let has_role = ports.services.extract_if(.., |address| *address == NODE).count() > 0;
        let gateway = adopt.stand_in.map(|StandIn { token, patience }| {
            let secret =
                serde_json::from_reader(io::BufReader::new(File::from(supervisor.take_descriptor()?)))?;
            io::Result::Ok(Gateway::new(secret, token, patience, Arc::clone(&pulse)))
        });
        let gateway = gateway.transpose()?;
        let mut egress = Egress::new(Setup { porter: post.porter, rules, ports, proxy, gateway, observer });
        for port in adopt.published {
            egress.add(Role::Published(port), supervisor.take_descriptor()?);
        }
        let terminal = adopt.terminal.map(|it| Terminal::new(it, &adopt.hello, adopt.rights.clone()).into());
        let mut session = Self {
            init: post.init,
            clock: Clock::start(adopt.hello.enforcement.limits.timeout_ms),
            door: Door::new(post.listener, owner, adopt.hello, supervisor.take_descriptor()?),
            caller: None,
            output: None,
            recorder: None,
            terminal,
            executor: None,
            entrance: None,
            has_role,
            guests: Guests::default(),
            egress,
            journal,
            misses: Misses::default(),
            meters: post.meters,
            is_paused: false,
            views,
            tripwire,
            purpose: adopt.purpose,
        };
        let second = supervisor.take_descriptor()?;
        if adopt.manner == Manner::Foreground {
            session.caller = Some(Relay::new(second, supervisor.take_descriptors(), &adopt.rights));
            return Ok(session);
        }
        if let Some(brief) = adopt.executor {
            let ends =
                [supervisor.take_descriptor()?, supervisor.take_descriptor()?, supervisor.take_descriptor()?];
            session.executor = Some(Executor::new(*brief, ends, pulse)?.into());
        }
        // The file says that this run has begun before it can, so a Node that finds otherwise may launch again.
        let output = session.record_in(second)?;
        if adopt.terminal.is_none() {
            session.recorder = Some(Recorder::new(supervisor.take_descriptor()?, output)?);
            session.order(Order::Proceed);
        }
        (session.guests.usher, session.guests.rights) =
            (Some(Channel::new(supervisor.take_descriptor()?)), adopt.rights);
        Ok(session)
    }

    fn record_in(&mut self, file: OwnedFd) -> io::Result<&OutputFile> {
        let output = OutputFile::open(file.into())?;
        output.set_status(Status { run: self.door.hello.run, finished: None })?;
        Ok(self.output.insert(output))
    }

    pub(crate) fn keep(mut self) {
        let outcome = loop {
            let Ok(ready) = self.wait() else { return };
            if let Some((recorder, output)) = self.recorder.as_mut().zip(self.output.as_ref()) {
                recorder.copy(output);
            }
            if let Some(terminal) = &mut self.terminal {
                terminal.serve(|part| ready.contains(&Source::Terminal(part)));
            }
            // Before init is heard, so that what the command tried last is known at its end.
            if ready.contains(&Source::Network) {
                self.wake_egress();
            }
            if ready.contains(&Source::View) {
                self.views.hear(&self.journal);
            }
            if let Some(outcome) = ready.contains(&Source::Init).then(|| self.hear_init()).flatten() {
                break outcome;
            }
            if ready.contains(&Source::Caller)
                && self.caller.as_mut().is_some_and(|caller| !caller.pass_in(&self.init))
            {
                break Outcome::CallerGone;
            }
            if ready.contains(&Source::Listener) {
                self.door.admit();
            }
            if ready.contains(&Source::Visitor) {
                for (asked, descriptors) in self.door.hear() {
                    match (asked, &mut self.terminal) {
                        (Asked::Session(request), _) => self.grant(request, descriptors),
                        (Asked::Terminal(request, visitor), Some(terminal)) => {
                            let signal = terminal.answer(request, visitor, descriptors);
                            signal
                                .into_iter()
                                .for_each(|it| self.order(Order::Signal(it, Recipient::Foreground)));
                        }
                        (Asked::Terminal(..), None) => {}
                    }
                }
            }
            if ready.contains(&Source::Guest) {
                self.guests.serve(self.door.hello.session, &self.journal);
            }
            self.serve_executor();
            self.tell_followers();
            let step = self.clock.tick();
            if let Some(outcome) = self.take(step) {
                break outcome;
            }
        };
        self.finish(outcome);
    }

    fn serve_executor(&mut self) {
        match self.executor.as_mut().and_then(|executor| executor.serve()) {
            Some(Demand::KillYounger(age)) => {
                self.order(Order::KillYounger { age, spared: maia_agents::HELPER.into() })
            }
            Some(Demand::End(reason, why)) => {
                let step = self.clock.stop(Cause::Executor(reason, why), GRACE);
                self.take(step);
            }
            None => {}
        }
    }

    fn tell_followers(&mut self) {
        if let Some(recorder) = &self.recorder {
            self.door.tell_followers(Count::Output, recorder.written, || (News::Output, None));
        }
        if let Some(executor) = &self.executor {
            self.door.tell_followers(Count::Transcript, executor.written, || (News::Transcript, None));
            let standing = executor.standing();
            self.door.tell_followers(Count::Standing, standing.version, || {
                (News::Standing(standing.clone().into()), None)
            });
        }
        if let Some(entrance) = &self.entrance {
            self.door.tell_followers(Count::Entrances, 1, || (News::Entrance, entrance.try_clone().ok()));
        }
    }

    fn wait(&self) -> io::Result<Vec<Source>> {
        let (sources, wanted): (Vec<_>, Vec<_>) =
            [(Source::Init, self.init.as_fd()), (Source::Listener, self.door.listener())]
                .into_iter()
                .chain(self.caller.as_ref().map(|caller| (Source::Caller, caller.as_fd())))
                .chain(self.recorder.as_ref().and_then(Recorder::source).map(|pipe| (Source::Output, pipe)))
                .chain(self.egress.alarms().map(|socket| (Source::Network, socket)))
                .chain(self.views.channels().map(|channel| (Source::View, channel)))
                .map(|(source, descriptor)| (source, (descriptor, PollFlags::IN)))
                .chain(self.door.visitors().map(|interest| (Source::Visitor, interest)))
                .chain(
                    self.executor
                        .iter()
                        .flat_map(|it| it.interest())
                        .map(|interest| (Source::Executor, interest)),
                )
                .chain(self.guests.interest().map(|interest| (Source::Guest, interest)))
                .chain(
                    self.terminal
                        .iter()
                        .flat_map(|it| it.interest())
                        .map(|(part, it)| (Source::Terminal(part), it)),
                )
                .unzip();
        let retry_at = self.recorder.as_ref().and_then(|recorder| recorder.retry_at);
        let for_terminal = self.terminal.as_ref().and_then(|terminal| terminal.deadline());
        let for_executor = self.executor.as_ref().and_then(|executor| executor.deadline());
        let events = wait(
            &wanted,
            [self.clock.deadline, retry_at, for_terminal, for_executor].into_iter().flatten().min(),
        )?;
        Ok(sources
            .into_iter()
            .zip(events)
            .filter_map(|(source, event)| (!event.is_empty()).then_some(source))
            .collect())
    }

    fn wake_egress(&mut self) {
        self.egress.wake().unwrap_or_else(|error| self.lose_egress(&error));
    }

    fn lose_egress(&self, error: &io::Error) {
        self.journal.note_gap(&format!("its network could not be started, and refuses all: {error}"));
    }

    fn take_handle(&mut self, handle: Handle) {
        let Ok(descriptor) = self.init.take_descriptor() else { return };
        match handle {
            Handle::Summary => self.journal.keep_summary_in(descriptor.into()),
            Handle::Resolver => self.egress.add(Role::Resolver, descriptor),
            Handle::Sniffer(family) => self.egress.add(Role::Sniffer(family), descriptor),
            Handle::Listener(NODE) if self.has_role => self.entrance = Some(descriptor),
            Handle::Listener(address) => self.egress.add(Role::Listener(address), descriptor),
        }
    }

    fn hear_init(&mut self) -> Option<Outcome> {
        loop {
            let report = match self.init.receive_ready() {
                Ok(Ready::Message(report)) => report,
                Ok(Ready::Nothing) => return None,
                Ok(Ready::Closed) | Err(_) => {
                    let next_step = "the kernel's log may say why; all that ran in the sandbox has ended";
                    let error = Error::new(Code::SessionLost, "the sandbox's init was killed", next_step);
                    return Some(Outcome::Failed(Reason::Lost, error));
                }
            };
            match (report, &mut self.caller) {
                (Report::Ended(ending, traffic), _) => return Some(Outcome::Ended(ending, Some(traffic))),
                (Report::Failed(failure), _) => {
                    let error = to_error(failure);
                    let has_run = self.door.hello.started_at.is_some() && error.code == Code::Failed;
                    return Some(Outcome::Failed(
                        if has_run { Reason::Lost } else { Reason::LaunchFailed },
                        error,
                    ));
                }
                (Report::Handed(handles), _) => {
                    handles.into_iter().for_each(|handle| self.take_handle(handle))
                }
                (Report::Refused { call, reason }, _) => self.journal.note_call(call, reason),
                (Report::Unrefereed, _) => self
                    .journal
                    .note_gap("system calls are not counted, because another program watches the Node's"),
                (Report::Missed(miss), _) => self.misses.note(miss),
                (Report::Running, _) => {
                    let now = *self.door.hello.started_at.insert(Time::now());
                    self.door.tell(&News::Running(now));
                }
                (Report::Started, None) if let Some(terminal) = &mut self.terminal => {
                    if let Err(error) = self.init.take_descriptor().and_then(|master| terminal.open(master)) {
                        return Some(Outcome::Failed(
                            Reason::LaunchFailed,
                            Error::during("set up the terminal")(error),
                        ));
                    }
                    self.order(Order::Proceed);
                }
                // It has no shell above it to continue it.
                (Report::Stopped, None) if self.terminal.is_some() => {
                    self.order(Order::Signal(SIGCONT, Recipient::Group))
                }
                (report, Some(caller)) => {
                    caller.pass_out(&report, &mut self.init);
                    if let Purpose::Session { notice, .. } = &mut self.purpose {
                        notice.take().into_iter().for_each(|text| caller.notice(text));
                    }
                    self.door.hello.started_at.get_or_insert_with(Time::now);
                }
                (_, None) => {}
            }
        }
    }

    fn grant(&mut self, request: Request, mut descriptors: Vec<OwnedFd>) {
        match request {
            Request::Stop { grace_ms, note, closes } => {
                if let Some(terminal) = self.terminal.as_mut().filter(|_| closes) {
                    terminal.dismiss();
                    self.order(Order::Signal(SIGHUP, Recipient::Everyone));
                }
                let step = self.clock.stop(Cause::Ordered(note), Duration::from_millis(grace_ms));
                self.take(step);
            }
            Request::Pause(why) => self.pause(Some(why)),
            Request::Unpause => self.pause(None),
            Request::Limits(limits) => {
                self.door.hello.enforcement.limits = limits;
                self.clock.limit(limits.timeout_ms);
                self.door.tell(&News::Done);
            }
            Request::Network(rules) => {
                self.door.hello.enforcement.network = rules.clone();
                self.egress.set_rules(rules).unwrap_or_else(|error| self.lose_egress(&error));
                self.door.tell(&News::Done);
            }
            Request::Denials => {
                self.door.tell(&News::Denials(self.journal.denials()));
                self.door.tell(&News::Done);
            }
            Request::Record => {
                drop(descriptors.pop().filter(|_| self.output.is_none()).map(|file| self.record_in(file)))
            }
            Request::Enter(command) => self.guests.enter(&command, descriptors),
            Request::Agent(order) => {
                self.executor.iter_mut().zip([order]).for_each(|(it, order)| it.obey(order))
            }
            Request::Follow(_)
            | Request::FollowTranscript(_)
            | Request::Watch(_)
            | Request::Entrance
            | Request::Terminal(_) => {}
        }
    }

    /// A Session that is being stopped must be able to act on that, and is not paused.
    fn pause(&mut self, why: Option<String>) {
        let is_wanted = why.is_some() && self.clock.cause.is_none();
        if is_wanted != self.is_paused && self.meters.freeze(is_wanted).is_ok() {
            self.is_paused = is_wanted;
            self.executor.iter_mut().for_each(|executor| executor.set_paused(is_wanted));
            self.caller.iter().zip(why).for_each(|(caller, why)| caller.notice(why));
        }
        self.door.tell(&News::Done);
    }

    fn take(&mut self, step: Option<Step>) -> Option<Outcome> {
        match step? {
            Step::Terminate => {
                // It does not heed SIGTERM, and the sandbox would wait for it.
                self.guests.usher = None;
                // Before the signal, at which it would report an error of its own.
                if let Some(executor) = &mut self.executor {
                    executor.close(
                        turn::Reason::SessionEnded,
                        "the Session was stopped, or reached its time limit".into(),
                    );
                }
                self.order(Order::Stop);
                if self.terminal.as_ref().is_some_and(|terminal| terminal.is_shell) {
                    self.order(Order::Signal(SIGHUP, Recipient::Command));
                }
                self.is_paused = self.is_paused && self.meters.freeze(false).is_err();
            }
            Step::Kill => {
                self.order(Order::Signal(SIGKILL, Recipient::Everyone));
                self.meters.hasten();
            }
            Step::GiveUp => return Some(Outcome::Ended(Ending::Signalled(SIGKILL), None)),
        }
        None
    }

    /// An init that has gone is noticed by reading.
    fn order(&self, order: Order) {
        drop(self.init.try_send(&order, &[]));
    }

    fn finish(mut self, outcome: Outcome) {
        let alarms: Vec<_> = self.egress.alarms().map(|socket| (socket, PollFlags::IN)).collect();
        if wait(&alarms, Some(Instant::now())).is_ok_and(|events| events.iter().any(|it| !it.is_empty())) {
            self.wake_egress();
        }
        self.egress.close();
        self.views.close(&self.journal);
        // In this order, since the second is tripped before the first is reset. What is left running may still write.
        let is_undisturbed = matches!(outcome, Outcome::Ended(_, Some(_)))
            && !self.tripwire.is_empty()
            && self.tripwire.iter().all(|wire| pending(wire.as_fd(), PollFlags::IN).is_empty());
        let (session, denials) = (self.door.hello.session, self.journal.denials());
        let has_ended_by_itself = matches!(outcome, Outcome::Ended(..)) && self.clock.cause.is_none();
        let mut end = outcome.explain(self.clock.cause.as_ref(), self.meters.read());
        if let Some((recorder, output)) = self.recorder.take().zip(self.output.as_ref()) {
            end.lost_output_bytes = recorder.finish(output);
        }
        let (for_caller, notice) =
            (outcome.for_caller(end.reason), out_of_memory(&end.usage, &self.door.hello.enforcement.limits));
        if let Some(terminal) = &mut self.terminal {
            terminal.end(for_caller.clone().expect("it has no caller to go"));
        }
        let executor_end = self.executor.as_mut().map(|executor| {
            let (reason, why) = for_turns(&end, self.clock.cause.as_ref());
            executor.close(reason, why);
            self.door.tell(&News::Standing(executor.standing().clone().into()));
            reason
        });
        let stop_note = if let Some(Cause::Ordered(note)) = self.clock.cause { Some(note) } else { None };
        let finished = Finished {
            started_at: self.door.hello.started_at,
            at: Time::now(),
            end,
            stop_note,
            denials: denials.clone(),
            is_undisturbed,
            executor_end,
        };
        if let Some(output) = &self.output {
            drop(output.set_status(Status { run: self.door.hello.run, finished: Some(finished.clone()) }));
        }
        let is_reviewed = finished.started_at.is_some()
            && matches!(self.purpose, Purpose::Session { is_recorded, .. } if is_recorded || !is_undisturbed);
        // First, so that a caller who has heard of the end does not find the Session still running.
        let has_run = finished.started_at.is_some();
        self.door.tell_end(finished);
        let staying = self.terminal.filter(|_| has_run).zip(Some(self.door));
        self.guests.send_off(session, &self.journal);
        if let Some((caller, end)) = self.caller.zip(for_caller) {
            notice.into_iter().for_each(|text| caller.notice(text));
            self.misses.into_event().into_iter().for_each(|event| caller.tell(event));
            caller.tell_denials(session, denials, Time(0));
            if is_reviewed {
                caller.tell_of_review(session);
            }
            caller.end(end);
            drop(wait(&[(caller.as_fd(), PollFlags::IN)], Some(Instant::now() + HEAD_START)));
        }
        drop(self.init);
        self.output.iter().for_each(|output| drop(output.file().sync_data()));
        self.executor.iter().for_each(|executor| executor.flush());
        let linger = move || self.egress.linger(if has_ended_by_itself { LINGER } else { LINGER_IF_STOPPED });
        let Some((terminal, door)) = staying else { return linger() };
        self.journal.drop_summary();
        drop((self.guests, self.entrance, self.meters, self.output, self.tripwire));
        let lingering = std::thread::Builder::new().spawn(linger);
        terminal.stay(door);
        lingering.into_iter().for_each(|thread| drop(thread.join()));
    }
}
