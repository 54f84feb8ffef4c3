//! The part of the Node that holds privilege. It gathers facts about the host, has policy compiled, owns the
//! control groups and launches Sessions. It has one thread, and never reads a Session's output.

mod checks;
mod gauges;
mod host;
mod keepers;
mod launch;
mod operations;
mod policies;
mod pool;
mod publish;
mod sandboxes;
mod scope;
mod spawner;
mod start;
mod storage;
mod streams;
mod survey;

pub use start::{Role, run};
