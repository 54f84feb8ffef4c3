//! One program, so that `maia` is built once.

mod ahead;
mod denials;
mod everyday;
mod explain;
mod limits;
mod node;
mod policy;
mod projects;
mod streams;
mod terminal;
mod widening;
