//! The keeper stays with one Session from its start to its end, whatever becomes of the Node.
//!
//! It confines itself before it has a Session. When it exits, init sees its channel close and ends the sandbox.
#![forbid(unsafe_code)]

mod clock;
mod confinement;
mod door;
mod ending;
mod executor;
mod failures;
mod guests;
mod journal;
mod misses;
mod recorder;
mod relay;
mod session;
mod terminal;
mod views;

use std::os::unix::net::UnixListener;

use maia_channel::Channel;
use maia_plan::TerminalRight;
use maia_plan::network::{Ports, Proxy};
use maia_sandbox::cgroups::Meters;
use maia_sandbox::sockets::PorterChannel;
use maia_sandbox::{InitChannel, Manner};
use maia_supervisor_protocol::terminal::Opening;
use maia_supervisor_protocol::visit::Hello;
use serde::{Deserialize, Serialize};

pub use confinement::Confinement;
pub use failures::to_error;

/// From the supervisor, once. Comes with the views' channels, the tripwire, a gateway's key, the published listeners
/// and the first visit. Then, in the foreground, the caller's connection and any descriptor for the caller. In the
/// background: the output's file, an executor's transcript, input and output, the output's pipe unless it is a
/// terminal, and the usher's channel.
#[derive(Serialize, Deserialize)]
pub struct Adopt {
    pub hello: Hello,
    pub manner: Manner,
    pub ports: Ports,
    /// The sandbox's port for each published listener.
    pub published: Vec<u16>,
    pub proxy: Option<Proxy>,
    /// How much of the summary never changes.
    pub summary_bytes: u64,
    pub view_count: usize,
    /// Two descriptors, of which one becomes readable when a name comes or goes where the Session can write.
    pub has_tripwire: bool,
    pub purpose: Purpose,
    pub rights: Vec<TerminalRight>,
    pub terminal: Option<Opening>,
    pub executor: Option<Box<maia_agents::Brief>>,
    pub stand_in: Option<StandIn>,
}

/// For a gateway's key.
#[derive(Serialize, Deserialize)]
pub struct StandIn {
    pub token: String,
    /// How long the model may be silent.
    pub patience: std::time::Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    Session {
        /// Its workspace is recorded when it ends.
        is_recorded: bool,
        /// For its caller, as it starts.
        notice: Option<String>,
        /// Why git cannot write, where the policy did not ask for that. Nothing counts those refusals.
        git_fallback: Option<String>,
    },
    Errand,
}

/// Leads to a keeper that has no Session yet. Closing it dismisses the keeper.
pub type KeeperChannel = Channel<Adopt, ()>;

/// What a keeper is born with.
pub struct Post {
    pub init: InitChannel,
    pub porter: PorterChannel,
    /// Where a Node, this one or a later one, finds the keeper.
    pub listener: UnixListener,
    pub meters: Meters,
}

pub fn run(mut supervisor: Channel<(), Adopt>, post: Post, confinement: &Confinement) {
    let owner = rustix::process::geteuid();
    // Failing here closes the channel, and the supervisor never launches into a sandbox without a keeper.
    if let Err(failure) = confinement.enter() {
        return eprintln!("keeper: {}", failure.message);
    }
    let Ok(Some(adopt)) = supervisor.receive() else { return };
    match session::Session::adopt(adopt, post, owner, supervisor) {
        Ok(session) => session.keep(),
        Err(error) => eprintln!("keeper: cannot take on a Session: {error}"),
    }
}
