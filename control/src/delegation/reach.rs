//! Which Sessions an agent may look at and steer, and what it may see of their work.

use std::path::{Path, PathBuf};

use maia_api::session::Session;
use maia_api::{Code, Kind, Method, SessionId};
use maia_plan::Bytes;
use maia_policy_compiler::{Flags, lexically, names_a_file};

use super::bounds::{adds, widening};
use super::{Principal, denied};
use crate::service::Call;
use crate::sessions::{Kept, Recipe, policy_of};
use crate::store::Filter;
use crate::{Result, projects};

/// A Session gets what was `found` only if that is its child's, or it is reading its own. It learns nothing of others.
pub(crate) fn own<T>(call: &Call, found: Result<T>, owner: impl FnOnce(&T) -> SessionId) -> Result<T> {
    let owner = |found: &T| call.service.store.get::<Kept>(owner(found));
    let asker = match &call.principal {
        Principal::Operator => return found,
        Principal::Coordinator(flags) => {
            return found.and_then(|found| check_coordinator(call, flags, &owner(&found)?).map(|()| found));
        }
        Principal::Session(asker, _) => asker,
    };
    match found {
        Ok(found) => {
            let Session { id, parent_id, .. } = owner(&found)?.session;
            (parent_id == Some(asker.id) || (id == asker.id && call.method.kind() == Kind::Read))
                .then_some(found)
        }
        Err(error) if matches!(error.code, Code::NotFound | Code::AmbiguousReference) => None,
        Err(error) => return Err(error),
    }
    .ok_or_else(|| denied("a Session may steer only its own children, and that names no one of them"))
}

/// Its Project's Sessions, and none while it has no Project.
pub(crate) fn near_coordinator(call: &Call) -> Result<Filter> {
    let project = projects::scope(call, None, false)?.id().unwrap_or_default();
    Ok(Filter::from("sessions INDEXED BY sessions_by_project").and("project = ?", [&project]))
}

/// To message a Session, or to read what it has made, is to borrow its policy.
fn check_coordinator(call: &Call, own: &Flags, kept: &Kept) -> Result<()> {
    let (session, caller) = (&kept.session, call.caller()?);
    let (folder, checkout) = (caller.folder.as_path(), kept.checkout());
    if projects::scope(call, None, false)?.id() != Some(session.project_id.to_string())
        || !folder.starts_with(checkout)
    {
        return Err(denied(format!("{} is not of the workspace in which `maia mcp` runs", session.id)));
    }
    if matches!(
        call.method,
        Method::SessionShow | Method::SessionWait | Method::SessionObserve | Method::SessionStop
    ) {
        return Ok(());
    }
    let Some(Recipe { flags, .. }) = Recipe::of(&call.service.store, session.id)? else {
        return Err(denied(format!("{} is archived, or was run by `maia exec`", session.id)));
    };
    let home = caller.variable("HOME".as_ref()).map_or(Path::new("~"), Path::new);
    let in_checkout = |folder: &Path, path: &Bytes| {
        let path =
            lexically(&path.as_path().strip_prefix("~").map_or(folder.join(&path.0), |rest| home.join(rest)));
        Bytes::from(
            path.strip_prefix(session.workspace.as_path())
                .map_or(path.clone(), |it| lexically(&checkout.join(it))),
        )
    };
    let spell_alike = |mut flags: Flags, folder: &Path| {
        let file = flags.execution_profile.iter_mut().filter(|it| names_a_file(it.as_path()));
        let paths = [&mut flags.read, &mut flags.write, &mut flags.deny].into_iter().flatten();
        paths.chain(file).for_each(|path| *path = in_checkout(folder, path));
        flags.execution_profile.get_or_insert("workspace-write".into());
        flags
    };
    let (flags, own) = (spell_alike(flags, session.folder.as_path()), spell_alike(own.clone(), folder));
    let is_looser = own.permission.zip(session.agent.as_ref()).is_some_and(|(most, it)| it.permission > most);
    let excess = widening(&flags, &own)
        .or(adds(&own.deny, &flags.deny).then_some("deny"))
        .or(is_looser.then_some("permission"));
    excess.map_or(Ok(()), |key| {
        Err(denied(format!("{} has a wider policy than this agent, in {key}", session.id)))
    })
}

/// What an agent is not to find in the Session's diff, from the top of its workspace.
pub(crate) fn hidden_files(call: &Call, session: &Session) -> Result<Vec<PathBuf>> {
    if matches!(call.principal, Principal::Operator) {
        return Ok(Vec::new());
    }
    let policy = policy_of(&call.service.store, session)?;
    Ok(policy.ok_or_else(|| denied("its policy is not on record"))?.denied_in_workspace())
}
