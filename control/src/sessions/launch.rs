//! `session create`, `start` and `resume`.

use std::time::Duration;

use maia_api::event::Happening;
use maia_api::resources::Gate;
use maia_api::session::{Create, Mode, One, Reason, Resume, Start, State};
use maia_api::terminal::Size;
use maia_api::{Caller, Code, Error, SessionId};
use maia_plan::Bytes;
use tokio::time::Instant;

use super::edit::target;
use super::logs::Log;
use super::record::{Kept, Origin};
use super::review::reviewed;
use super::run::{Patience, Recipe, Run};
use super::tracking::Tracking;
use crate::change::{Change, check_revision};
use crate::service::Service;
use crate::store::Durability;
use crate::{Result, agents, delegation, terminals, text};

/// For a launch to be answered, before its caller is told that the outcome is unknown.
const PATIENCE: Duration = Duration::from_secs(120);

fn patience(may_queue: bool) -> Patience {
    if may_queue { Patience::Queue } else { Patience::Refuse }
}

async fn prepare(
    change: &Change<'_>,
    mut caller: Caller,
    recipe: Recipe,
    terminal: Option<Size>,
) -> Result<Run> {
    let mut origin = Origin::new(change, Mode::Background, &caller.folder, &recipe.command())?;
    origin.terminal = terminal.inspect(|_| terminals::describe_terminal(&mut caller));
    Run::prepare(change.service, caller, recipe, origin).await
}

/// What the Node's own callers can add to `session create`.
#[derive(Default)]
pub(crate) struct Making {
    pub(crate) id: Option<SessionId>,
    /// With a size, it is a terminal.
    pub(crate) terminal: Option<Size>,
    /// For a command to read.
    pub(crate) input: Option<Bytes>,
}

pub(crate) async fn create(change: &Change<'_>, input: Create) -> Result<One> {
    create_as(change, input, Making::default()).await
}

pub(crate) async fn create_as(change: &Change<'_>, input: Create, making: Making) -> Result<One> {
    let (executor, Making { id, terminal, input: fed }) = (agents::check_wanted(&input, change)?, making);
    let (service, Create { arguments, policy, title, labels, queue, message, .. }) = (change.service, input);
    if let Some(id) = change.earlier() {
        return take_up(change, service.store.get(id)?, queue).await;
    }
    let title = title.filter(|title| !title.is_empty());
    title.iter().try_for_each(|title| text::check_name("the title", title))?;
    text::check_labels(&labels)?;
    let (caller, flags) = (change.caller()?, delegation::inherit(change, policy)?);
    let passed = flags.env.iter().filter(|name| caller.variable(name).is_some()).cloned().collect();
    let (id, run) = (
        id.unwrap_or_else(SessionId::random),
        prepare(change, caller, Recipe { arguments, executor, flags, passed, input: fed }, terminal).await?,
    );
    delegation::check_bounds(change, &run).await?;
    let (run, tracking) = match run.wishes.base.clone() {
        None => (Ok(run), None),
        Some(base) => {
            // A refusal should not wait for a checkout.
            run.admit(service, patience(queue))?;
            let (mut caller, Run { mut recipe, resolved, .. }) = (change.caller()?, run);
            let (moved, named) = ((&mut caller, &mut recipe.flags), (id, title.as_deref()));
            let tracking = Tracking::worktree(service, moved, &resolved, named, &base).await?;
            (prepare(change, caller, recipe, terminal).await, Some(tracking))
        }
    };
    let recorded = run.and_then(|run| {
        let gate = run.admit(service, patience(queue))?;
        let kept = change.commit(|store| {
            let mut kept = run.origin.clone().into_record(service, id, &run.resolved.place, None)?;
            (kept.session.title, kept.session.labels) = (title, labels);
            tracking.iter().for_each(|tracking| kept.track(tracking.clone()));
            run.record(service, &mut kept, Happening::SessionCreated, gate)?;
            if let Some(message) = message {
                agents::enqueue(store, &mut kept.session, &message, change.actor)?;
                store.put(&kept)?;
            }
            change.aim_at(id);
            run.recipe.save(store, id).map(|()| kept)
        })?;
        run.launch(service, &kept);
        Ok(())
    });
    if let (Err(_), Some(tracking)) = (&recorded, tracking) {
        tracking.abandon(service, id).await;
    }
    recorded?;
    until_started(service, id).await
}

pub(crate) async fn resume(
    change: &Change<'_>,
    Resume { session, queue, expected_revision }: Resume,
) -> Result<One> {
    start(change, Start { session, queue, expected_revision }).await
}

pub(crate) async fn start(change: &Change<'_>, input: Start) -> Result<One> {
    let kept = target(change, &input.session, input.expected_revision)?;
    if change.earlier().is_some() {
        return take_up(change, kept, input.queue).await;
    }
    let (service, id) = (change.service, kept.session.id);
    let run = if kept.session.state.has_ended() { Some(prepare_again(change, &kept).await?) } else { None };
    // It may have changed during the wait.
    let mut kept = reviewed(service, id, None).await?;
    check_revision(kept.session.revision, input.expected_revision)?;
    refuse_to_rerun(&kept)?;
    match run.filter(|_| kept.session.state.has_ended()) {
        Some(run) => {
            let gate = run.admit(service, patience(input.queue))?;
            change.commit(|_| begin_again(service, &mut kept, &run, gate))?;
            run.launch(service, &kept);
        }
        None => change.commit(|_| Ok(()))?,
    }
    until_started(service, id).await
}

/// Finishes what a Node that died had begun. A command that is proven never to have started is launched now.
pub(crate) async fn take_up(change: &Change<'_>, kept: Kept, may_queue: bool) -> Result<One> {
    let (service, id) = (change.service, kept.session.id);
    if kept.has_ended_for(Reason::Interrupted) {
        let run = prepare_again(change, &kept).await?;
        let mut kept: Kept = service.store.get(id)?;
        refuse_to_rerun(&kept)?;
        if kept.has_ended_for(Reason::Interrupted) {
            let gate = run.admit(service, patience(may_queue))?;
            service.write(Durability::Synced, |_| begin_again(service, &mut kept, &run, gate))?;
            run.launch(service, &kept);
        }
    }
    until_started(service, id).await
}

fn refuse_to_rerun(Kept { session, .. }: &Kept) -> Result<()> {
    let (why, next_step) = match session.state {
        _ if session.archived_at.is_some() => ("is archived", "create a new Session"),
        State::Paused => ("is paused", "let it go on with `maia session unpause`"),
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
    let session = &kept.session;
    let unknown = || {
        Error::new(
            Code::WrongState,
            format!("the command of {} is not on record", session.id),
            "create a new Session",
        )
    };
    let recipe = Recipe::of(&change.service.store, session.id)?.ok_or_else(unknown)?;
    let caller = Caller { folder: session.folder.clone(), identity: None, ..change.caller()? };
    if let Some(name) = recipe.passed.iter().find(|name| caller.variable(name).is_none()) {
        let message = format!("the Session was given the variable {}, which is not set now", name.display());
        return Err(Error::invalid(message, "set it; Maia does not store the values that it passes"));
    }
    let run = prepare(change, caller, recipe, session.terminal).await?;
    kept.check_workspace(&run.resolved).map(|()| run)
}

fn begin_again(service: &Service, kept: &mut Kept, run: &Run, gate: Option<Gate>) -> Result<()> {
    if let Some(lost @ 1..) = kept.session.end.as_ref().map(|end| end.lost_output_bytes) {
        let written = Log::Output
            .open(service, kept.session.id)
            .and_then(|output| output.map_or(Ok(0), |it| it.written()));
        kept.losses.push((written.map_err(Error::during("read the output"))?, lost));
    }
    kept.session.run += u32::from(!kept.has_ended_for(Reason::Interrupted));
    let session = &mut kept.session;
    (session.started_at, session.enforcement, session.stop, session.ended_at, session.end) =
        Default::default();
    run.record(service, kept, Happening::SessionResumed, gate)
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
