//! Routines, and their fires. In each input, `routine` is an ID, a unique prefix of one, a unique name, or `last`.

use maia_plan::{Bytes, Usage};
use maia_policy_compiler::{Flags, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::{Executor, Tokens};
use crate::resources::Gate;
use crate::{Actor, Error, FireId, ProjectId, RoutineId, SessionId, Span, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Routine {
    pub id: RoutineId,
    pub project_id: ProjectId,
    pub name: String,
    pub state: State,
    /// Rises when a person changes it, and not when it fires.
    pub revision: u64,
    pub expression: String,
    pub timezone: String,
    pub in_words: String,
    /// Null unless it is active.
    pub next_fire_at: Option<Time>,
    pub folder: Bytes,
    /// For reading: at most 4 KiB of the command, as text.
    pub arguments: Vec<String>,
    pub executor: Option<Executor>,
    pub model: Option<String>,
    /// What each fire's worktree is made from. Null where it works in the folder itself.
    pub base: Option<String>,
    pub time_limit: Span,
    pub gate: Option<String>,
    pub push: Option<Destination>,
    pub on_failure: Option<String>,
    /// Of the policy as it was confirmed.
    pub profile_digest: String,
    pub created_at: Time,
    pub created_by: Actor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RoutineState")]
pub enum State {
    Active,
    Paused,
    /// For good.
    Disabled,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    pub remote: String,
    /// Without any credentials. A fire pushes only while the remote still has these.
    pub addresses: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fire {
    pub id: FireId,
    pub routine_id: RoutineId,
    pub trigger: Trigger,
    /// Its slot, or the last of those that it makes up for. For a manual fire, when it was asked for.
    pub scheduled_at: Time,
    /// The slots that passed while the Node was down or the machine slept, up to 100,000.
    pub missed_slots: u32,
    pub outcome: Outcome,
    /// Why it was skipped, or has failed.
    pub reason: Option<Reason>,
    /// The same in words.
    pub detail: Option<String>,
    /// What it is queued for, or was when it gave up.
    pub waiting_for: Option<Gate>,
    pub session_id: Option<SessionId>,
    pub began_at: Time,
    pub ended_at: Option<Time>,
    /// How long its Session ran, once that has ended.
    pub duration_ms: Option<u64>,
    pub usage: Option<Usage>,
    pub tokens: Option<Tokens>,
    /// Its worktree's.
    pub branch: Option<String>,
    pub pushed_commit: Option<String>,
    /// Why the command for failures did not succeed.
    pub on_failure_error: Option<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Cron,
    Manual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has no Session yet. Its gate may be running.
    Launching,
    Queued,
    Running,
    Succeeded,
    Skipped,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FireReason")]
pub enum Reason {
    /// The fire before it was still at work.
    Overlap,
    GateEmpty,
    /// The Routine was paused or disabled before the Session had started.
    RoutineNotActive,
    GateFailed,
    Held,
    /// There was no room before the next slot.
    Saturated,
    ProjectGone,
    LaunchFailed,
    /// By its exit status or a signal.
    CommandFailed,
    TurnFailed,
    Memory,
    TimeLimit,
    /// By a person or a hold.
    Stopped,
    /// Its keeper was killed, or the host was restarted. It is not run again.
    SessionLost,
    PushFailed,
}

impl Reason {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Overlap | Self::GateEmpty | Self::RoutineNotActive => Outcome::Skipped,
            _ => Outcome::Failed,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Create {
    pub name: String,
    pub schedule: Schedule,
    pub template: Template,
    #[serde(default)]
    pub paused: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Five cron fields, or a name such as `@daily`.
    pub expression: String,
    /// An IANA name. Default: the host's.
    pub timezone: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Template {
    /// The program and its arguments. For `claude-code` and `codex-cli`, only further arguments.
    #[serde(default)]
    pub arguments: Vec<Bytes>,
    pub executor: Option<Executor>,
    pub model: Option<String>,
    /// An executor needs one.
    pub message: Option<String>,
    #[serde(default)]
    pub policy: Flags,
    /// Work in the checkout itself, and not in a worktree.
    #[serde(default)]
    pub no_base: bool,
    /// A shell command that runs first. Unless it prints something, no Session starts.
    pub gate: Option<String>,
    /// Push each fire's branch, if it has commits.
    #[serde(default)]
    pub push: bool,
    /// Default: the one that git would push to, or else the only one.
    pub remote: Option<String>,
    /// A shell command that gets a failed fire's record on its standard input.
    pub on_failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Created {
    pub routine: Routine,
    /// Set if the Node would not come back after a reboot.
    pub suggestion: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct One {
    pub routine: Routine,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OneFire {
    pub fire: Fire,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Default: the current folder's, or outside one, every Project.
    pub project: Option<String>,
    /// Disabled Routines too, and every Project's unless one is named.
    #[serde(default)]
    pub all: bool,
    pub state: Option<State>,
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    #[serde(flatten)]
    pub routine: Routine,
    pub last_fire: Option<Fire>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub routine: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Shown {
    pub routine: Routine,
    /// An executor's. Null once the Routine is disabled.
    pub message: Option<String>,
    /// What `profileDigest` is the digest of.
    pub policy: Report,
    /// The last 20, newest first.
    pub fires: Vec<Fire>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub routine: String,
    /// Default: the newest, once none is under way.
    pub fire: Option<FireId>,
    pub timeout: Option<Span>,
}

macro_rules! about_one {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            pub routine: String,
            pub expected_revision: Option<u64>,
        }
    )*};
}

about_one!(Pause, Resume, Disable, Run);
