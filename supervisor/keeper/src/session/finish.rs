//! Reports a Session's end to all who wait for it, and lets go of what it held.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use maia_api::Time;
use maia_api::resources::out_of_memory;
use maia_channel::{pending, wait};
use maia_supervisor_protocol::output::Status;
use maia_supervisor_protocol::visit::{Finished, News};
use rustix::event::PollFlags;

use super::Session;
use crate::Purpose;
use crate::clock::Cause;
use crate::ending::{Outcome, for_turns};

/// For the caller to exit, before the sandbox's teardown competes with it for a processor. Its connection closes too
/// early in that to wait for.
const HEAD_START: Duration = Duration::from_millis(1);
/// For what the Session sent before it ended.
const LINGER: Duration = Duration::from_mins(10);
const LINGER_IF_STOPPED: Duration = Duration::from_millis(500);

impl Session {
    pub(super) fn finish(mut self, outcome: Outcome) {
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
            // The keeper's filter does not allow a sleep.
            drop(wait(&[], Some(Instant::now() + HEAD_START)));
        }
        drop((self.init, self.views));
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
