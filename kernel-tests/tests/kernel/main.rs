//! One program, so that `maia` is built once.

mod admission;
mod ahead;
mod audit;
mod crashes;
mod denials;
mod enter;
mod everyday;
mod explain;
mod governing;
mod grants;
mod holds;
mod limits;
mod node;
mod output;
mod policy;
mod projects;
mod recovery;
mod scripting;
mod sessions;
mod socket;
mod store;
mod streams;
mod terminal;
mod widening;
