//! Clears away what old fires have left. No commit is lost that has not been pushed.

use maia_api::Code;
use maia_api::routine::Routine;
use maia_api::session::Archive;

use super::queries::SHOWN_FIRES;
use super::record::{Firing, act, fires_of};
use crate::Result;
use crate::service::Service;
use crate::sessions::{self, Kept};
use crate::store::Durability;

/// Of the fires that had a Session, so that a row of skipped ones pushes out no log.
const KEPT_LOGS: usize = 20;
const KEPT_WORKTREES: usize = 5;

pub(super) async fn prune(service: &'static Service, routine: &Routine) -> Result<()> {
    let (store, mut sessions_seen) = (&service.store, 0);
    for (place, firing) in store.all::<Firing>(fires_of(routine.id))?.into_iter().enumerate() {
        let (fire, has_session) = (&firing.fire, firing.fire.session_id.is_some());
        sessions_seen += usize::from(has_session);
        let is_forgotten = place >= SHOWN_FIRES && (!has_session || sessions_seen > KEPT_LOGS);
        let loses_worktree = fire.branch.is_some() && sessions_seen > KEPT_WORKTREES;
        if !firing.is_settled {
            continue;
        }
        if has_session && (is_forgotten || loses_worktree) {
            match put_away(service, routine, &firing, is_forgotten).await {
                Err(error) if error.retryable || error.code == Code::StoreFailed => return Err(error),
                // What cannot be archived is left for a person, in `maia ps`.
                _ => {}
            }
        }
        if is_forgotten {
            service.write(Durability::Written, |it| {
                it.run("DELETE FROM fires WHERE id = ?", [fire.id.to_string()])
            })?;
        }
    }
    Ok(())
}

async fn put_away(
    service: &'static Service,
    routine: &Routine,
    firing: &Firing,
    discard_output: bool,
) -> Result<()> {
    let Kept { session, .. } = service.store.get(firing.session)?;
    // One that a person has started again is theirs.
    if session.run > 1 || (session.archived_at.is_some() && !discard_output) {
        return Ok(());
    }
    let input = Archive { session: session.id.to_string(), discard_output, expected_revision: None };
    act(service, routine, None, input, sessions::archive).await?;
    match firing.fire.branch {
        Some(_) => sessions::drop_branch(service, session.id, firing.fire.pushed_commit.as_ref()).await,
        None => Ok(()),
    }
}
