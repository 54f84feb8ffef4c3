//! Terminals: Sessions whose keeper holds a PTY. Their screens and history stay in the keeper, and pass through here
//! only as answers.

mod opening;
mod queries;
mod roster;
mod steering;
mod visit;

pub(crate) use opening::{create, describe_terminal, opening};
pub(crate) use queries::{list, logs, read, wait};
pub(crate) use roster::{Roster, dismiss, enrol, review_soon};
pub(crate) use steering::{attach, close, resize, signal, write};
