//! Looks over a workspace once its Session has ended: names what has appeared there, and records it.

use std::path::Path;

use maia_api::SessionId;
use maia_api::event::Happening;
use maia_api::work::{Appeared, Kind};
use maia_plan::Bytes;
use maia_policy_compiler::{Effect, Report};
use maia_supervisor_protocol::{self as supervisor, Place, Request, Survey};
use tokio::time::Instant;

use super::neighbours::writers;
use super::queries::policy_of;
use super::record::Kept;
use super::tracking::Tracking;
use crate::Result;
use crate::git::Moment;
use crate::service::Service;
use crate::store::{Durability, Store};

const MOST_NAMED: usize = 100;

/// Within the transaction that records the end.
pub(super) fn note(store: &Store, id: SessionId) -> Result<()> {
    store.run("INSERT OR IGNORE INTO reviews VALUES (?)", [id.to_string()])
}

/// Begins each that is due.
pub(crate) fn resume_reviews(service: &'static Service) -> Result<()> {
    for (id,) in service.store.rows::<(String,)>("SELECT session FROM reviews", [])? {
        let kept: Kept = service.store.get(id)?;
        let id = kept.session.id;
        if service.live.reviews.borrow_mut().insert(id) {
            tokio::task::spawn_local(async move {
                // It is tried again with the next.
                let _ = review(service, kept).await;
                service.live.reviews.borrow_mut().remove(&id);
                service.live.changed.notify_waiters();
            });
        }
    }
    Ok(())
}

pub(super) fn is_under_review(service: &Service, id: SessionId) -> bool {
    service.live.reviews.borrow().contains(&id)
}

/// The record once any review is over, or as it is at the deadline.
pub(super) async fn reviewed(service: &Service, id: SessionId, deadline: Option<Instant>) -> Result<Kept> {
    service.wait_for(deadline, || Ok((!is_under_review(service, id)).then_some(()))).await?;
    service.store.get(id)
}

async fn review(service: &Service, kept: Kept) -> Result<()> {
    let id = kept.session.id;
    let appeared = match policy_of(&service.store, &kept.session)? {
        Some(policy) => survey(service, &kept.session.workspace, policy).await?,
        None => Vec::new(),
    };
    // Without it, an undo goes by the files' times.
    let after = match &kept.tracking {
        Some(tracking) => record_end(service, id, tracking).await.ok(),
        None => None,
    };
    service.write(if after.is_some() { Durability::Synced } else { Durability::Written }, |store| {
        store.run("DELETE FROM reviews WHERE session = ?", [id.to_string()])?;
        let mut kept: Kept = store.get(id)?;
        kept.tracking.iter_mut().for_each(|tracking| tracking.after = after.clone());
        if appeared.is_empty() {
            return store.put(&kept);
        }
        let Appeared { paths, omitted } = kept.session.appeared.get_or_insert_default();
        paths.extend(Vec::from_iter(appeared.into_iter().filter(|path| !paths.contains(path))));
        *omitted += paths.drain(paths.len().min(MOST_NAMED)..).count();
        kept.save(store, Happening::SessionReviewed)
    })
}

pub(crate) async fn survey(service: &Service, workspace: &Bytes, policy: Report) -> Result<Vec<Bytes>> {
    let writable = policy.filesystem.iter().filter(|rule| rule.access == Effect::Write);
    // A report spells a path as text.
    let spelled =
        |path: &String| if *path == policy.workspace { workspace.clone() } else { Bytes::from(path) };
    let survey =
        Survey { folders: writable.map(|rule| spelled(&rule.path)).collect(), known: policy.guarded };
    let supervisor::Appeared(mut paths) = service.supervisor.ask(Request::Survey(survey)).await?;
    paths.retain(|path| {
        let path = path.to_string_lossy();
        let rule = policy.filesystem.iter().rfind(|rule| Path::new(&*path).starts_with(&rule.path));
        rule.is_some_and(|rule| rule.access == Effect::Write)
    });
    Ok(paths)
}

/// Whether the repository of `place` appeared while a Session ran, and so may have that Session's settings.
pub(super) async fn is_sessions_own(service: &Service, place: &Place) -> Result<bool> {
    let running = writers(service, place.checkout.as_path()).into_iter().map(|(_, id)| id);
    let unsurveyed = Vec::from_iter(running.chain(service.live.reviews.borrow().iter().copied()));
    for id in unsurveyed {
        let Kept { session, .. } = service.store.get(id)?;
        if let Some(policy) = policy_of(&service.store, &session)? {
            survey(service, &session.workspace, policy).await?;
        }
    }
    let Some(git) = &place.git else { return Ok(true) };
    service.supervisor.ask(Request::IsSessionsOwn(git.common.clone())).await
}

/// A worktree is the Session's alone, so its files can wait until someone asks for them.
async fn record_end(service: &Service, id: SessionId, tracking: &Tracking) -> Result<Moment> {
    let (site, branch) = (tracking.site(service).await?, tracking.branch.as_deref());
    match tracking.kind {
        Kind::Worktree => site.record_refs(branch).await,
        Kind::Snapshot => site.record(id, branch, &[&tracking.before]).await,
    }
}
