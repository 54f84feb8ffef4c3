//! Holds, which refuse new work.

use maia_plan::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, HoldId, ProjectId, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub id: HoldId,
    /// Null for the whole Node.
    pub project_id: Option<ProjectId>,
    /// The Project's folder. Every workspace beneath it is held too.
    pub root: Option<Bytes>,
    pub reason: String,
    /// Whether it ended the work that was running.
    pub stop: bool,
    pub revision: u64,
    pub placed_at: Time,
    pub placed_by: Actor,
    pub released_at: Option<Time>,
    pub released_by: Option<Actor>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub hold: Hold,
}

/// Takes either `project` or `thisNode`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Place {
    pub project: Option<String>,
    #[serde(default)]
    pub this_node: bool,
    pub reason: String,
    /// Also end the work that is running.
    #[serde(default)]
    pub stop: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Release {
    pub hold: String,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Released ones too.
    #[serde(default)]
    pub all: bool,
    pub limit: Option<u32>,
    pub after: Option<String>,
}
