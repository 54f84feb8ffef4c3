//! What an executor waits for a person to decide. `approval` is an ID, a unique prefix of one, or `last`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, ApprovalId, ProjectId, SessionId, Time, TurnId};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: ApprovalId,
    pub session_id: SessionId,
    pub project_id: ProjectId,
    pub turn_id: Option<TurnId>,
    #[serde(flatten)]
    pub subject: Subject,
    /// The SHA-256 of its ID, kind and text, each followed by a newline.
    pub digest: String,
    pub state: State,
    pub created_at: Time,
    pub decision: Option<Decision>,
    pub decided_at: Option<Time>,
    pub decided_by: Option<Actor>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub kind: Kind,
    /// All that is to be decided on. It is never cut.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Command,
    FileChange,
    Tool,
    Question,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Denied,
    Answered,
    /// Its turn or its Session ended first.
    Withdrawn,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    /// With what to tell the agent.
    Deny(Option<String>),
    /// One for each question. The last also stands for any that follow.
    Answer(Vec<String>),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub approval: Approval,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Default: every Session's.
    pub session: Option<String>,
    /// Those that no longer wait, too.
    #[serde(default)]
    pub all: bool,
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub approval: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approve {
    pub approval: String,
    /// Of what was shown. With it, no confirmation is needed.
    pub digest: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Deny {
    pub approval: String,
    /// Of what was shown. With it, no confirmation is needed.
    pub digest: Option<String>,
    /// For the agent, where its protocol has room for one.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Answer {
    pub approval: String,
    /// Of what was shown. With it, no confirmation is needed.
    pub digest: Option<String>,
    /// One for each question. The last also stands for any that follow.
    pub answers: Vec<String>,
}
