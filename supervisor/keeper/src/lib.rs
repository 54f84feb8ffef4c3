//! The keeper stays with one Session from its start to its end, whatever becomes of the Node.
//!
//! It confines itself before it has a Session. When it exits, init sees its channel close and ends the sandbox.
#![forbid(unsafe_code)]

mod confinement;
mod failures;
mod session;
pub mod visit;

use std::os::unix::net::UnixListener;
use std::time::Duration;

use maia_channel::Channel;
use maia_sandbox::InitChannel;
use serde::{Deserialize, Serialize};

pub use confinement::Confinement;
pub use failures::to_error;
pub use session::GRACE;

/// From the supervisor, once. Comes with the caller's connection, then any descriptor for the caller.
#[derive(Debug, Serialize, Deserialize)]
pub struct Adopt {
    pub timeout: Option<Duration>,
}

/// Leads to a keeper that has no Session yet. Closing it dismisses the keeper.
pub type KeeperChannel = Channel<Adopt, ()>;

/// `listener` is where a Node, this one or a later one, finds the keeper.
pub fn run(
    mut supervisor: Channel<(), Adopt>,
    init: InitChannel,
    listener: UnixListener,
    confinement: &Confinement,
) {
    let owner = rustix::process::geteuid();
    // Failing here closes the channel, and the supervisor never launches into a sandbox without a keeper.
    if let Err(failure) = confinement.enter() {
        return eprintln!("keeper: {}", failure.message);
    }
    let Ok(Some(Adopt { timeout })) = supervisor.receive() else { return };
    let Ok(caller) = supervisor.take_descriptor() else { return };
    let door = visit::Door::new(listener, owner);
    session::Session::new(Channel::new(caller), init, supervisor.take_descriptors(), timeout).keep(door);
}
