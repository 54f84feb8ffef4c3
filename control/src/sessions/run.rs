//! One run of a background Session: prepared, admitted, recorded, and only then launched.

use std::rc::Rc;

use maia_api::event::Happening;
use maia_api::resources::{Gate, GateName};
use maia_api::session::{End, Reason, State};
use maia_api::{Caller, Code, Error, SessionId};
use maia_plan::{Bytes, Wishes};
use maia_policy_compiler::{Flags, sha256};
use maia_supervisor_protocol::visit::Visit;
use maia_supervisor_protocol::{Foreseen, Holder, Launch, Outcome, Place, Request, Resolved, Work};
use serde::{Deserialize, Serialize};

use super::keeper::{Keeper, ended_now, settle};
use super::logs::ensure_output;
use super::neighbours::writer_of;
use super::queue;
use super::record::{Kept, Origin, keep_policy};
use super::tracking::begin_tracking;
use crate::governor::{Headroom, reservation_for};
use crate::service::Service;
use crate::store::{Store, json};
use crate::{Result, holds, terminals};

/// What it takes to run a Session again. The caller's variables are not kept: they may be secrets.
#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) arguments: Vec<Bytes>,
    pub(super) flags: Flags,
    /// The variables that the flags passed, and that were set.
    pub(super) passed: Vec<Bytes>,
}

impl Recipe {
    /// `None` for a foreground or an archived Session.
    pub(super) fn of(store: &Store, id: SessionId) -> Result<Option<Self>> {
        let row = store.row::<(String,)>("SELECT recipe FROM recipes WHERE session = ?", [id.to_string()])?;
        row.map(|(recipe,)| store.parse(&recipe)).transpose()
    }

    pub(super) fn save(&self, store: &Store, id: SessionId) -> Result<()> {
        store.run("INSERT OR REPLACE INTO recipes VALUES (?, ?)", [id.to_string(), json(self)])
    }
}

/// What a start does when there is no room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    Refuse,
    Queue,
    /// It has its place in the queue already, and no other is ahead.
    AtHead,
}

pub(super) struct Run {
    /// With only the variables that the launch depends on.
    pub(super) caller: Caller,
    pub(super) recipe: Recipe,
    pub(super) origin: Origin,
    pub(super) resolved: Resolved,
    pub(super) wishes: Wishes,
    writes_workspace: bool,
    /// Names the command, for the memory that it needed before.
    command: String,
    reserved_bytes: u64,
    headroom: Headroom,
}

impl Run {
    pub(super) async fn prepare(
        service: &Service,
        mut caller: Caller,
        recipe: Recipe,
        origin: Origin,
    ) -> Result<Self> {
        holds::check(service, &[&caller.folder])?;
        service.store.check_room()?;
        let request = Request::Resolve(caller.clone(), recipe.flags.clone());
        let Foreseen { resolved, limits, wishes, writes_workspace, consulted } =
            service.supervisor.ask(request).await?;
        let headroom = Headroom::measure(service, &resolved.place.workspace).await?;
        holds::check(service, &[&caller.folder, &resolved.place.project])?;
        let variables = caller.environment.into_iter().enumerate();
        caller.environment =
            variables.filter(|(index, _)| consulted.contains(index)).map(|(_, it)| it).collect();
        let command = sha256(json(&(&resolved.place.project, &recipe.arguments)));
        let reserved_bytes = reservation_for(service, &headroom, &command, &limits)?;
        Ok(Self {
            caller,
            recipe,
            origin,
            resolved,
            wishes,
            writes_workspace,
            command,
            reserved_bytes,
            headroom,
        })
    }

    /// The gate at which it is to wait, if any. Nothing may be awaited between this and the commit.
    pub(super) fn admit(&self, service: &'static Service, patience: Patience) -> Result<Option<Gate>> {
        let closed = self.headroom.closed_gate(service, self.reserved_bytes)?;
        let ahead = if patience == Patience::AtHead { 0 } else { queue::ahead(service)? };
        let behind = Some(Gate::new(GateName::Queue, Some(ahead as f64), 0.0)).filter(|gate| !gate.open);
        match patience {
            Patience::Refuse => {
                closed.or(behind).map_or(Ok(None), |gate| Err(Headroom::refusal(service, gate)))
            }
            Patience::Queue | Patience::AtHead => Ok(behind.or(closed)),
        }
    }

    /// Within the commit. `code` is what to tell first.
    pub(super) fn record(
        &self,
        service: &Service,
        kept: &mut Kept,
        code: Happening,
        gate: Option<Gate>,
    ) -> Result<()> {
        let store = &service.store;
        (kept.sandbox, kept.boot) = (None, service.node.boot.clone());
        (kept.command, kept.reserved_bytes) = (Some(self.command.clone()), self.reserved_bytes);
        (kept.memory_kills, kept.session.out_of_memory) = (0, None);
        kept.session.profile_digest = Some(keep_policy(store, &self.resolved.policy)?);
        let Place { workspace, git, .. } = &self.resolved.place;
        kept.session.shares_checkout_with =
            writer_of(service, workspace).filter(|_| self.writes_workspace && git.is_some());
        (kept.session.state, kept.session.waiting_for) = (State::Starting, None);
        let Some(gate) = gate else { return kept.save(store, code) };
        kept.note(store, code)?;
        queue::join(store, kept, self, gate)
    }

    /// Straight after the commit, so that a stop finds a keeper to tell.
    pub(super) fn launch(self, service: &'static Service, kept: &Kept) {
        if kept.session.state == State::Queued {
            return service.live.room.notify_one();
        }
        let (session, run) = (kept.session.id, kept.session.run);
        let Self { caller, recipe, origin, resolved, wishes, .. } = self;
        let failed = |error: Error| {
            let reason =
                if error.code == Code::NodeUnavailable { Reason::Interrupted } else { Reason::LaunchFailed };
            Some(ended_now(End::failure(reason, error)))
        };
        let (visit, far_end) = match Visit::pair().map_err(Error::during("make a socket")) {
            Ok(pair) => pair,
            Err(error) => {
                return drop(tokio::task::spawn_local(settle(service, session, None, failed(error))));
            }
        };
        let keeper = Keeper::new(visit);
        keeper.enlist(service, kept);
        let (tracking, terminal) = (
            kept.tracking.clone(),
            kept.session.terminal.map(|size| terminals::opening(size, &recipe.arguments)),
        );
        tokio::task::spawn_local(async move {
            let launched = async {
                let is_recorded =
                    begin_tracking(service, session, tracking, (&caller, &resolved.place), wishes).await?;
                let (work, arguments) = (
                    Work::Session { flags: recipe.flags.into(), is_recorded, busy: Vec::new() },
                    recipe.arguments,
                );
                let holder = Holder::Keeper { run, recorded: resolved, terminal };
                let request = Request::Launch(
                    Launch { session, note: json(&origin), caller, work, arguments, holder }.into(),
                );
                let passed = vec![far_end.into(), ensure_output(service, session)?];
                let turn = service.supervisor.turn().await;
                let Outcome::Launched(launched) = turn.ask(request, passed).await? else {
                    drop(turn.descriptors());
                    return Err(Error::new(
                        Code::Failed,
                        "the policy changed while the Session was starting",
                        "start it again",
                    ));
                };
                keeper.introduce(launched.sandbox, &launched.hello);
                terminal.inspect(|_| terminals::enrol(service, launched.sandbox, (session, run)));
                Ok(())
            };
            match launched.await {
                Ok(()) => Rc::clone(&keeper).watch(service, session).await,
                Err(error) => keeper.settle(service, session, failed(error)).await,
            }
        });
    }
}
