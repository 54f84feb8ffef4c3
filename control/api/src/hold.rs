//! Holds, which refuse new work.

use maia_plan::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, ConnectionId, HoldId, ProjectId, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub id: HoldId,
    /// With neither of these, it is on the whole Node.
    pub project_id: Option<ProjectId>,
    pub connection_id: Option<ConnectionId>,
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

impl Hold {
    /// In words.
    pub fn target(&self) -> String {
        let root = self.root.as_ref().map(|root| root.display().to_string());
        root.or(self.connection_id.map(|id| id.to_string())).unwrap_or("this Node".into())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub hold: Hold,
}

/// Takes one of `project`, `connection` and `thisNode`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Place {
    pub project: Option<String>,
    pub connection: Option<String>,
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
