//! A Session's work in its worktree, or since its snapshot. In each input, `session` is an ID, a unique prefix of
//! one, a unique title, or `last`.

use maia_plan::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SessionId;
use crate::session::Session;

/// How a Session's work is told apart from what was there.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub kind: Kind,
    /// Its own, or the one that was checked out at its snapshot.
    pub branch: Option<String>,
    /// The commit that it started from.
    pub base: Option<String>,
    pub is_undone: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// From `--base`.
    Worktree,
    Snapshot,
}

/// New repositories, and new files that the host's tools act on unasked.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appeared {
    pub paths: Vec<Bytes>,
    /// How many more there are.
    pub omitted: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Diff {
    pub session: String,
    /// Leave out the patch.
    #[serde(default)]
    pub stat: bool,
    /// Put the contents of binary files in the patch.
    #[serde(default)]
    pub binary: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Differences {
    pub session_id: SessionId,
    pub files: Vec<ChangedFile>,
    /// As `git apply` takes it.
    pub patch: Option<Bytes>,
    /// The files or the patch are more than an answer holds.
    pub is_truncated: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    /// From the top of the workspace.
    pub path: Bytes,
    pub status: Status,
    /// Null for a binary file.
    pub added_lines: Option<u64>,
    pub removed_lines: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Undo {
    pub session: String,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Push {
    pub session: String,
    /// Default: the one that git would push to, or else the only one.
    pub remote: Option<String>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pushed {
    pub session: Session,
    pub remote: String,
    pub branch: String,
    pub commit: String,
    /// Its worktree has changes that the commit does not.
    pub has_uncommitted: bool,
}

/// For a person who starts a Session in a checkout that `other` is writing to.
pub fn sharing(other: SessionId) -> String {
    format!("{other} is writing to this checkout too. --base HEAD gives a Session a worktree of its own")
}
