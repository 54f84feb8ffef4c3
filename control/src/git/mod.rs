//! The Node's own use of git. Whatever touches a Session's files runs in a sandbox, with no hook and no filter.

mod archive;
mod diff;
mod errand;
mod listing;
mod moment;
mod remote;
mod reset;
mod restore;
mod site;
mod worktree;

pub(crate) use moment::{Head, Moment};
pub(crate) use remote::Remote;
pub(crate) use restore::Span;
pub(crate) use site::Site;
