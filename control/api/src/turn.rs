//! Turns: a message to an executor, and all that it does in answer.
//!
//! An operation on one takes `turn`, which is an ID, a unique prefix of one or `last`, or else `session`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Tokens;
use crate::{Actor, ApprovalId, ProjectId, SessionId, Span, Time, TurnId};

/// For one Session, the running one included.
pub const MOST_PENDING: usize = 8;
pub const MOST_PROMPT_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    pub session_id: SessionId,
    pub project_id: ProjectId,
    pub state: State,
    /// Why it has failed, or its fate is unknown.
    pub reason: Option<Reason>,
    /// The same in words, which may be the executor's.
    pub detail: Option<String>,
    /// Null unless the executor counted them.
    pub tokens: Option<Tokens>,
    pub revision: u64,
    pub created_at: Time,
    pub created_by: Actor,
    pub started_at: Option<Time>,
    pub interrupted_at: Option<Time>,
    pub ended_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Completed,
    Failed,
    Interrupted,
    /// It was taken out of the queue, and never ran.
    Cancelled,
    /// It was sent, and nothing is known of its end. It is never sent again.
    Unknown,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The model's server answered 401 or 403.
    ModelUnauthorized,
    /// 429.
    ModelRateLimited,
    /// 500 or above.
    ModelServerError,
    /// Any other error status.
    ModelRefused,
    ModelUnreachable,
    ModelStreamBroken,
    ModelStreamStalled,
    /// It says that the turn has failed.
    ExecutorError,
    /// It printed what is no message of its protocol.
    ExecutorGarbled,
    ExecutorLineTooLong,
    ExecutorSilent,
    ExecutorExited,
    /// The Session was stopped, or could not start.
    SessionEnded,
    /// Its keeper was killed, or the host restarted.
    SessionLost,
}

impl Reason {
    /// For an HTTP status that is an error.
    pub fn of_status(status: u64) -> Option<Self> {
        match status {
            401 | 403 => Some(Self::ModelUnauthorized),
            429 => Some(Self::ModelRateLimited),
            500.. => Some(Self::ModelServerError),
            400.. => Some(Self::ModelRefused),
            _ => None,
        }
    }
}

/// How a turn that ran has ended.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub turn_id: TurnId,
    pub state: State,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub tokens: Option<Tokens>,
    /// The executor's last message, cut at 256 KiB.
    pub reply: String,
    pub at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub turn: Turn,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub turn: Turn,
    /// Only with `includeContent`.
    pub message: Option<String>,
    /// The executor's last message, once the turn has ended.
    pub reply: Option<String>,
    /// What it is waiting for a person to decide.
    pub approvals: Vec<ApprovalId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Send {
    pub session: String,
    /// At most 1 MiB.
    pub message: String,
    /// The Session's.
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub turn: Option<String>,
    /// For its newest turn.
    pub session: Option<String>,
    /// Give the message that was sent, too.
    #[serde(default)]
    pub include_content: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wait {
    pub turn: Option<String>,
    /// For its newest turn.
    pub session: Option<String>,
    /// Also return when an approval is waiting that is not among these.
    pub or_approval_but: Option<Vec<ApprovalId>>,
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Queue {
    pub session: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    /// In the order in which they run.
    pub items: Vec<Queued>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    pub turn: Turn,
    /// The start of its message.
    pub beginning: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cancel {
    pub turn: Option<String>,
    /// For its newest turn.
    pub session: Option<String>,
    /// The turn's.
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Interrupt {
    pub turn: Option<String>,
    /// For its running turn.
    pub session: Option<String>,
    /// The turn's.
    pub expected_revision: Option<u64>,
}
