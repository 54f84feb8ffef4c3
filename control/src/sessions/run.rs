//! One run of a background Session: prepared, admitted, recorded, and only then launched.

use std::rc::Rc;

use maia_api::event::Happening;
use maia_api::resources::{Gate, GateName};
use maia_api::session::{End, Reason, State};
use maia_api::{Caller, Code, Error, SessionId};
use maia_plan::{Bytes, LiveLimits, Wishes};
use maia_policy_compiler::{Flags, sha256};
use maia_supervisor_protocol::visit::Visit;
use maia_supervisor_protocol::{Foreseen, Holder, Launch, Outcome, Place, Request, Resolved, Work};
use serde::{Deserialize, Serialize};

use super::ending::{ended_now, settle};
use super::keeper::Keeper;
use super::logs::Log;
use super::neighbours::writer_of;
use super::queue;
use super::record::{Kept, Origin, keep_policy};
use super::tracking::begin_tracking;
use crate::agents::{Outfit, Wanted};
use crate::governor::{Headroom, reservation_for};
use crate::service::Service;
use crate::store::{Store, json};
use crate::{Result, accounts, delegation, holds, terminals};

/// What it takes to run a Session again. The caller's variables are not kept: they may be secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(super) arguments: Vec<Bytes>,
    pub(crate) executor: Option<Wanted>,
    pub(crate) flags: Flags,
    /// The variables that the flags passed, and that were set.
    pub(super) passed: Vec<Bytes>,
    pub(super) input: Option<Bytes>,
}

impl Recipe {
    /// `None` for a foreground or an archived Session.
    pub(crate) fn of(store: &Store, id: SessionId) -> Result<Option<Self>> {
        let row = store.row::<(String,)>("SELECT recipe FROM recipes WHERE session = ?", [id.to_string()])?;
        row.map(|(recipe,)| store.parse(&recipe)).transpose()
    }

    /// As the user gave it.
    pub(super) fn command(&self) -> Vec<Bytes> {
        self.executor.iter().filter_map(Wanted::program).chain(self.arguments.iter().cloned()).collect()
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

pub(crate) struct Run {
    /// With only the variables that the launch depends on.
    pub(super) caller: Caller,
    pub(crate) recipe: Recipe,
    pub(super) origin: Origin,
    pub(crate) resolved: Resolved,
    pub(crate) limits: LiveLimits,
    pub(crate) outfit: Outfit,
    pub(crate) wishes: Wishes,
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
        mut recipe: Recipe,
        mut origin: Origin,
    ) -> Result<Self> {
        holds::check(service, &[&caller.folder])?;
        service.store.check_room()?;
        let (foreseen, outfit) = Outfit::foresee(
            service,
            &caller,
            (&recipe.arguments, &mut recipe.flags),
            recipe.executor.as_ref(),
        )
        .await?;
        let Foreseen { resolved, limits, wishes, writes_workspace, account, consulted, .. } = foreseen;
        (origin.connection, origin.role) =
            (account.map(|it| accounts::id_of(&it.id)).transpose()?, recipe.flags.role);
        let headroom = Headroom::measure(service, &resolved.place.workspace).await?;
        holds::check(service, &[&caller.folder, &resolved.place.project])?;
        holds::check_connection(service, origin.connection)?;
        caller.keep_only(&consulted);
        let command = sha256(json(&(&resolved.place.project, recipe.command())));
        let reserved_bytes = reservation_for(service, &headroom, &command, &limits)?;
        Ok(Self {
            caller,
            recipe,
            origin,
            resolved,
            limits,
            outfit,
            wishes,
            writes_workspace,
            command,
            reserved_bytes,
            headroom,
        })
    }

    /// The gate at which it is to wait, if any. Nothing may be awaited between this and the commit.
    pub(super) fn admit(&self, service: &'static Service, patience: Patience) -> Result<Option<Gate>> {
        // One that is queued has passed already, and counts among the children.
        self.origin
            .parent
            .filter(|_| patience != Patience::AtHead)
            .map(|it| delegation::check_guard(&service.store, it))
            .transpose()?;
        let full = self
            .origin
            .connection
            .map(|it| accounts::gate(service, it))
            .transpose()?
            .filter(|gate| !gate.open);
        let closed = full.or(self.headroom.closed_gate(service, self.reserved_bytes)?);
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
        (kept.session.agent, kept.session.connection_id) =
            (self.outfit.agent(kept.session.agent.take()), self.origin.connection);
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
        let Self { caller, recipe, origin, resolved, wishes, outfit, .. } = self;
        let (arguments, executor) = outfit.put_on(service, &kept.session);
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
                let mut passed = vec![far_end.into(), Log::Output.ensure(service, session)?];
                passed
                    .extend(executor.as_ref().map(|_| Log::Transcript.ensure(service, session)).transpose()?);
                let (note, seat) =
                    (origin.note(&caller, &recipe.flags), origin.connection.map(|it| it.to_string()));
                let work = Work::Session { flags: recipe.flags.into(), is_recorded, seat, busy: Vec::new() };
                let holder =
                    Holder::Keeper { run, recorded: resolved, terminal, executor, input: recipe.input };
                let request =
                    Request::Launch(Launch { session, note, caller, work, arguments, holder }.into());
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
