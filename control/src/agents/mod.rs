//! Executors: how one is launched, its turns and its approvals. Its keeper speaks to it, and tells how things stand.

mod approvals;
mod executable;
mod outfit;
mod standing;
mod transcript;
mod turns;

pub(crate) use approvals::{answer, approve, deny, list as list_approvals, show as show_approval};
pub(crate) use executable::Digests;
pub(crate) use outfit::{Outfit, Wanted, check_wanted};
pub(crate) use standing::{Line, absorb, advance_all, catch_up, close};
pub(crate) use transcript::transcript;
pub(crate) use turns::{
    cancel, enqueue, first as first_turn, forget_texts, interrupt, pending as pending_turns, queue, send,
    show as show_turn, wait,
};
