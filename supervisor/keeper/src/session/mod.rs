//! The keeper's loop: it hears init, the caller and the Node, and keeps the time.

mod adopt;
mod finish;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use libc::{SIGCONT, SIGHUP, SIGKILL};
use maia_api::session::Reason;
use maia_api::{Code, Error, Time, turn};
use maia_channel::{Ready, wait};
use maia_egress::{Egress, Role};
use maia_plan::agent::NODE;
use maia_sandbox::cgroups::Meters;
use maia_sandbox::{Ending, Handle, InitChannel, Order, Recipient, Report};
use maia_supervisor_protocol::output::{OutputFile, Status};
use maia_supervisor_protocol::visit::{News, Request};
use rustix::event::PollFlags;

use crate::clock::{Cause, Clock, GRACE, Step};
use crate::door::{Asked, Count, Door};
use crate::ending::Outcome;
use crate::executor::{Demand, Executor};
use crate::guests::Guests;
use crate::journal::Journal;
use crate::misses::Misses;
use crate::recorder::Recorder;
use crate::relay::Relay;
use crate::terminal::{self, Terminal};
use crate::views::Views;
use crate::{Purpose, to_error};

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
}
