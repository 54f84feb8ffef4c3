//! Routines: schedules whose fires start Sessions.
//!
//! A slot is claimed in the transaction that records its fire, and the fire names its Session before that exists. So a
//! Node that starts can tell from the store alone what is left to do.

mod aside;
mod create;
mod effects;
mod fire;
mod pruning;
mod queries;
mod record;
mod schedule;
mod scheduler;
mod steering;
mod verdict;

pub(crate) use create::create;
pub(crate) use queries::{list, show, wait};
pub(crate) use record::Stored;
pub(crate) use scheduler::{Scheduler, start_scheduler};
pub(crate) use steering::{disable, pause, resume, run};
