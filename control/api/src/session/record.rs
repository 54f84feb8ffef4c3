use std::collections::BTreeMap;

use maia_plan::agent::Role;
use maia_plan::{Bytes, LiveLimits, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::network::Allowance;
use crate::resources::Gate;
use crate::terminal::Size;
use crate::work::{Appeared, Work};
use crate::{Actor, ConnectionId, Error, HoldId, ProjectId, SessionId, Span, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: SessionId,
    pub project_id: ProjectId,
    pub title: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub state: State,
    /// Rises with every change.
    pub revision: u64,
    pub mode: Mode,
    /// For a terminal, the size at which each run begins.
    pub terminal: Option<Size>,
    /// Set if its command is an executor.
    pub agent: Option<Box<Agent>>,
    /// The one that its last run had.
    pub connection_id: Option<ConnectionId>,
    pub role: Option<Role>,
    /// The orchestrator that started it.
    pub parent_id: Option<SessionId>,
    /// For reading: at most 4 KiB of it, as text.
    pub arguments: Vec<String>,
    pub arguments_truncated: bool,
    pub folder: Bytes,
    pub workspace: Bytes,
    /// The SHA-256 of the policy that the last run got, which it can read in /.maia/policy.json. Null only
    /// where the Node was killed before it had recorded a foreground Session.
    pub profile_digest: Option<String>,
    /// Set with `--base` or `--snapshot`.
    pub work: Option<Work>,
    /// In the folders that it could write to, while it ran. Null if nothing did.
    pub appeared: Option<Appeared>,
    /// Another Session that was writing to the same checkout when this one's last run was started in the background.
    pub shares_checkout_with: Option<SessionId>,
    pub created_at: Time,
    pub created_by: Actor,
    /// From 1. Each `start` or `resume` makes another, and the fields from here to `end` are the last run's.
    pub run: u32,
    /// While it is queued. The values are from when this became the reason.
    pub waiting_for: Option<Gate>,
    pub started_at: Option<Time>,
    pub enforcement: Option<Enforcement>,
    pub pause: Option<Paused>,
    /// In words, if the kernel has killed a process of it for memory.
    pub out_of_memory: Option<String>,
    /// Set once it has been told to stop.
    pub stop: Option<StopOrder>,
    pub ended_at: Option<Time>,
    pub end: Option<End>,
    pub archived_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for room.
    Queued,
    Starting,
    Running,
    Paused,
    Stopping,
    /// It ended, or was stopped.
    Stopped,
    /// It could not start, or was lost.
    Failed,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// From `session create` or `terminal create`.
    Background,
    /// From `maia exec`. Its output is its caller's, and is not kept.
    Foreground,
}

/// What held the Session to its policy, beside the namespaces and seccomp that every Session has.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Enforcement {
    pub landlock_abi: u32,
    /// Its user on the host.
    pub uid: u32,
    /// Empty under `--no-limits`.
    pub control_groups: Vec<String>,
    /// As they are now, after any `session update`.
    pub limits: LiveLimits,
    /// The hosts that it may reach, after any `session grant` or `session revoke`.
    pub network: Vec<Allowance>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Paused {
    pub at: Time,
    /// Null where the Node did it, because `volume` was about to fill.
    pub by: Option<Actor>,
    pub volume: Option<Bytes>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopOrder {
    pub by: Actor,
    /// `session.stop`, `hold.place`, `node.stop`, or what took a Routine's fire out of the queue.
    pub method: String,
    pub hold_id: Option<HoldId>,
    pub at: Time,
    /// From SIGTERM to SIGKILL.
    pub grace: Span,
}

impl StopOrder {
    pub fn deadline(&self) -> Time {
        Time(self.at.0 + self.grace.0.as_millis() as u64)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct End {
    pub reason: Reason,
    /// The command's own, if it exited.
    pub exit_code: Option<u8>,
    /// The signal that ended the command, if one did.
    pub signal: Option<i32>,
    /// Over the whole run.
    pub usage: Usage,
    /// Output at its end that could not be stored, because the disk was full.
    pub lost_output_bytes: u64,
    /// For a Session that has failed.
    pub error: Option<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Exit,
    Signal,
    /// The kernel killed the command at its memory limit.
    Memory,
    TimeLimit,
    /// See `stop` for by whom.
    Stopped,
    /// The `maia exec` that ran it went away.
    CallerGone,
    LaunchFailed,
    /// The Node ended before the command had started, and it never ran.
    Interrupted,
    /// Its keeper or init was killed, or its sandbox could not be kept as planned.
    Lost,
    Reboot,
    /// Its executor broke its protocol or fell silent, and was ended.
    ExecutorFailed,
}

impl Reason {
    pub fn state(self) -> State {
        match self {
            Self::LaunchFailed | Self::Interrupted | Self::Lost | Self::Reboot | Self::ExecutorFailed => {
                State::Failed
            }
            _ => State::Stopped,
        }
    }
}

impl End {
    pub fn new(reason: Reason) -> Self {
        Self {
            reason,
            exit_code: None,
            signal: None,
            usage: Usage::default(),

            lost_output_bytes: 0,
            error: None,
        }
    }

    pub fn failure(reason: Reason, error: Error) -> Self {
        Self { error: Some(error), ..Self::new(reason) }
    }
}
