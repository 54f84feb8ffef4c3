//! Routines and fires as they are stored.

use maia_api::event::Happening;
use maia_api::routine::{Fire, Outcome, Reason, Routine, Trigger};
use maia_api::session::{self, Session, StopOrder};
use maia_api::{
    Actor, Caller, CommandId, Confirmation, FireId, Operation, RoutineId, SessionId, Span, Time, word,
};
use maia_plan::Bytes;
use maia_supervisor_protocol::Place;
use serde::{Deserialize, Serialize};

use crate::change::{self, Change};
use crate::delegation::Principal;
use crate::service::{Call, Service};
use crate::sessions::{self, Kept};
use crate::store::{Filter, Record, Store, json};
use crate::{Result, agents};

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(super) routine: Routine,
    /// The latest slot that has been claimed.
    pub(super) last_slot: Option<Time>,
}

impl Record for Stored {
    const TABLE: &str = "routines";
    const KIND: &str = RoutineId::KIND;
    const LIST: &str = "routine list --all";

    fn describe(&self) -> (String, String) {
        let Routine { id, state, folder, .. } = &self.routine;
        (id.to_string(), format!("{}, in {}", word(state), folder.display()))
    }
}

/// What a person has confirmed.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) session: session::Create,
    /// With only the variables that a fire depends on.
    pub(super) caller: Caller,
    pub(super) place: Place,
}

impl Terms {
    /// `None` once the Routine is disabled.
    pub(super) fn of(store: &Store, id: RoutineId) -> Result<Option<Self>> {
        let row =
            store.row::<(String,)>("SELECT terms FROM routine_terms WHERE routine = ?", [id.to_string()])?;
        row.map(|(terms,)| store.parse(&terms)).transpose()
    }

    pub(super) fn save(&self, store: &Store, id: RoutineId) -> Result<()> {
        store.run("INSERT INTO routine_terms VALUES (?, ?)", [id.to_string(), json(self)])
    }

    pub(super) fn forget(store: &Store, id: RoutineId) -> Result<()> {
        store.scrub_after_commit();
        store.run("DELETE FROM routine_terms WHERE routine = ?", [id.to_string()])
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Firing {
    pub(super) fire: Fire,
    /// The one Session that it can ever have.
    pub(super) session: SessionId,
    /// What its gate printed, until the fire has ended.
    pub(super) data: Option<Bytes>,
    /// Of the `routine run` that began it.
    pub(super) command_id: Option<CommandId>,
    /// Nothing is left to do for it.
    pub(super) is_settled: bool,
}

impl Record for Firing {
    const TABLE: &str = "fires";
    const KIND: &str = FireId::KIND;
    const LIST: &str = "routine show";

    fn describe(&self) -> (String, String) {
        (self.fire.id.to_string(), word(self.fire.outcome))
    }
}

pub(super) fn fires_of(routine: RoutineId) -> Filter {
    Filter::default().and("routine = ?", [&routine])
}

/// Of one Routine, or of all.
pub(super) fn unsettled(store: &Store, routine: Option<RoutineId>) -> Result<Vec<Firing>> {
    store.all(Filter::from("fires INDEXED BY unsettled_fires").current(true).and_some("routine = ?", routine))
}

impl Firing {
    /// Within a transaction.
    pub(super) fn begin(
        store: &Store,
        routine: &Routine,
        trigger: Trigger,
        slot: Time,
        missed: u32,
    ) -> Result<Self> {
        let (reason, detail, waiting_for, session_id, ended_at, duration_ms) = Default::default();
        let (usage, tokens, branch, pushed_commit, on_failure_error) = Default::default();
        let fire = Fire {
            id: FireId::random(),
            routine_id: routine.id,
            trigger,
            scheduled_at: slot,
            missed_slots: missed,
            outcome: Outcome::Launching,
            began_at: Time::now(),
            reason,
            detail,
            waiting_for,
            session_id,
            ended_at,
            duration_ms,
            usage,
            tokens,
            branch,
            pushed_commit,
            on_failure_error,
        };
        let firing =
            Self { fire, session: SessionId::random(), data: None, command_id: None, is_settled: false };
        store.put(&firing)?;
        store.tell(Happening::FireBegan, routine.id, Some(routine.project_id)).map(|()| firing)
    }

    pub(super) fn kept(&self, store: &Store) -> Result<Option<Kept>> {
        store.newest(Filter::default().and("id = ?", [&self.session]))
    }

    /// With what its Session has come to, while it has not ended.
    pub(super) fn present(&self, store: &Store) -> Result<Fire> {
        let fire = self.fire.clone();
        let kept = if fire.ended_at.is_none() { self.kept(store)? } else { None };
        let Some(Kept { session, .. }) = kept else { return Ok(fire) };
        let Session { id, state, waiting_for, started_at, ended_at, end, agent, work, .. } = session;
        Ok(Fire {
            outcome: if state == session::State::Queued { Outcome::Queued } else { Outcome::Running },
            session_id: Some(id),
            waiting_for,
            duration_ms: started_at.zip(ended_at).map(|(start, end)| end.0.saturating_sub(start.0)),
            usage: started_at.and(end).map(|end| end.usage),
            tokens: agent.and_then(|it| it.tokens),
            branch: work.filter(|it| it.kind == maia_api::work::Kind::Worktree).and_then(|it| it.branch),
            ..fire
        })
    }

    /// By its Session, since the fire's own record may be behind after a restart.
    pub(super) fn is_at_work(&self, store: &Store) -> Result<bool> {
        Ok(self.fire.ended_at.is_none()
            && match self.kept(store)? {
                None => true,
                Some(kept) => {
                    kept.has_ended_for(session::Reason::Interrupted) || !is_finished(store, &kept.session)?
                }
            })
    }

    /// Within a transaction. With no reason it has succeeded.
    pub(super) fn end(
        &mut self,
        store: &Store,
        routine: &Routine,
        why: Option<(Reason, String)>,
    ) -> Result<()> {
        let (reason, detail) = why.unzip();
        let outcome = reason.map_or(Outcome::Succeeded, Reason::outcome);
        self.fire = Fire { outcome, reason, detail, ended_at: Some(Time::now()), ..self.present(store)? };
        self.data = None;
        let code = match outcome {
            Outcome::Skipped => Happening::FireSkipped,
            Outcome::Failed => Happening::FireFailed,
            _ => Happening::FireSucceeded,
        };
        store.put(self).and_then(|()| store.tell(code, routine.id, Some(routine.project_id)))
    }
}

/// It has ended, or is an executor with no turn left.
pub(super) fn is_finished(store: &Store, session: &Session) -> Result<bool> {
    Ok(session.state.has_ended()
        || (session.agent.is_some() && agents::pending_turns(store, session.id)?.is_empty()))
}

/// Within a transaction. Ends the Routine's fire that is still queued, if it has one.
pub(super) fn give_up_queued(
    store: &Store,
    routine: &Routine,
    reason: Reason,
    by: &Actor,
    method: &str,
) -> Result<()> {
    for mut firing in unsettled(store, Some(routine.id))?.into_iter().filter(|it| it.fire.ended_at.is_none())
    {
        let Some(Kept { session, .. }) = firing.kept(store)? else { continue };
        let Some(gate) = session.waiting_for else { continue };
        firing.end(store, routine, Some((reason, format!("it was still queued. {gate}"))))?;
        let (by, method, grace) = (by.clone(), method.into(), Span(Default::default()));
        sessions::mark_stopping(
            store,
            &[session],
            &StopOrder { by, method, hold_id: None, at: Time::now(), grace },
        )?;
    }
    Ok(())
}

pub(super) fn actor_of(routine: &Routine) -> Actor {
    Actor { pid: None, agent: Some(routine.id.to_string()), ..routine.created_by.clone() }
}

/// Makes a change as a person's command would, with a receipt that names the Routine. It is confirmed already.
pub(super) async fn act<O: Operation, T>(
    service: &'static Service,
    routine: &Routine,
    caller: Option<&Caller>,
    input: O,
    handler: impl AsyncFnOnce(&Change, O) -> Result<T>,
) -> Result<T> {
    let (actor, principal, caller) = (&actor_of(routine), Principal::Operator, caller.cloned());
    let call = Call { service, connection: None, method: O::METHOD, actor, principal, caller };
    let terms = change::Terms { command_id: None, dry_run: false, confirmation: Some(Confirmation::Yes) };
    let change = Change::new(call, &input, terms)?;
    handler(&change, input).await.inspect_err(|error| change.note_failure(error))
}
