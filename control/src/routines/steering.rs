//! `routine pause`, `resume`, `disable` and `run`.

use maia_api::event::Happening;
use maia_api::routine::{Disable, Fire, One, OneFire, Pause, Reason, Resume, Routine, Run, State, Trigger};
use maia_api::{Code, Error, Time, word};

use super::queries::find;
use super::record::{Firing, Stored, Terms, give_up_queued};
use super::schedule::Schedule;
use super::scheduler::at_work;
use super::{effects, fire};
use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::store::{Filter, Store};
use crate::{Result, holds};

/// A slot that was claimed further ahead than this was claimed by a clock that was wrong.
const LONGEST_SETBACK_MS: u64 = 7 * 86_400_000;

fn target(change: &Change, reference: &str, expected_revision: Option<u64>) -> Result<Stored> {
    let stored = find(change, reference)?;
    change.aim_at(stored.routine.id);
    check_revision(stored.routine.revision, expected_revision)?;
    if stored.routine.state == State::Disabled {
        return Err(not_active(&stored.routine, "create a new Routine"));
    }
    Ok(stored)
}

fn not_active(routine: &Routine, next_step: &str) -> Error {
    Error::new(Code::RoutineNotActive, format!("{} is {}", routine.id, word(routine.state)), next_step)
        .about(routine.id)
}

pub(crate) async fn pause(change: &Change<'_>, input: Pause) -> Result<One> {
    set_state(change, &input.routine, input.expected_revision, State::Paused)
}

pub(crate) async fn resume(change: &Change<'_>, input: Resume) -> Result<One> {
    set_state(change, &input.routine, input.expected_revision, State::Active)
}

pub(crate) async fn disable(change: &Change<'_>, input: Disable) -> Result<One> {
    set_state(change, &input.routine, input.expected_revision, State::Disabled)
}

fn set_state(change: &Change, reference: &str, expected_revision: Option<u64>, state: State) -> Result<One> {
    if let Some(id) = change.earlier() {
        return Ok(One { routine: change.service.store.get::<Stored>(id)?.routine });
    }
    let mut stored = target(change, reference, expected_revision)?;
    let (routine, now) = (&mut stored.routine, Time::now());
    let (code, next_fire_at) = match state {
        State::Active => {
            let claimed =
                stored.last_slot.filter(|slot| (now.0..now.0 + LONGEST_SETBACK_MS).contains(&slot.0));
            let next = Schedule::new(&routine.expression, &routine.timezone)?
                .slots_after(claimed.unwrap_or(now))
                .next();
            // One that is active already keeps a slot that has just come.
            (Happening::RoutineResumed, next.into_iter().chain(routine.next_fire_at).min())
        }
        State::Paused => (Happening::RoutinePaused, None),
        State::Disabled => {
            change.confirm(Effects::new(vec![
                format!(
                    "Disable {} ({}) for good, and delete the variables that were stored for it",
                    routine.name, routine.id
                ),
                "Its Sessions stay until you archive them. One that is running goes on, with no push and no report of a failure"
                    .into(),
            ]))?;
            (Happening::RoutineDisabled, None)
        }
    };
    let is_news = (routine.state, routine.next_fire_at) != (state, next_fire_at);
    (routine.state, routine.next_fire_at) = (state, next_fire_at);
    routine.revision += u64::from(is_news);
    let routine = &stored.routine;
    change.commit(|store| {
        if state != State::Active {
            give_up_queued(store, routine, Reason::RoutineNotActive, change.actor, &change.draft.method)?;
        }
        (state == State::Disabled).then(|| Terms::forget(store, routine.id)).transpose()?;
        is_news.then(|| store.tell(code, routine.id, Some(routine.project_id))).transpose()?;
        store.put(&stored)
    })?;
    change.service.live.scheduler.changed.notify_one();
    change.service.live.room.notify_one();
    Ok(One { routine: stored.routine })
}

pub(crate) async fn run(change: &Change<'_>, input: Run) -> Result<OneFire> {
    let (service, store) = (change.service, &change.service.store);
    if let Some(id) = change.earlier() {
        return Ok(OneFire { fire: manual_fire(change, id)? });
    }
    let Stored { routine, .. } = target(change, &input.routine, input.expected_revision)?;
    let terms = Terms::of(store, routine.id)?.filter(|_| routine.state == State::Active);
    let Terms { caller, place, .. } = terms.ok_or_else(|| not_active(&routine, "resume it first"))?;
    holds::check(service, &[&caller.folder, &place.project])?;
    if let Some(busy) = at_work(store, routine.id)? {
        let next_step = "wait for it with `maia routine wait`";
        return Err(Error::new(Code::RoutineBusy, format!("{busy} is still at work"), next_step).about(busy));
    }
    let lead = format!("Fire {} ({}) now. Its next slot stays as it is", routine.name, routine.id);
    change.confirm(Effects::new([vec![lead], effects::of_fire(&routine)].concat()))?;
    let begin = |store: &Store| {
        let firing = Firing::begin(store, &routine, Trigger::Manual, Time::now(), 0)?;
        let firing = Firing { command_id: change.draft.command_id.clone(), ..firing };
        store.put(&firing).map(|()| firing.fire)
    };
    let fire = change.commit(begin)?;
    fire::drive(service, fire.id);
    Ok(OneFire { fire })
}

/// The one that this command's first attempt began.
fn manual_fire(change: &Change, routine: &str) -> Result<Fire> {
    let (store, by_command) = (&change.service.store, "record ->> 'command_id' = ?");
    let filter = Filter::default()
        .and("routine = ?", [&routine])
        .and_some(by_command, change.draft.command_id.as_ref());
    let gone = || Error::new(Code::NotFound, "this command's fire has been pruned", "use a new command ID");
    store.newest::<Firing>(filter)?.ok_or_else(gone)?.present(store)
}
