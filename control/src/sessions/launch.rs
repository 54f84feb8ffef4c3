//! Starts background Sessions. Each is recorded before it starts.

use std::rc::Rc;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::session::{Create, End, Mode, One, Reason, Resume, Start, State};
use maia_api::{Caller, Code, Error, SessionId};
use maia_plan::Bytes;
use maia_policy_compiler::Flags;
use maia_supervisor_protocol::visit::Visit;
use maia_supervisor_protocol::{Holder, Launch, Launched, Request, Resolved};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::edit::target;
use super::keeper::{Keeper, ended_now, settle};
use super::logs::{ensure_output, open_output};
use super::record::{Kept, Origin, keep_policy};
use crate::change::{Change, check_revision};
use crate::service::Service;
use crate::store::{Durability, Store, json};
use crate::{Result, holds, text};

/// For a launch to be answered, before its caller is told that the outcome is unknown.
const PATIENCE: Duration = Duration::from_secs(120);

/// What it takes to run a Session again. The caller's variables are not kept: they may be secrets.
#[derive(Serialize, Deserialize)]
struct Recipe {
    arguments: Vec<Bytes>,
    flags: Flags,
    /// The variables that the flags passed, and that were set.
    passed: Vec<Bytes>,
}

/// A run that may be recorded and launched.
struct Run {
    caller: Caller,
    recipe: Recipe,
    origin: Origin,
    resolved: Resolved,
}

impl Run {
    async fn prepare(change: &Change<'_>, caller: Caller, recipe: Recipe) -> Result<Self> {
        let service = change.service;
        let origin = Origin::new(change, Mode::Background, &caller.folder, &recipe.arguments)?;
        holds::check(service, &[&caller.folder])?;
        service.store.check_room()?;
        let resolved: Resolved =
            service.supervisor.ask(Request::Resolve(caller.clone(), recipe.flags.clone())).await?;
        holds::check(service, &[&caller.folder, &resolved.place.project])?;
        Ok(Self { caller, recipe, origin, resolved })
    }

    /// Straight after the commit, so that a stop finds a keeper to tell.
    fn launch(self, service: &'static Service, kept: &Kept) {
        let (session, run) = (kept.session.id, kept.session.run);
        let Self { caller, recipe, origin, resolved } = self;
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
        keeper.enlist(service, session);
        let (Recipe { arguments, flags, .. }, holder) = (recipe, Holder::Keeper { run, recorded: resolved });
        let request =
            Request::Launch(Launch { session, note: json(&origin), caller, flags, arguments, holder }.into());
        tokio::task::spawn_local(async move {
            let launched = async {
                let passed = vec![far_end.into(), ensure_output(service, session)?];
                let launched: Box<Launched> = service.supervisor.turn().await.ask(request, passed).await?;
                keeper.sandbox.get_or_init(|| (launched.sandbox, launched.hello.enforcement));
                Ok(())
            };
            match launched.await {
                Ok(()) => Rc::clone(&keeper).watch(service, session).await,
                Err(error) => keeper.settle(service, session, failed(error)).await,
            }
        });
    }
}

pub(crate) async fn create(change: &Change<'_>, input: Create) -> Result<One> {
    let service = change.service;
    if let Some(id) = change.earlier() {
        return take_up(change, service.store.get(id)?).await;
    }
    let Create { arguments, policy: flags, title, labels } = input;
    let title = title.filter(|title| !title.is_empty());
    title.iter().try_for_each(|title| text::check_name("the title", title))?;
    text::check_labels(&labels)?;
    let caller = change.caller()?;
    let passed = flags.env.iter().filter(|name| caller.variable(name).is_some()).cloned().collect();
    let run = Run::prepare(change, caller, Recipe { arguments, flags, passed }).await?;

    let (id, Resolved { place, policy }) = (SessionId::random(), &run.resolved);
    let kept = change.commit(|store| {
        let mut kept = run.origin.clone().into_record(service, id, place, Some(policy))?;
        (kept.session.title, kept.session.labels) = (title, labels);
        kept.save(store, Happening::SessionCreated)?;
        store.run("INSERT INTO recipes VALUES (?, ?)", [id.to_string(), json(&run.recipe)])?;
        change.aim_at(id);
        Ok(kept)
    })?;
    run.launch(service, &kept);
    until_started(service, id).await
}

pub(crate) async fn resume(
    change: &Change<'_>,
    Resume { session, expected_revision }: Resume,
) -> Result<One> {
    start(change, Start { session, expected_revision }).await
}

pub(crate) async fn start(change: &Change<'_>, input: Start) -> Result<One> {
    let kept = target(change, &input.session, input.expected_revision)?;
    if change.earlier().is_some() {
        return take_up(change, kept).await;
    }
    let (service, id) = (change.service, kept.session.id);
    let run = if kept.session.state.has_ended() { Some(prepare_again(change, &kept).await?) } else { None };
    // It may have changed during the wait.
    let mut kept: Kept = service.store.get(id)?;
    check_revision(kept.session.revision, input.expected_revision)?;
    refuse_to_rerun(&kept)?;
    match run.filter(|_| kept.session.state.has_ended()) {
        Some(run) => {
            change.commit(|store| begin_again(service, store, &mut kept, &run))?;
            run.launch(service, &kept);
        }
        None => change.commit(|_| Ok(()))?,
    }
    until_started(service, id).await
}

/// Finishes what a Node that died had begun. A command that is proven never to have started is launched now.
async fn take_up(change: &Change<'_>, kept: Kept) -> Result<One> {
    let (service, id) = (change.service, kept.session.id);
    if kept.has_ended_for(Reason::Interrupted) {
        let run = prepare_again(change, &kept).await?;
        let mut kept: Kept = service.store.get(id)?;
        refuse_to_rerun(&kept)?;
        if kept.has_ended_for(Reason::Interrupted) {
            service.write(Durability::Synced, |store| begin_again(service, store, &mut kept, &run))?;
            run.launch(service, &kept);
        }
    }
    until_started(service, id).await
}

fn refuse_to_rerun(Kept { session, .. }: &Kept) -> Result<()> {
    let (why, next_step) = match session.state {
        _ if session.archived_at.is_some() => ("is archived", "create a new Session"),
        State::Stopping => ("is stopping", "wait for it with `maia session wait`"),
        state if state.has_ended() && session.mode == Mode::Foreground => {
            ("was run by `maia exec`", "run that again")
        }
        _ => return Ok(()),
    };
    Err(Error::new(Code::WrongState, format!("{} {why}", session.id), next_step))
}

/// In the Session's own folder, with the variables of whoever asks now.
async fn prepare_again(change: &Change<'_>, kept: &Kept) -> Result<Run> {
    refuse_to_rerun(kept)?;
    let (store, session) = (&change.service.store, &kept.session);
    let (recipe,): (String,) =
        store.one("SELECT recipe FROM recipes WHERE session = ?", [session.id.to_string()])?;
    let recipe: Recipe = store.parse(&recipe)?;
    let caller = Caller { folder: session.folder.clone(), identity: None, ..change.caller()? };
    if let Some(name) = recipe.passed.iter().find(|name| caller.variable(name).is_none()) {
        let message = format!("the Session was given the variable {}, which is not set now", name.display());
        return Err(Error::invalid(message, "set it; Maia does not store the values that it passes"));
    }
    let run = Run::prepare(change, caller, recipe).await?;
    if run.resolved.place.workspace != session.workspace {
        let message =
            format!("its folder now lies in another workspace, {}", run.resolved.place.workspace.display());
        return Err(Error::new(Code::WorkspaceRefused, message, "create a new Session"));
    }
    Ok(run)
}

fn begin_again(service: &Service, store: &Store, kept: &mut Kept, run: &Run) -> Result<()> {
    if let Some(lost @ 1..) = kept.session.end.as_ref().map(|end| end.lost_output_bytes) {
        let written =
            open_output(service, kept.session.id).and_then(|output| output.map_or(Ok(0), |it| it.written()));
        kept.losses.push((written.map_err(Error::during("read the output"))?, lost));
    }
    kept.session.run += u32::from(!kept.has_ended_for(Reason::Interrupted));
    (kept.sandbox, kept.boot) = (None, service.node.boot.clone());
    let session = &mut kept.session;
    (session.state, session.profile_digest) =
        (State::Starting, Some(keep_policy(store, &run.resolved.policy)?));
    (session.started_at, session.enforcement, session.stop, session.ended_at, session.end) =
        Default::default();
    kept.save(store, Happening::SessionResumed)
}

async fn until_started(service: &Service, id: SessionId) -> Result<One> {
    let look = || Ok(Some(service.store.get::<Kept>(id)?.session).filter(|it| it.state != State::Starting));
    let Some(session) = service.wait_for(Some(Instant::now() + PATIENCE), look).await? else {
        let message = format!("{id} is recorded, and is still starting");
        return Err(Error::new(
            Code::OutcomeUnknown,
            message,
            "watch it with `maia session wait --until running`",
        )
        .about(id));
    };
    match session.end.as_ref().and_then(|end| end.error.as_ref()).filter(|_| session.started_at.is_none()) {
        Some(error) => Err(error.clone().about(id)),
        None => Ok(One { session }),
    }
}
