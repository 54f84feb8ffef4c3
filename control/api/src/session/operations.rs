//! In each, `session` is an ID, a unique prefix of one, a unique title, or `last`.

use std::collections::BTreeMap;

use maia_plan::Bytes;
use maia_policy_compiler::{Flags, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Session, State};
use crate::Span;
use crate::agent::Executor;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub session: Session,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Create {
    /// The program and its arguments. For `claude-code` and `codex-cli`, only further arguments.
    #[serde(default)]
    pub arguments: Vec<Bytes>,
    /// Run a coding agent, which takes turns.
    pub executor: Option<Executor>,
    pub model: Option<String>,
    /// An executor's first turn.
    pub message: Option<String>,
    #[serde(default)]
    pub policy: Flags,
    /// Wait for room in place of being refused.
    #[serde(default)]
    pub queue: bool,
    pub title: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Default: the current folder's, or outside one, every Project.
    pub project: Option<String>,
    /// Archived Sessions and ended foreground ones too, and every Project's unless one is named.
    #[serde(default)]
    pub all: bool,
    pub state: Option<State>,
    /// Only Sessions that have all of these.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub items: Vec<Session>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next_cursor: Option<String>,
    /// Sessions of other Projects that have not ended.
    pub active_elsewhere: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub session: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub session: Session,
    /// What `profileDigest` is the digest of.
    pub policy: Option<Report>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wait {
    pub session: String,
    /// Default: either `stopped` or `failed`.
    pub until: Option<State>,
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Start {
    pub session: String,
    /// Wait for room in place of being refused.
    #[serde(default)]
    pub queue: bool,

    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resume {
    pub session: String,
    /// Wait for room in place of being refused.
    #[serde(default)]
    pub queue: bool,

    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stop {
    pub session: String,
    /// From SIGTERM to SIGKILL. Default: 5s.
    pub grace: Option<Span>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    pub session: String,
    /// An empty one removes the title.
    pub title: Option<String>,
    /// To add or replace.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub remove_labels: Vec<String>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Archive {
    pub session: String,
    /// Also delete its output.
    #[serde(default)]
    pub discard_output: bool,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pause {
    pub session: String,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Unpause {
    pub session: String,
    pub expected_revision: Option<u64>,
}

/// Each is written as its flag is. One that is null stays as it is.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Update {
    pub session: String,
    pub memory: Option<String>,
    pub cpus: Option<String>,
    pub processes: Option<String>,
    /// Counted from the start of the run.
    pub timeout: Option<String>,
    pub expected_revision: Option<u64>,
}
