//! Stops Sessions. The order is recorded first, so that a Node that dies halfway is followed up by the next.

use std::time::Duration;

use maia_api::event::Happening;
use maia_api::session::{End, One, Reason, Session, State, Stop, StopOrder};
use maia_api::{Code, Error, SessionId, Span, Time};
use tokio::time::Instant;

use super::edit::target;
use super::ending::ended_now;
use super::keeper::Keeper;
use super::record::Kept;
use crate::Result;
use crate::change::Change;
use crate::service::Service;
use crate::store::Store;

/// From SIGTERM to SIGKILL, unless the caller says otherwise.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// After the grace. Only a keeper that has been suspended takes this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn stop_order(change: &Change, grace: Duration) -> StopOrder {
    let (by, method) = (change.actor.clone(), change.draft.method.clone());
    StopOrder { by, method, hold_id: None, at: Time::now(), grace: Span(grace) }
}

/// Within a transaction. Of two orders, the one that kills sooner stands.
pub(crate) fn mark_stopping(store: &Store, sessions: &[Session], order: &StopOrder) -> Result<()> {
    let is_news = |it: &&Session| {
        !it.state.has_ended() && it.stop.as_ref().is_none_or(|it| order.deadline() < it.deadline())
    };
    sessions.iter().filter(is_news).try_for_each(|session| {
        let mut kept: Kept = store.get(session.id)?;
        (kept.session.stop, kept.session.pause) = (Some(order.clone()), None);
        if std::mem::replace(&mut kept.session.state, State::Stopping) == State::Queued {
            return kept.save_end(store, &ended_now(End::new(Reason::Stopped)), None);
        }
        kept.save(store, Happening::SessionStopping)
    })
}

/// Ends the present runs of `sessions`, all at once. Returns those that have not ended after all.
pub(crate) async fn end_all(service: &Service, sessions: &[Session], order: &StopOrder) -> Vec<SessionId> {
    // One that has left the queue may have been holding up the rest.
    service.live.room.notify_one();
    let mut left: Vec<_> =
        sessions.iter().map(|session| (session, Keeper::of(service, session.id))).collect();
    left.iter().filter_map(|(_, keeper)| keeper.as_ref()).for_each(|keeper| keeper.stop(order));
    let look = || {
        left.retain(|(session, keeper)| match keeper {
            Some(keeper) => keeper.finished.get().is_none(),
            None => {
                !service.store.get(session.id).is_ok_and(|now: Kept| now.session.state != State::Stopping)
            }
        });
        Ok(left.is_empty().then_some(()))
    };
    let _ = service.wait_for(Some(Instant::now() + order.grace.0 + PATIENCE), look).await;
    left.into_iter().map(|(session, _)| session.id).collect()
}

pub(crate) fn refuse_if_left(left: Vec<SessionId>) -> Result<()> {
    let Some(first) = left.first() else { return Ok(()) };
    let message = format!("the change is recorded, and the keeper of {first} has not answered");
    let error = Error::new(
        Code::OutcomeUnknown,
        message,
        "look for a maia-keeper that is suspended, and continue or kill it",
    );
    Err(left.iter().fold(error, Error::about))
}

pub(crate) async fn stop(change: &Change<'_>, input: Stop) -> Result<One> {
    let (service, session) =
        (change.service, target(change, &input.session, input.expected_revision)?.session);
    let (id, run, keeper) = (session.id, session.run, Keeper::of(service, session.id));
    let mut order = stop_order(change, input.grace.map_or(GRACE, |grace| grace.0));
    if change.earlier().is_some() {
        // It may have been resumed since, and that run is not this command's to stop.
        let Some(recorded) = session.stop.clone() else { return Ok(One { session }) };
        order = recorded;
    } else if let Err(error) = change.commit(|store| mark_stopping(store, std::slice::from_ref(&session), &order))
        // A full disk may be this very Session's doing, so it is stopped all the same.
        && keeper.is_none()
    {
        return Err(error);
    }
    refuse_if_left(end_all(service, &[session], &order).await)?;
    let mut kept: Kept = service.store.get(id)?;
    if let Some(finished) =
        keeper.as_ref().and_then(|it| it.finished.get()).filter(|_| kept.session.run == run)
    {
        kept.end(finished);
    }
    Ok(One { session: kept.session })
}
