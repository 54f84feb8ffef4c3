//! Plants canaries, and tries to reach them from a sandbox and from outside one. It aims at nothing else.
//!
//! It drives `maia` as a user would. That program is also the one that probes, when it is given [`FLAG`].

mod canaries;
mod judging;
mod launching;
mod planting;
mod probes;
mod running;
mod stage;
mod system;
mod tally;
mod trial;
mod widenings;

pub use running::play;
pub use trial::verify;

pub const FLAG: &str = "--probe";

type Result<T, E = maia_api::Error> = std::result::Result<T, E>;
