//! What agents may ask of the Node: a coordinator through `maia mcp`, and a Session in its role.

mod bounds;
mod entrance;
mod guards;

use maia_api::session::Session;
use maia_api::{Audience, Code, Error, Kind, SessionId};
use maia_policy_compiler::Flags;

pub(crate) use self::bounds::{Heritage, check_bounds, inherit};
pub(crate) use self::entrance::{enter_as, serve_entrance};
pub(crate) use self::guards::{check_guard, set_guard, show_guard};
use crate::Result;
use crate::service::Call;
use crate::sessions::Kept;
use crate::store::Filter;

pub(crate) enum Principal {
    Operator,
    /// With the policy that the operator gave `maia mcp`.
    Coordinator(Box<Flags>),
    /// With the flags that it was started with.
    Session(Box<Session>, Box<Flags>),
}

impl Principal {
    pub(crate) fn audience(&self) -> Audience {
        match self {
            Self::Operator => Audience::Operator,
            Self::Coordinator(_) => Audience::Coordinator,
            Self::Session(session, _) => session.role.map_or(Audience::Worker, Into::into),
        }
    }

    pub(crate) fn session(&self) -> Option<&Session> {
        if let Self::Session(session, _) = self { Some(session) } else { None }
    }
}

pub(crate) fn denied(message: impl Into<String>) -> Error {
    Error::new(Code::RoleDenied, message, "ask the person who started you")
}

pub(crate) fn children_of(parent: SessionId) -> Filter {
    Filter::from("sessions INDEXED BY children").and("record ->> '$.session.parentId' = ?", [&parent])
}

/// A Session gets what was `found` only if that is its child's, or it is reading its own. It learns nothing of others.
pub(crate) fn own<T>(call: &Call, found: Result<T>, owner: impl FnOnce(&T) -> SessionId) -> Result<T> {
    let Some(asker) = call.principal.session() else { return found };
    match found {
        Ok(found) => {
            let Session { id, parent_id, .. } = call.service.store.get::<Kept>(owner(&found))?.session;
            (parent_id == Some(asker.id) || (id == asker.id && call.method.kind() == Kind::Read))
                .then_some(found)
        }
        Err(error) if matches!(error.code, Code::NotFound | Code::AmbiguousReference) => None,
        Err(error) => return Err(error),
    }
    .ok_or_else(|| denied("a Session may steer only its own children, and that names no one of them"))
}
