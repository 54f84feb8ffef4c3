//! Turns: sent, queued, waited for and called off.

use maia_api::event::Happening;
use maia_api::session::{self, Session};
use maia_api::turn::{
    Cancel, Interrupt, MOST_PENDING, MOST_PROMPT_BYTES, One, Pending, Queue, Queued, Send, Show, Shown,
    State, Turn, Wait,
};
use maia_api::{Actor, Code, Error, SessionId, Time, TurnId, word};
use tokio::time::Instant;

use super::approvals;
use super::standing::advance;
use crate::change::{Change, check_revision};
use crate::service::Call;
use crate::sessions::Kept;
use crate::store::{Filter, Record, Store};
use crate::{Result, delegation, holds, projects, sessions};

/// Longer than a keeper gives an executor to heed an interrupt.
const INTERRUPT_PATIENCE: std::time::Duration = std::time::Duration::from_secs(15);

impl Record for Turn {
    const TABLE: &str = "turns";
    const KIND: &str = TurnId::KIND;
    const LIST: &str = "session turn queue";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), format!("{}, of {}", word(self.state), self.session_id))
    }
}

pub(super) fn check_message(message: &str) -> Result<()> {
    if message.len() > MOST_PROMPT_BYTES {
        Err(Error::new(
            Code::RequestTooLarge,
            "the message is larger than 1 MiB",
            "put the rest in a file, and name that",
        ))
    } else if message.trim().is_empty() {
        Err(Error::invalid("the message is blank", "write something"))
    } else {
        Ok(())
    }
}

pub(super) fn find_executor(call: &Call, reference: &str) -> Result<Kept> {
    let kept = sessions::find(call, reference)?;
    let refusal = || {
        Error::new(
            Code::NotAnExecutor,
            format!("{} has no executor", kept.session.id),
            "use `maia session logs`, or create one with --executor",
        )
    };
    if kept.session.agent.is_some() { Ok(kept) } else { Err(refusal()) }
}

/// In the order in which they run.
pub(crate) fn pending(store: &Store, session: SessionId) -> Result<Vec<Turn>> {
    Ok(store.all(Filter::default().and("session = ?", [&session]).current(true))?.into_iter().rev().collect())
}

pub(crate) fn first(store: &Store, session: SessionId) -> Result<Option<Turn>> {
    store.newest(Filter::default().and("seq = (SELECT min(seq) FROM turns WHERE session = ?)", [&session]))
}

pub(super) fn save(store: &Store, turn: &mut Turn, code: Happening) -> Result<()> {
    turn.revision += 1;
    store.put(turn).and_then(|()| store.tell(code, turn.id, Some(turn.project_id)))
}

pub(super) fn texts(store: &Store, id: TurnId) -> Result<(Option<String>, Option<String>)> {
    Ok(store
        .row("SELECT message, reply FROM turn_texts WHERE turn = ?", [id.to_string()])?
        .unwrap_or_default())
}

/// Within a transaction.
pub(crate) fn forget_texts(store: &Store, session: SessionId) -> Result<()> {
    store.scrub_after_commit();
    store.run(
        "DELETE FROM turn_texts WHERE turn IN (SELECT id FROM turns WHERE session = ?)",
        [session.to_string()],
    )?;
    let sql = "UPDATE commands SET reply = NULL WHERE target IN (SELECT id FROM approvals WHERE session = ?)";
    store.run(sql, [session.to_string()])?;
    store.run("DELETE FROM approvals WHERE session = ?", [session.to_string()])
}

/// Within a transaction. The Session's record is not yet saved.
pub(crate) fn enqueue(store: &Store, session: &mut Session, message: &str, by: &Actor) -> Result<Turn> {
    let (reason, detail, tokens, started_at, interrupted_at, ended_at) = Default::default();
    let mut turn = Turn {
        id: TurnId::random(),
        session_id: session.id,
        project_id: session.project_id,
        state: State::Queued,
        reason,
        detail,
        tokens,
        revision: 0,
        created_at: Time::now(),
        created_by: by.clone(),
        started_at,
        interrupted_at,
        ended_at,
    };
    session.agent.iter_mut().for_each(|agent| agent.latest_turn_id = Some(turn.id));
    store.run("INSERT INTO turn_texts (turn, message) VALUES (?, ?)", [&turn.id.to_string(), message])?;
    save(store, &mut turn, Happening::TurnQueued).map(|()| turn)
}

pub(crate) async fn send(change: &Change<'_>, input: Send) -> Result<One> {
    let (service, store) = (change.service, &change.service.store);
    if let Some(id) = change.earlier() {
        return Ok(One { turn: store.get(id)? });
    }
    check_message(&input.message)?;
    let mut kept = find_executor(change, &input.session)?;
    let Session { id, state, revision, .. } = kept.session;
    change.aim_at(id);
    check_revision(revision, input.expected_revision)?;
    holds::check_session(service, &kept.session)?;
    store.check_room()?;
    if state.has_ended() || state == session::State::Stopping {
        return Err(Error::new(
            Code::WrongState,
            format!("{id} is {}", word(state)),
            "`maia session resume` goes on with its conversation",
        ));
    }
    if pending(store, id)?.len() >= MOST_PENDING {
        let next_step = "wait for one, or cancel one; `maia session turn queue` lists them";
        return Err(Error::new(
            Code::TurnQueueFull,
            format!("{id} has {MOST_PENDING} turns pending"),
            next_step,
        ));
    }
    let turn = change.commit(|store| {
        let turn = enqueue(store, &mut kept.session, &input.message, change.actor)?;
        change.aim_at(turn.id);
        kept.session.revision += 1;
        store.put(&kept).map(|()| turn)
    })?;
    advance(service, id);
    Ok(One { turn: store.get(turn.id)? })
}

/// Of a Session, the running one if that is `preferred`, and else the newest.
fn find(
    call: &Call,
    turn: Option<String>,
    session: Option<String>,
    preferred: Option<State>,
) -> Result<Turn> {
    let store = &call.service.store;
    match (turn, session) {
        (Some(turn), None) => {
            let found =
                store.find(&turn, || Ok(projects::scope(call, None, false)?.narrow(Filter::default())));
            delegation::own(call, found, |it: &Turn| it.session_id)
        }
        (None, Some(session)) => {
            let Session { id, agent, .. } = find_executor(call, &session)?.session;
            let none = || {
                Error::new(
                    Code::NotFound,
                    format!("{id} has had no turn"),
                    "send one with `maia session turn send`",
                )
            };
            let found = pending(store, id)?.into_iter().find(|it| Some(it.state) == preferred);
            found.map_or_else(|| store.get(agent.and_then(|it| it.latest_turn_id).ok_or_else(none)?), Ok)
        }
        _ => Err(Error::invalid("it takes a turn or a Session", "give one of the two")),
    }
}

fn shown(store: &Store, turn: Turn, has_message: bool) -> Result<Shown> {
    let (message, reply) =
        if has_message || turn.state.has_ended() { texts(store, turn.id)? } else { (None, None) };
    let approvals =
        if turn.state.has_ended() { Vec::new() } else { approvals::waiting(store, turn.session_id)? };
    Ok(Shown { turn, message: message.filter(|_| has_message), reply, approvals })
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<Shown> {
    shown(&call.service.store, find(call, input.turn, input.session, None)?, input.include_content)
}

pub(crate) async fn wait(call: &Call<'_>, input: Wait) -> Result<Shown> {
    let (store, id) = (&call.service.store, find(call, input.turn, input.session, None)?.id);
    let look = || {
        let shown = shown(store, store.get(id)?, false)?;
        let is_asking = input
            .or_approval_but
            .as_ref()
            .is_some_and(|known| shown.approvals.iter().any(|it| !known.contains(it)));
        Ok((shown.turn.state.has_ended() || is_asking).then_some(shown))
    };
    let found = call.wait_for(input.timeout.map(|timeout| Instant::now() + timeout.0), look).await?;
    let next_step = "wait longer; `maia session approval list` shows whether it waits for a person";
    found.ok_or_else(|| Error::new(Code::TimedOut, format!("{id} has not yet ended"), next_step).about(id))
}

pub(crate) async fn queue(call: &Call<'_>, input: Queue) -> Result<Pending> {
    let (store, sql) = (&call.service.store, "SELECT substr(message, 1, 80) FROM turn_texts WHERE turn = ?");
    let describe =
        |turn: Turn| Ok(Queued { beginning: store.one::<(String,)>(sql, [turn.id.to_string()])?.0, turn });
    let turns = pending(store, find_executor(call, &input.session)?.session.id)?;
    Ok(Pending { items: turns.into_iter().map(describe).collect::<Result<_>>()? })
}

pub(crate) async fn cancel(change: &Change<'_>, input: Cancel) -> Result<One> {
    if let Some(id) = change.earlier() {
        return Ok(One { turn: change.service.store.get(id)? });
    }
    let mut turn = find(change, input.turn, input.session, None)?;
    change.aim_at(turn.id);
    check_revision(turn.revision, input.expected_revision)?;
    if turn.state != State::Queued {
        let message = format!("{} is {}, and no longer queued", turn.id, word(turn.state));
        return Err(Error::new(
            Code::TurnNotQueued,
            message,
            "`maia session turn interrupt` ends one that is running",
        ));
    }
    (turn.state, turn.ended_at) = (State::Cancelled, Some(Time::now()));
    change.commit(|store| save(store, &mut turn, Happening::TurnEnded)).map(|()| One { turn })
}

/// Returns when the turn has ended, or if its Session is paused, a while later.
pub(crate) async fn interrupt(change: &Change<'_>, input: Interrupt) -> Result<One> {
    let (service, store) = (change.service, &change.service.store);
    if change.earlier().is_none() {
        let mut turn = find(change, input.turn, input.session, Some(State::Running))?;
        change.aim_at(turn.id);
        check_revision(turn.revision, input.expected_revision)?;
        if turn.state != State::Running {
            let message = format!("{} is {}, and not running", turn.id, word(turn.state));
            return Err(Error::new(
                Code::WrongState,
                message,
                "`maia session turn cancel` takes one out of the queue",
            ));
        }
        (turn.interrupted_at, turn.revision) = (turn.interrupted_at.or(Some(Time::now())), turn.revision + 1);
        change.commit(|store| store.put(&turn))?;
        advance(service, turn.session_id);
    }
    let look = || Ok(store.get::<Turn>(change.target())?.state.has_ended().then_some(()));
    service.wait_for(Some(Instant::now() + INTERRUPT_PATIENCE), look).await?;
    Ok(One { turn: store.get(change.target())? })
}
