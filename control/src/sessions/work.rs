//! `session diff`, `undo` and `push`, and what `archive` does with a worktree.

use maia_api::event::Happening;
use maia_api::session::One;
use maia_api::work::{Diff, Differences, Kind, Push, Pushed, Undo};
use maia_api::{Caller, Code, Error, SessionId, word};
use maia_plan::Bytes;
use maia_policy_compiler::Effect;
use maia_supervisor_protocol::{Done, Forgotten, Place, Request};

use super::edit::target;
use super::neighbours::writers;
use super::queries::find;
use super::record::Kept;
use super::review::{is_sessions_own, reviewed};
use super::tracking::Tracking;
use crate::change::{Change, check_revision};
use crate::git::{Head, Remote, Site, Span};
use crate::preview::Effects;
use crate::service::{Call, Service};
use crate::{Result, delegation};

fn wrong_state(id: SessionId, why: &str, next_step: impl Into<String>) -> Error {
    Error::new(Code::WrongState, format!("{id} {why}"), next_step).about(id)
}

/// The Session as it is once nothing else is at work on its workspace.
async fn claim(service: &Service, id: SessionId) -> Result<(Kept, Tracking, Site<'_>)> {
    let untracked = || {
        wrong_state(id, "has no worktree and no snapshot", "start a Session with --base REF or --snapshot")
    };
    let site = reviewed(service, id, None).await?.tracking.ok_or_else(untracked)?.site(service).await?;
    let kept: Kept = service.store.get(id)?;
    kept.tracking.clone().map(|tracking| (kept, tracking, site)).ok_or_else(untracked)
}

pub(crate) async fn diff(call: &Call<'_>, input: Diff) -> Result<Differences> {
    let id = find(call, &input.session)?.session.id;
    let (Kept { session, .. }, Tracking { kind, branch, before, after, .. }, site) =
        claim(call.service, id).await?;
    let recorded = after.and_then(|after| after.tree).filter(|_| session.state.has_ended());
    let tree = match (kind, recorded) {
        (Kind::Snapshot, _) if session.archived_at.is_some() => {
            return Err(wrong_state(
                id,
                "is archived, and its snapshot has been discarded",
                "use `git diff`",
            ));
        }
        (_, Some(tree)) => Some(tree),
        (Kind::Worktree, None) if !session.workspace.as_path().exists() => {
            site.tip_of(branch.as_deref().unwrap_or_default()).await?
        }
        (Kind::Worktree, None) => Some(site.stage_all().await?),
        (Kind::Snapshot, None) => site.record(id, branch.as_deref(), &[&before]).await?.tree,
    };
    let gone = || {
        wrong_state(
            id,
            "has neither its worktree nor its branch any more",
            "`git reflog` may know its commits",
        )
    };
    let (old, new) = before.tree.zip(tree).ok_or_else(gone)?;
    site.differences(id, [&old, &new], &input, &delegation::hidden_files(call, &session)?).await
}

pub(crate) async fn undo(change: &Change<'_>, input: Undo) -> Result<One> {
    let (service, id) = (change.service, target(change, &input.session, input.expected_revision)?.session.id);
    let (Kept { session, .. }, mut tracking, site) = claim(service, id).await?;
    let ended_at = match session.ended_at.filter(|_| session.state.has_ended()) {
        _ if session.archived_at.is_some() => return Err(wrong_state(id, "is archived", "use git")),
        None => {
            return Err(wrong_state(
                id,
                &format!("is {}", word(session.state)),
                format!("stop it first: maia session stop {id}"),
            ));
        }
        Some(at) => at,
    };
    if let Some((_, other)) = writers(service, session.workspace.as_path()).first() {
        return Err(wrong_state(*other, "is writing to the same workspace", "wait for it, or stop it"));
    }
    let (branch, before) = (tracking.branch.clone(), tracking.before.clone());
    let span = match (tracking.undo.clone(), tracking.after.clone()) {
        // The first attempt was cut short, and is finished now.
        (Some(begun), _) if change.earlier().is_some() => {
            Span { before: begun.after, after: begun.before, ..begun }
        }
        (Some(last), _) => last,
        (None, Some(after)) => Span { before, after, ended_at },
        (None, None) => Span { before, after: site.record_refs(branch.as_deref()).await?, ended_at },
    };
    let plan = site.plan_undo(id, branch.as_deref(), &span).await?;
    if change.earlier().is_none() {
        let lead = format!(
            "{} of {id} in {}",
            if tracking.is_undone { "Bring back the work" } else { "Undo the work" },
            session.workspace.display()
        );
        let effects = plan.effects();
        if effects.is_empty() {
            return Err(wrong_state(id, "has left nothing to undo", "`maia session diff` shows what it did"));
        }
        change.confirm(Effects::new([lead].into_iter().chain(effects).collect()))?;
        (tracking.undo, tracking.is_undone) = (Some(site.foresee(&plan).await?), !tracking.is_undone);
        change.commit(|store| {
            let mut kept: Kept = store.get(id)?;
            check_revision(kept.session.revision, Some(session.revision))?;
            kept.track(tracking);
            kept.save(store, Happening::SessionUndone)
        })?;
    }
    let partly = |error| Error {
        next_step: "some of it may be done; `maia session undo` again reverses that".into(),
        ..error
    };
    site.restore(&plan).await.map_err(partly)?;
    Ok(One { session: service.store.get::<Kept>(id)?.session })
}

pub(crate) async fn push(change: &Change<'_>, input: Push) -> Result<Pushed> {
    let (service, caller) = (change.service, change.caller()?);
    let id = target(change, &input.session, input.expected_revision)?.session.id;
    let (kept, tracking, site) = claim(service, id).await?;
    site.git_place()?;
    // In the user's checkout, a Session may have made a branch for its work, and the user may have added to it since.
    let (head, commit) = match (&tracking.branch, tracking.after.filter(|_| kept.session.state.has_ended())) {
        (Some(branch), _) if tracking.kind == Kind::Worktree => {
            (tracking.before.head, site.tip_of(branch).await?)
        }
        (_, Some(after)) => (after.head, after.commit),
        (_, None) => site.record_refs(None).await.map(|now| (now.head, now.commit))?,
    };
    let Some(Head::Branch(branch)) = head else {
        return Err(wrong_state(id, "is on no branch", "push with git"));
    };
    let commit =
        commit.ok_or_else(|| wrong_state(id, &format!("has no branch {branch}"), "push with git"))?;
    if Some(&commit) == tracking.before.commit.as_ref() {
        let next_step = if tracking.kind == Kind::Worktree {
            "`maia session archive` commits its work"
        } else {
            "commit, and push with git"
        };
        return Err(wrong_state(id, &format!("has committed nothing to {branch}"), next_step));
    }
    let has_worktree = tracking.kind == Kind::Worktree && kept.session.workspace.as_path().exists();
    let has_uncommitted = has_worktree && site.stage_all().await.ok() != Some(site.tree_of(&commit).await?);
    let remote = find_remote(service, &caller, &tracking.place, input.remote, &branch).await?;
    if change.earlier().is_none() {
        let lead = format!(
            "Push {commit} of {id} to the branch {branch} of {} ({})",
            remote.name,
            remote.addresses.join(", ")
        );
        let mut lines = [vec![lead], site.outgoing(&commit, &remote.name).await?].concat();
        lines.extend(has_uncommitted.then(|| "Leave out the changes that it has not committed".into()));
        drop(site);
        change.confirm(Effects::new(lines))?;
        // First, since pushing the same commit again does nothing.
        remote.push(&commit, &branch).await?;
        change.commit(|store| store.tell(Happening::SessionPushed, id, Some(kept.session.project_id)))?;
    }
    Ok(Pushed {
        session: service.store.get::<Kept>(id)?.session,
        remote: remote.name,
        branch,
        commit,
        has_uncommitted,
    })
}

pub(crate) async fn find_remote<'a>(
    service: &Service,
    caller: &'a Caller,
    place: &'a Place,
    wanted: Option<String>,
    branch: &str,
) -> Result<Remote<'a>> {
    let there = Caller { folder: place.checkout.clone(), identity: None, ..caller.clone() };
    if is_sessions_own(service, &service.supervisor.ask(Request::Locate(there)).await?).await? {
        let message = "the repository appeared while a Session ran, and its settings could have git run anything with your credentials";
        return Err(Error::new(Code::WorkspaceRefused, message, "read its .git/config, and push with git"));
    }
    Remote::find(service, caller, place, wanted, branch).await
}

/// The last commit on its worktree's branch, unless that is still where it began.
pub(crate) async fn new_tip(service: &Service, id: SessionId) -> Result<Option<String>> {
    let (_, Tracking { branch, before, .. }, site) = claim(service, id).await?;
    Ok(site.tip_of(&branch.unwrap_or_default()).await?.filter(|tip| Some(tip) != before.commit.as_ref()))
}

/// For an archived worktree. Its branch goes if it has nothing new, or nothing beyond what was `pushed`.
pub(crate) async fn drop_branch(service: &Service, id: SessionId, pushed: Option<&String>) -> Result<()> {
    if new_tip(service, id).await?.is_some_and(|tip| Some(&tip) != pushed) {
        return Ok(());
    }
    let (_, Tracking { branch, .. }, site) = claim(service, id).await?;
    site.remove_branch(&branch.unwrap_or_default()).await
}

/// For an archived Session of `maia verify`, whose canaries have been removed.
pub(super) async fn leave_nothing(service: &Service, kept @ Kept { session, .. }: &Kept) -> Result<()> {
    if session.work.as_ref().is_some_and(|it| it.kind == Kind::Worktree) {
        return drop_branch(service, session.id, None).await;
    }
    let rules = super::policy_of(&service.store, session)?.into_iter().flat_map(|it| it.filesystem);
    let folders = rules.filter(|it| it.access == Effect::Git).map(|it| it.path.into()).collect();
    let (workspace, checkout) = (session.workspace.clone(), Bytes::from(kept.checkout()));
    let place = Place { workspace, project: checkout.clone(), checkout, git: None };
    service.supervisor.ask::<Done>(Request::Forget(place, Forgotten::Gone(folders))).await.map(drop)
}

/// For an ended Session that is about to be archived. It cannot be started while the result is held.
pub(super) async fn put_away(service: &Service, id: SessionId) -> Result<Site<'_>> {
    let (Kept { session, .. }, tracking, site) = claim(service, id).await?;
    match (tracking.kind, &tracking.branch) {
        _ if !session.state.has_ended() => {
            return Err(wrong_state(id, "has been started again", "stop it first"));
        }
        (Kind::Worktree, Some(branch)) => {
            if let Some((_, other)) = writers(service, session.workspace.as_path()).first() {
                return Err(wrong_state(
                    *other,
                    "is writing to the same worktree",
                    "wait for it, or stop it",
                ));
            }
            site.commit_rest(id, branch, &tracking.before).await?;
            site.remove_worktree(None).await?;
        }
        _ => site.discard(id).await,
    }
    Ok(site)
}
