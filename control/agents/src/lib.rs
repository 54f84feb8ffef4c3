//! Drives Claude Code, Codex and ACP agents behind one interface: bytes and orders in, bytes and items out.
//!
//! It does no I/O. A keeper runs it, so that a turn goes on without the Node.
#![forbid(unsafe_code)]

mod acp;
mod claude;
mod codex;
mod driver;
mod launch;
mod rpc;
mod stage;

use std::time::{Duration, Instant};

use maia_api::agent::Executor;
use maia_api::approval::{Decision, Subject};
use maia_api::turn::{Ending, Reason};
use maia_api::{ApprovalId, TurnId};
use maia_plan::agent::Permission;
use serde::{Deserialize, Serialize};

pub use driver::Driver;
pub use launch::{executor_arguments, interactive_arguments, sign_in_arguments};
pub use stage::Effects;

/// All that is settled before an executor starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Brief {
    pub executor: Executor,
    pub folder: String,
    /// How far that lies beneath the workspace.
    pub depth: usize,
    pub model: Option<String>,
    pub permission: Permission,
    /// To go on with.
    pub conversation: Option<String>,
    /// The `maia` that is to serve it tools.
    pub tools_from: Option<String>,
    /// How long it may be silent.
    pub patience: Duration,
}

/// Each can be given twice, and acts once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Order {
    Begin(TurnId, String),
    Interrupt(TurnId),
    Decide(ApprovalId, Decision),
}

/// All that the Node needs, however much it has missed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    /// Rises with each change.
    pub version: u64,
    pub is_ready: bool,
    pub conversation: Option<String>,
    pub turn: Option<TurnId>,
    pub last: Option<Ending>,
    pub asking: Vec<(ApprovalId, Subject)>,
    pub unknown_messages: u64,
}

/// What a gateway has seen of the model since the turn began.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pulse {
    /// The first since the last good answer. A client's fallbacks can fail in other ways.
    pub fault: Option<Reason>,
    pub has_answered: bool,
    pub open_requests: u32,
    pub last_closed: Option<Instant>,
}

/// The kernel's name for a process that Codex starts just before its first command. Without it, the next one fails.
pub const HELPER: &str = "codex-code-mode";
