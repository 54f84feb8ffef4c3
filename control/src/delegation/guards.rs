//! A Project's guards, which bound how many Sessions its orchestrators start.

use std::ops::RangeInclusive;

use maia_api::event::Happening;
use maia_api::project::{Guard, Guarded, Project, SetGuard, ShowGuard};
use maia_api::{Code, Error, SessionId};

use super::{children_of, denied};
use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::projects::Meant;
use crate::service::Call;
use crate::sessions::Kept;
use crate::store::Store;
use crate::{Result, projects};

fn guarded(Project { id, revision, guard, .. }: Project) -> Guarded {
    Guarded { project_id: id, revision, guard }
}

/// For one more child. Nothing may be awaited between this and the commit.
pub(crate) fn check_guard(store: &Store, parent: SessionId) -> Result<()> {
    let (mut above, mut depth) = (store.get::<Kept>(parent)?.session, 2);
    let Guard { max_depth, max_live_children } = store.get::<Project>(above.project_id)?.guard;
    while let Some(id) = above.parent_id {
        (above, depth) = (store.get::<Kept>(id)?.session, depth + 1);
    }
    if depth > max_depth {
        let message = format!("a child would be at depth {depth}, and this Project allows {max_depth}");
        return Err(Error::new(
            Code::GuardDepthExceeded,
            message,
            format!("a person can allow it: maia project guard set --max-depth {depth}"),
        ));
    }
    let live = store.all::<Kept>(children_of(parent).and("state NOT IN ('stopped', 'failed')", []))?.len();
    if live >= max_live_children as usize {
        let message =
            format!("this Session has {live} children that have not ended, and may have {max_live_children}");
        return Err(Error::new(Code::GuardLiveChildrenExceeded, message, "stop one, or wait for one to end"));
    }
    Ok(())
}

pub(crate) async fn show_guard(call: &Call<'_>, input: ShowGuard) -> Result<Guarded> {
    match (call.principal.session(), input.project) {
        (Some(_), Some(_)) => Err(denied("a Session may see only its own Project's guards")),
        (Some(session), None) => call.service.store.get(session.project_id),
        (None, reference) => projects::named_or_current(call, reference),
    }
    .map(guarded)
}

pub(crate) async fn set_guard(change: &Change<'_>, input: SetGuard) -> Result<Guarded> {
    if let Some(id) = change.earlier() {
        return change.service.store.get(id).map(guarded);
    }
    if input.max_depth.or(input.max_live_children).is_none() {
        return Err(Error::invalid("there is nothing to change", "give --max-depth or --max-live-children"));
    }
    let meant = Meant::find(change, input.project.as_deref()).await?;
    let (old, revision) =
        if let Meant::Known(it) = &meant { (it.guard, it.revision) } else { Default::default() };
    check_revision(revision, input.expected_revision)?;
    let within = |value: u32, range: RangeInclusive<u32>, name| {
        let next_step = format!("give {} to {}", range.start(), range.end());
        range
            .contains(&value)
            .then_some(value)
            .ok_or(Error::invalid(format!("{name} cannot be {value}"), next_step))
    };
    let guard = Guard {
        max_depth: within(input.max_depth.unwrap_or(old.max_depth), 1..=4, "the depth")?,
        max_live_children: within(
            input.max_live_children.unwrap_or(old.max_live_children),
            1..=64,
            "the number of children",
        )?,
    };
    let lines = vec![
        format!(
            "In {}, let Sessions be nested {} deep, in place of {}",
            meant.root().display(),
            guard.max_depth,
            old.max_depth
        ),
        format!(
            "Let each orchestrator have {} live children, in place of {}",
            guard.max_live_children, old.max_live_children
        ),
    ];
    change.confirm(Effects::new(lines))?;
    change.commit(|store| {
        let mut project = meant.ensure(store)?;
        (project.guard, project.revision) = (guard, project.revision + 1);
        change.aim_at(project.id);
        store.put(&project)?;
        store.tell(Happening::GuardSet, project.id, Some(project.id)).map(|()| guarded(project))
    })
}
