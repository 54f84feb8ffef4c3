//! Keeps the records true to how an executor stands, and gives its keeper what is due.
//!
//! A turn is marked as running, on disk, before it is sent. Its keeper takes each order once, so a later Node can
//! repeat them all to that keeper, and never sends the turn to another.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use maia_agents::{Order, Standing};
use maia_api::agent::Activity;
use maia_api::approval::Approval;
use maia_api::event::Happening;
use maia_api::session::{self, Session};
use maia_api::transcript::Item;
use maia_api::turn::{Ending, Reason, State, Turn};
use maia_api::{SessionId, Time, TurnId};
use maia_supervisor_protocol::visit::{Finished, Request};
use tokio::sync::Notify;

use super::turns::{pending, save, texts};
use super::{approvals, transcript};
use crate::service::Service;
use crate::sessions::{Keeper, Kept};
use crate::store::{Durability, Store};
use crate::{Result, holds};

const RETRY_AFTER: Duration = Duration::from_millis(500);

/// What this Node knows of one run's executor.
#[derive(Default)]
pub(crate) struct Line {
    standing: RefCell<Standing>,
    sent: Cell<Option<TurnId>>,
    pub(crate) is_followed: Cell<bool>,
    /// The transcript has grown, or the run has ended.
    pub(crate) news: Notify,
}

pub(crate) fn absorb(service: &'static Service, id: SessionId, keeper: &Keeper, standing: Standing) {
    let has_ended =
        standing.last.as_ref().is_some_and(|it| keeper.line.sent.get().is_none_or(|sent| sent == it.turn_id));
    let record = |store: &Store| {
        let mut kept: Kept = store.get(id)?;
        standing.last.iter().try_for_each(|ending| finish(store, &mut kept.session, ending))?;
        let bytes = approvals::reconcile(store, &kept.session, standing.turn, &standing.asking)?;
        let activity = match (standing.is_ready, &standing.asking[..], pending(store, id)?.len()) {
            (_, [_, ..], _) => Activity::NeedsAttention,
            (true, _, 0) => Activity::Idle,
            _ => Activity::Working,
        };
        if let Some(agent) = &mut kept.session.agent {
            (agent.activity, agent.unknown_messages) = (Some(activity), standing.unknown_messages);
            agent.conversation = standing.conversation.clone().or(agent.conversation.take());
        }
        store.put(&kept).map(|()| bytes)
    };
    // An executor that asks without end fills the store no faster than a megabyte a second.
    let (seen, rest) =
        match service.write(if has_ended { Durability::Synced } else { Durability::Written }, record) {
            Ok(bytes) => (standing.version, Duration::from_micros(bytes as u64)),
            Err(_) => (0, RETRY_AFTER),
        };
    if seen > 0 {
        keeper.line.standing.replace(standing);
        advance(service, id);
    }
    watch_after(service, id, seen, rest);
}

fn watch_after(service: &'static Service, id: SessionId, seen: u64, rest: Duration) {
    let keeper = Keeper::of(service, id);
    tokio::task::spawn_local(async move {
        if !rest.is_zero() {
            tokio::time::sleep(rest).await;
        }
        keeper.inspect(|keeper| keeper.tell(&Request::Watch(seen)));
    });
}

/// Within a transaction. The Session's record is not yet saved.
fn finish(store: &Store, session: &mut Session, ending: &Ending) -> Result<()> {
    let Some(mut turn) = pending(store, session.id)?.into_iter().find(|it| it.id == ending.turn_id) else {
        return Ok(());
    };
    let Ending { state, reason, detail, tokens, reply, at, .. } = ending.clone();
    (turn.state, turn.reason, turn.detail, turn.tokens, turn.ended_at) =
        (state, reason, detail, tokens, Some(at));
    session
        .agent
        .iter_mut()
        .for_each(|agent| agent.tokens = tokens.map(|it| it.added_to(agent.tokens)).or(agent.tokens));
    store.run("UPDATE turn_texts SET reply = ? WHERE turn = ?", [reply, turn.id.to_string()])?;
    save(store, &mut turn, Happening::TurnEnded)
}

pub(super) fn advance(service: &'static Service, id: SessionId) {
    if let Some(keeper) = Keeper::of(service, id)
        && try_to_advance(service, id, &keeper).is_err()
    {
        watch_after(service, id, 0, RETRY_AFTER);
    }
}

/// For the turns that a hold has kept waiting.
pub(crate) fn advance_all(service: &'static Service) {
    let keepers = service.live.keepers.borrow().clone();
    keepers
        .iter()
        .filter(|(_, it)| it.line.standing.borrow().is_ready)
        .for_each(|(id, _)| advance(service, *id));
}

fn try_to_advance(service: &Service, id: SessionId, keeper: &Keeper) -> Result<()> {
    let (store, standing) = (&service.store, keeper.line.standing.borrow());
    let order = |order| keeper.tell(&Request::Agent(order));
    for (approval, _) in &standing.asking {
        store
            .get::<Approval>(approval)?
            .decision
            .into_iter()
            .for_each(|it| order(Order::Decide(*approval, it)));
    }
    let Some(mut turn) = pending(store, id)?.into_iter().next().filter(|_| standing.is_ready) else {
        return Ok(());
    };
    if turn.state == State::Queued {
        let mut kept: Kept = store.get(id)?;
        if kept.session.state == session::State::Stopping
            || holds::check_session(service, &kept.session).is_err()
        {
            return Ok(());
        }
        (turn.state, turn.started_at) = (State::Running, Some(Time::now()));
        kept.session.agent.iter_mut().for_each(|it| {
            it.activity = it.activity.filter(|it| *it != Activity::Idle).or(Some(Activity::Working))
        });
        service.write(Durability::Synced, |store| {
            store.put(&kept).and(save(store, &mut turn, Happening::TurnStarted))
        })?;
    }
    if keeper.line.sent.get() != Some(turn.id) {
        order(Order::Begin(turn.id, texts(store, turn.id)?.0.unwrap_or_default()));
        keeper.line.sent.set(Some(turn.id));
    }
    turn.interrupted_at.inspect(|_| order(Order::Interrupt(turn.id)));
    Ok(())
}

/// For a run that has ended: what its keeper wrote of the running turn, and no Node heard.
pub(crate) fn catch_up(service: &Service, kept: &Kept) -> Result<Vec<Item>> {
    let is_running = |turn: &Turn| turn.state == State::Running;
    let is_unsettled =
        kept.session.agent.is_some() && pending(&service.store, kept.session.id)?.iter().any(is_running);
    Ok(if is_unsettled {
        transcript::facts(service, kept.session.id).unwrap_or_default()
    } else {
        Vec::new()
    })
}

/// Within a transaction. The Session's record is not yet saved.
pub(crate) fn close(store: &Store, session: &mut Session, finished: &Finished, facts: &[Item]) -> Result<()> {
    for fact in facts {
        match (fact, &mut session.agent) {
            (Item::Conversation { id }, Some(agent)) => agent.conversation = Some(id.clone()),
            (Item::TurnEnded(ending), _) => finish(store, session, ending)?,
            _ => {}
        }
    }
    let Some(agent) = &mut session.agent else { return Ok(()) };
    agent.activity = None;
    approvals::reconcile(store, session, None, &[])?;
    // The command never ran, and a retry is to find its turns waiting.
    if finished.end.reason == session::Reason::Interrupted {
        return Ok(());
    }
    for mut turn in pending(store, session.id)? {
        let why = finished.end.error.as_ref().map(|error| error.message.clone());
        (turn.state, turn.reason, turn.detail) = match (turn.state, finished.executor_end) {
            (State::Running, reason) => (State::Unknown, reason.or(Some(Reason::SessionLost)), why),
            (_, reason) => (
                State::Failed,
                reason.or(Some(Reason::SessionEnded)),
                why.or(Some("the Session ended before it ran".into())),
            ),
        };
        turn.ended_at = Some(finished.at);
        save(store, &mut turn, Happening::TurnEnded)?;
    }
    Ok(())
}
