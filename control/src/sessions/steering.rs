//! Changes to a Session while it runs: pauses, and new limits.

use std::rc::Rc;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::session::{One, Pause, Paused, Session, State, Unpause, Update};
use maia_api::{Code, Error, SessionId, Time, word};
use maia_plan::{Bytes, LiveLimits, Usage};
use maia_policy_compiler::Flags;
use maia_supervisor_protocol::{Request, visit};
use tokio::time::Instant;

use super::edit::target;
use super::keeper::Keeper;
use super::record::Kept;
use super::run::Recipe;
use super::stopping::refuse_if_left;
use crate::Result;
use crate::change::{Change, check_revision};
use crate::service::Service;
use crate::store::Durability;

/// Only a keeper that has been suspended takes this long.
const PATIENCE: Duration = Duration::from_secs(10);

/// Tells the keeper all that the record says of it, so that saying it twice does no harm.
pub(super) fn instruct(keeper: &Keeper, session: &Session) {
    if let Some(enforcement) = &session.enforcement {
        keeper.ask(&visit::Request::Limits(enforcement.limits));
        keeper.ask(&visit::Request::Network(enforcement.network.clone()));
    }
    keeper.ask(
        &session
            .pause
            .as_ref()
            .map_or(visit::Request::Unpause, |pause| visit::Request::Pause(notice(session, pause))),
    );
}

fn notice(session: &Session, pause: &Paused) -> String {
    let why =
        pause.volume.as_ref().map(|it| format!(", because the disk of {} is about to fill", it.display()));
    format!("paused{}; to go on: maia session unpause {}", why.unwrap_or_default(), session.id)
}

/// Returns once the keeper has acted on the record.
pub(super) async fn carry_out(service: &Service, session: Session) -> Result<One> {
    if let Some(keeper) = Keeper::of(service, session.id) {
        instruct(&keeper, &session);
        until_answered(service, session.id, &keeper).await?;
    }
    Ok(One { session })
}

pub(super) async fn until_answered(service: &Service, id: SessionId, keeper: &Keeper) -> Result<()> {
    let look = || Ok(keeper.has_answered().then_some(()));
    let answered = service.wait_for(Some(Instant::now() + PATIENCE), look).await?;
    refuse_if_left(answered.map_or(vec![id], |()| Vec::new()))
}

fn refuse_unless_running(session: &Session) -> Result<()> {
    if matches!(session.state, State::Running | State::Paused) {
        return Ok(());
    }
    let message = format!("{} is {}", session.id, word(session.state));
    Err(Error::new(Code::WrongState, message, "only a running Session can be paused or unpaused"))
}

fn check_freezer(service: &Service, session: &Session) -> Result<()> {
    if session.enforcement.as_ref().is_some_and(|it| it.control_groups.is_empty()) {
        Err(Error::new(
            Code::WrongState,
            format!("{} has no control group", session.id),
            "run it without --no-limits",
        ))
    } else if !service.node.containment.can_pause {
        let next_step = "start the Node where it can write to its group in the cgroup v2 hierarchy";
        Err(Error::new(Code::CgroupDelegationUnavailable, "the Node has no freezer", next_step))
    } else {
        Ok(())
    }
}

pub(crate) async fn pause(change: &Change<'_>, input: Pause) -> Result<One> {
    let pause = Paused { at: Time::now(), by: Some(change.actor.clone()), volume: None };
    set_pause(change, target(change, &input.session, input.expected_revision)?, Some(pause)).await
}

pub(crate) async fn unpause(change: &Change<'_>, input: Unpause) -> Result<One> {
    set_pause(change, target(change, &input.session, input.expected_revision)?, None).await
}

async fn set_pause(change: &Change<'_>, mut kept: Kept, pause: Option<Paused>) -> Result<One> {
    if change.earlier().is_none() {
        refuse_unless_running(&kept.session)?;
        check_freezer(change.service, &kept.session)?;
        change.commit(|store| kept.save_pause(store, pause))?;
    }
    carry_out(change.service, kept.session).await
}

/// The keeper is told first, and whether or not it can be recorded: the disk may be the store's.
pub(crate) fn pause_for_volume(service: &Service, id: SessionId, keeper: &Rc<Keeper>, volume: &Bytes) {
    let Ok::<Kept, _>(mut kept) = service.store.get(id) else { return };
    if kept.session.state == State::Running && check_freezer(service, &kept.session).is_ok() {
        let pause = Paused { at: Time::now(), by: None, volume: Some(volume.clone()) };
        keeper.ask(&visit::Request::Pause(notice(&kept.session, &pause)));
        let _ = service.write(Durability::Synced, |store| kept.save_pause(store, Some(pause)));
    }
}

pub(crate) fn record_kills(service: &Service, id: SessionId, usage: &Usage) {
    let _ = service.write(Durability::Written, |store| {
        let mut kept: Kept = store.get(id)?;
        if kept.session.state.has_ended() {
            Ok(())
        } else {
            kept.note_kills(store, usage).and_then(|()| store.put(&kept))
        }
    });
}

/// The limits are set before they are recorded, so that one which the kernel refuses is never shown as in force.
pub(crate) async fn update(change: &Change<'_>, input: Update) -> Result<One> {
    let Update { session, memory, cpus, processes, timeout, expected_revision } = input;
    crate::governor::catch_up(change.service).await?;
    let (service, turn) = (change.service, change.service.supervisor.turn().await);
    let before = target(change, &session, expected_revision)?.session;
    if change.earlier().is_some() {
        drop(turn);
        return carry_out(service, before).await;
    }
    let (id, needs_group) = (before.id, memory.is_some() || cpus.is_some() || processes.is_some());
    if !needs_group && timeout.is_none() {
        return Err(Error::invalid(
            "there is nothing to change",
            "give --memory, --cpus, --processes or --timeout",
        ));
    }
    let recipe = Recipe::of(&service.store, id)?;
    let sandbox = Keeper::of(service, id).and_then(|keeper| keeper.sandbox());
    let has_no_group = before.enforcement.as_ref().is_some_and(|it| it.control_groups.is_empty())
        || recipe.as_ref().is_some_and(|recipe| recipe.flags.no_limits);
    let refusal = match before.state {
        State::Starting | State::Stopping => {
            Some((format!("is {}", word(before.state)), "try again in a moment"))
        }
        _ if sandbox.is_none() && recipe.is_none() => {
            Some(("will not run again".into(), "create a new Session"))
        }
        _ if needs_group && has_no_group => {
            Some(("has no control group".into(), "run it without --no-limits"))
        }
        _ => None,
    };
    if let Some((why, next_step)) = refusal {
        return Err(Error::new(Code::WrongState, format!("{id} {why}"), next_step));
    }
    let asked = Flags { memory, cpus, processes, timeout, ..Flags::default() };
    let limits: LiveLimits =
        turn.ask(Request::Limit(asked.clone(), sandbox.filter(|_| needs_group)), Vec::new()).await?;
    drop(turn);

    let mut kept: Kept = service.store.get(id)?;
    if kept.session.run != before.run || kept.session.state == State::Starting {
        check_revision(kept.session.revision, Some(before.revision))?;
    }
    change.commit(|store| {
        if let Some(mut recipe) = recipe.filter(|_| kept.session.archived_at.is_none()) {
            let Flags { memory, cpus, processes, timeout, .. } = &mut recipe.flags;
            let pairs = [
                (memory, asked.memory),
                (cpus, asked.cpus),
                (processes, asked.processes),
                (timeout, asked.timeout),
            ];
            pairs.into_iter().for_each(|(kept, asked)| *kept = asked.or(kept.take()));
            recipe.save(store, id)?;
        }
        kept.session
            .enforcement
            .iter_mut()
            .filter(|_| sandbox.is_some())
            .for_each(|it| it.limits = limits.or(it.limits));
        kept.save(store, Happening::SessionUpdated)
    })?;
    carry_out(service, kept.session).await
}
