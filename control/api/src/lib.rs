//! The Node's operations, with their inputs, results and errors. Data only.
//!
//! Each operation is declared once, in [`Method`]. The socket, `--json`, `--schema` and the help come from there.
#![forbid(unsafe_code)]

pub mod agent;
pub mod approval;
pub mod audit;
mod change;
pub mod connection;
pub mod denial;
mod error;
pub mod event;
pub mod exec;
pub mod hold;
mod home;
mod ids;
pub mod network;
pub mod node;
pub mod policy;
pub mod project;
pub mod receipt;
mod registry;
pub mod resources;
pub mod routine;
pub mod session;
pub mod terminal;
pub mod transcript;
pub mod turn;
mod values;
pub mod verify;
mod wire;
pub mod work;

pub use change::{Actor, Changed, Confirmation, Preview, check_claims, claim_effects};
pub use error::{Code, Error};
pub use home::Home;
pub use ids::{
    ApprovalId, CommandId, ConnectionId, FireId, GrantId, HoldId, ProjectId, ReceiptId, RoutineId, SessionId,
    TurnId, random,
};
pub use registry::{Audience, Kind, Method, Operation};
pub use values::{List, Span, Time, word};
pub use wire::{Caller, PROTOCOL_VERSION, Reply, Request};

#[doc(hidden)]
pub use {schemars, serde};
