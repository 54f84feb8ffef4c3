//! What agents may ask of the Node: a coordinator through `maia mcp`, and a Session in its role.

mod bounds;
mod entrance;
mod guards;
mod reach;

use std::rc::Rc;

use maia_api::session::Session;
use maia_api::{Audience, Code, Error, SessionId};
use maia_policy_compiler::Flags;

pub(crate) use self::bounds::{Heritage, check_bounds, inherit};
pub(crate) use self::entrance::{enter_as, serve_entrance};
pub(crate) use self::guards::{check_guard, set_guard, show_guard};
pub(crate) use self::reach::{hidden_files, near_coordinator, own};
use crate::service::Service;
use crate::sessions::Keeper;
use crate::store::Filter;

const MOST_REFUSALS: u32 = 200;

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

    /// Returns whether it is to have a receipt. A Session that is refused without end must not fill the store.
    pub(crate) fn count_refusal(&self, service: &Service) -> bool {
        let count = |keeper: Rc<Keeper>| keeper.refusals.replace(keeper.refusals.get().saturating_add(1));
        self.session()
            .is_none_or(|it| Keeper::of(service, it.id).map(count).is_some_and(|it| it < MOST_REFUSALS))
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
