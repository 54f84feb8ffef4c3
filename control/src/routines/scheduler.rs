//! Sleeps until the next slot of any Routine, and claims the slots that have come.

use std::io;
use std::time::Duration;

use maia_api::routine::{Reason, Trigger};
use maia_api::{FireId, RoutineId, Time};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::fire;
use super::record::{Firing, Stored, actor_of, give_up_queued, unsettled};
use super::schedule::{Due, Schedule};
use crate::Result;
use crate::service::Service;
use crate::store::{Durability, Store};

/// In one transaction. Between two, other callers are served.
const BATCH: usize = 64;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// For the keepers to tell a Node that has just started which turns have ended, and for the command that started it to
/// be served: that may be a pause.
const CATCHING_UP: Duration = Duration::from_secs(1);
/// After which a Routine whose zone has gone from the host is looked at again.
const LOOK_AGAIN_MS: u64 = 3_600_000;
const MOST_ASIDES: usize = 8;
const MOST_LAUNCHES: usize = 4;

pub(crate) struct Scheduler {
    /// The next slot may be another.
    pub(super) changed: Notify,
    /// For gates and commands for failures, which the queue does not hold back.
    pub(super) asides: Semaphore,
    pub(super) launches: Semaphore,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            changed: Notify::new(),
            asides: Semaphore::new(MOST_ASIDES),
            launches: Semaphore::new(MOST_LAUNCHES),
        }
    }
}

/// Goes on with the fires that an earlier Node left, too.
pub(crate) fn start_scheduler(service: &'static Service) -> io::Result<()> {
    let mut alarm = Alarm::new()?;
    let left = unsettled(&service.store, None).map_err(|error| io::Error::other(error.message))?;
    left.iter().rev().for_each(|it| fire::drive(service, it.fire.id));
    spawn_local(async move {
        let deadline = Instant::now() + CATCHING_UP;
        let look = || Ok(unsettled(&service.store, None)?.is_empty().then_some(()));
        let _ = service.wait_for(Some(deadline), look).await;
        if soonest(&service.store).is_ok_and(|all| all.first().is_some_and(|(_, at)| *at <= Time::now())) {
            tokio::time::sleep_until(deadline).await;
        }
        loop {
            if take_turn(service, &mut alarm).await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    });
    Ok(())
}

/// Routines, each with its next slot.
fn soonest(store: &Store) -> Result<Vec<(String, Time)>> {
    let sql = "SELECT id, json_quote(next_fire) FROM routines WHERE next_fire IS NOT NULL ORDER BY next_fire, seq LIMIT ?";
    store
        .rows::<(String, String)>(sql, [BATCH])?
        .into_iter()
        .map(|(id, at)| Ok((id, store.parse(&at)?)))
        .collect()
}

async fn take_turn(service: &'static Service, alarm: &mut Alarm) -> Result<()> {
    let (store, now) = (&service.store, Time::now());
    let soonest = soonest(store)?;
    let due = Vec::from_iter(soonest.iter().take_while(|(_, at)| *at <= now).map(|(id, _)| id));
    if due.is_empty() {
        tokio::select! {
            () = service.live.scheduler.changed.notified() => return Ok(()),
            rung = alarm.ring_at(soonest.first().map(|(_, at)| *at)) => {
                return rung.map_err(maia_api::Error::during("wait for a slot"));
            }
        }
    }
    let claim_all =
        |store: &Store| Result::<Vec<_>>::from_iter(due.iter().map(|id| claim(store, store.get(id)?, now)));
    service.write(Durability::Synced, claim_all)?.into_iter().for_each(|id| fire::drive(service, id));
    service.live.room.notify_one();
    tokio::task::yield_now().await;
    Ok(())
}

/// Within a transaction.
fn claim(store: &Store, Stored { mut routine, .. }: Stored, now: Time) -> Result<FireId> {
    let (first, schedule) =
        (routine.next_fire_at.unwrap_or(now), Schedule::new(&routine.expression, &routine.timezone));
    let unknown = Due { last: first, missed: 0, next: Some(Time(now.0 + LOOK_AGAIN_MS)) };
    let Due { last, missed, next } = schedule.as_ref().map_or(unknown, |it| it.due(first, now));
    give_up_queued(store, &routine, Reason::Saturated, &actor_of(&routine), "routine.fire")?;
    let overlap = at_work(store, routine.id)?.map(|it| (Reason::Overlap, format!("{it} was still at work")));
    let mut firing = Firing::begin(store, &routine, Trigger::Cron, last, missed)?;
    if let Some(why) = overlap.or(schedule.err().map(|error| (Reason::LaunchFailed, error.message))) {
        firing.end(store, &routine, Some(why))?;
    }
    routine.next_fire_at = next;
    store.put(&Stored { routine, last_slot: Some(last) }).map(|()| firing.fire.id)
}

pub(super) fn at_work(store: &Store, routine: RoutineId) -> Result<Option<FireId>> {
    for firing in unsettled(store, Some(routine))? {
        if firing.is_at_work(store)? {
            return Ok(Some(firing.fire.id));
        }
    }
    Ok(None)
}

/// Goes by the wall clock, so it rings after the machine has slept through its time, or the clock was set past it.
struct Alarm(Receiver);

impl Alarm {
    fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        // It is read as a pipe is, and tokio has no other safe way to wait on it.
        Receiver::from_owned_fd_unchecked(timer).map(Self)
    }

    async fn ring_at(&mut self, time: Option<Time>) -> io::Result<()> {
        // A time of zero disarms it.
        let it_value =
            Timespec::try_from(Duration::from_millis(time.map_or(0, |it| it.0))).map_err(io::Error::other)?;
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &setting)?;
        self.0.read_u64().await.map(drop)
    }
}
