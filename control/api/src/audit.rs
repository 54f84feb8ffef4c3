//! `session audit`.

use maia_policy_compiler::Report;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::denial::Denials;
use crate::receipt::Receipt;
use crate::resources::Row;
use crate::session::Session;
use crate::work::Differences;
use crate::{List, project};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    /// An ID, a unique prefix of one, a unique title, or `last`.
    pub session: String,
}

/// All but its files and its receipts are of its last run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Audited {
    pub session: Session,
    pub policy: Option<Report>,
    /// The admissions and the remembered hosts that its policy rests on, revoked since or not.
    pub grants: Vec<project::Grant>,
    /// What it was refused, and the hosts that it reached.
    pub denials: Denials,
    pub changes: Option<Differences>,
    /// Why `changes` is null.
    pub changes_absent: Option<String>,
    pub usage: Row,
    /// Of the changes to it, its turns and its approvals. The newest 1000.
    pub receipts: List<Receipt>,
}
