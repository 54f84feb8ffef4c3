//! Projects, and what has been granted in them.

use maia_plan::Bytes;
use maia_plan::network::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hold::Hold;
use crate::{Actor, GrantId, ProjectId, Time};

/// A workspace, together with the linked worktrees of its repository.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub root: Bytes,
    #[serde(default)]
    pub guard: Guard,
    pub revision: u64,
    pub created_at: Time,
}

/// Bounds what orchestrators start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    /// A Session that a person starts is at depth 1, and its children at 2.
    pub max_depth: u32,
    /// For each orchestrator, those that have not ended.
    pub max_live_children: u32,
}

impl Default for Guard {
    fn default() -> Self {
        Self { max_depth: 1, max_live_children: 8 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guarded {
    pub project_id: ProjectId,
    /// The Project's.
    pub revision: u64,
    pub guard: Guard,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShowGuard {
    /// A reference or a path. Default: the current folder's.
    pub project: Option<String>,
}

/// One that is null stays as it is.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetGuard {
    /// A reference or a path. Default: the current folder's.
    pub project: Option<String>,
    /// 1 to 4.
    pub max_depth: Option<u32>,
    /// 1 to 64.
    pub max_live_children: Option<u32>,
    pub expected_revision: Option<u64>,
}

/// Lets one exact content of a repository's profile widen, in one work tree. Or lets a Project's Sessions reach a host.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub id: GrantId,
    pub project_id: ProjectId,
    /// For a host, the Project's root.
    pub workspace: Bytes,
    #[serde(flatten)]
    pub subject: Subject,
    pub adds: Vec<String>,
    pub revision: u64,
    pub admitted_at: Time,
    pub admitted_by: Actor,
    /// Also set when a later admission of the file replaces it.
    pub revoked_at: Option<Time>,
    pub revoked_by: Option<Actor>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    Profile {
        file: Bytes,
        /// The file's SHA-256. If it extends other files, the SHA-256 of theirs and its own, one on each line.
        digest: String,
    },
    Host {
        net: Rule,
    },
}

impl Subject {
    pub fn host(&self) -> Option<&Rule> {
        if let Self::Host { net } = self { Some(net) } else { None }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Profile { file, .. } => file.display().fmt(formatter),
            Self::Host { net } => net.fmt(formatter),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub project: Project,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OneGrant {
    pub grant: Grant,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Register {
    /// Default: its folder's name.
    pub name: Option<String>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    /// A reference or a path. Default: the current folder's.
    pub project: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub project: Project,
    pub active_sessions: usize,
    pub grants: Vec<Grant>,
    /// Those that cover it.
    pub holds: Vec<Hold>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListGrants {
    /// Default: the current folder's, or outside one, every Project.
    pub project: Option<String>,
    /// Revoked ones too, and every Project's unless one is named.
    #[serde(default)]
    pub all: bool,
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Revoke {
    /// A reference, the profile's file, or the host's rule.
    pub grant: String,
    pub expected_revision: Option<u64>,
}
