//! The journal. An event holds IDs and codes only.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::GateName;
use crate::session::Reason;
use crate::{ProjectId, Span, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub cursor: String,
    pub time: Time,
    pub code: Happening,
    /// The ID of the Session, Project, grant, hold, Connection, turn, approval or Routine. For a fire, its Routine's.
    pub subject: Option<String>,
    pub project_id: Option<ProjectId>,
    /// Why a Session ended.
    pub reason: Option<Reason>,
    /// What a start was refused for, or waits for.
    pub gate: Option<GateName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Happening {
    #[serde(rename = "node.started")]
    NodeStarted,
    #[serde(rename = "node.stopped")]
    NodeStopped,
    #[serde(rename = "project.registered")]
    ProjectRegistered,
    #[serde(rename = "project.renamed")]
    ProjectRenamed,
    #[serde(rename = "session.created")]
    SessionCreated,
    #[serde(rename = "session.resumed")]
    SessionResumed,
    #[serde(rename = "session.running")]
    SessionRunning,
    #[serde(rename = "session.entered")]
    SessionEntered,
    #[serde(rename = "session.stopping")]
    SessionStopping,
    #[serde(rename = "session.stopped")]
    SessionStopped,
    #[serde(rename = "session.failed")]
    SessionFailed,
    #[serde(rename = "session.renamed")]
    SessionRenamed,
    #[serde(rename = "session.archived")]
    SessionArchived,
    #[serde(rename = "session.reviewed")]
    SessionReviewed,
    #[serde(rename = "session.undone")]
    SessionUndone,
    #[serde(rename = "session.pushed")]
    SessionPushed,
    #[serde(rename = "session.queued")]
    SessionQueued,
    #[serde(rename = "session.admitted")]
    SessionAdmitted,
    #[serde(rename = "session.paused")]
    SessionPaused,
    #[serde(rename = "session.unpaused")]
    SessionUnpaused,
    #[serde(rename = "session.updated")]
    SessionUpdated,
    #[serde(rename = "session.granted")]
    SessionGranted,
    #[serde(rename = "session.revoked")]
    SessionRevoked,
    #[serde(rename = "session.out_of_memory")]
    SessionOutOfMemory,
    #[serde(rename = "admission.refused")]
    AdmissionRefused,
    #[serde(rename = "disk.low")]
    DiskLow,
    #[serde(rename = "grant.admitted")]
    GrantAdmitted,
    #[serde(rename = "grant.revoked")]
    GrantRevoked,
    #[serde(rename = "hold.placed")]
    HoldPlaced,
    #[serde(rename = "hold.released")]
    HoldReleased,
    #[serde(rename = "turn.queued")]
    TurnQueued,
    #[serde(rename = "turn.started")]
    TurnStarted,
    #[serde(rename = "turn.ended")]
    TurnEnded,
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.decided")]
    ApprovalDecided,
    #[serde(rename = "approval.withdrawn")]
    ApprovalWithdrawn,
    #[serde(rename = "connection.changed")]
    ConnectionChanged,
    #[serde(rename = "connection.removed")]
    ConnectionRemoved,
    #[serde(rename = "guard.set")]
    GuardSet,
    #[serde(rename = "routine.created")]
    RoutineCreated,
    #[serde(rename = "routine.paused")]
    RoutinePaused,
    #[serde(rename = "routine.resumed")]
    RoutineResumed,
    #[serde(rename = "routine.disabled")]
    RoutineDisabled,
    #[serde(rename = "fire.began")]
    FireBegan,
    #[serde(rename = "fire.succeeded")]
    FireSucceeded,
    #[serde(rename = "fire.skipped")]
    FireSkipped,
    #[serde(rename = "fire.failed")]
    FireFailed,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    /// A cursor, or `now`. Default: from the oldest event that is kept.
    pub since: Option<String>,
    pub limit: Option<u32>,
    /// If there is no event yet, wait this long for one.
    pub wait: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub items: Vec<Event>,
    /// Pass it as `since` to go on from here, now or later.
    pub cursor: String,
    /// The same, if more events are there already. Otherwise null.
    pub next_cursor: Option<String>,
    /// How many events after `since` were dropped by retention before they were read.
    pub gap: u64,
}
