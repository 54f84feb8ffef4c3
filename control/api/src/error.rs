use std::fmt::Display;

use maia_policy_compiler::{Diagnostic, Diagnostics, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::Gate;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub next_step: String,
    pub retryable: bool,
    /// What it is about: the candidates for a reference, a hold, a Session that could not start.
    pub ids: Vec<String>,
    /// What was closed, when a start was refused for lack of room.
    pub gate: Option<Box<Gate>>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    RequestTooLarge,
    UnknownMethod,
    AmbiguousReference,
    CommandConflict,
    ConfirmationRequired,
    WrongState,
    NotATerminal,
    NotAnExecutor,
    TurnNotQueued,
    TurnQueueFull,
    TurnFailed,
    ApprovalClosed,
    ApprovalRequestChanged,
    ConnectionRequired,
    ConnectionDenied,
    RoleDenied,
    GuardDepthExceeded,
    GuardLiveChildrenExceeded,
    ExecutorFailed,
    RoutineScheduleInvalid,
    RoutineIntervalTooShort,
    RoutineNotActive,
    RoutineBusy,
    FireFailed,
    PolicyInvalid,
    ConfigurationInvalid,
    IncompatibleVersion,
    IncompatibleStore,
    NotFound,
    Saturated,
    Held,
    StaleRevision,
    StalePreview,
    OutcomeUnknown,
    Declined,
    PolicyWidens,
    CeilingExceeded,
    WorkspaceRefused,
    PortTaken,
    NodeUnavailable,
    NodeAlreadyRunning,
    CgroupDelegationUnavailable,
    HostUserNamespacesRestricted,
    IdmapUnsupported,
    LandlockUnavailable,
    SeccompUnavailable,
    CommandNotFound,
    CommandNotExecutable,
    TimedOut,
    SessionLost,
    ReceiptsBroken,
    StoreFailed,
    GitFailed,
    UndoConflict,
    Failed,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, next_step: impl Into<String>) -> Self {
        use Code::*;
        let retryable = matches!(
            code,
            NodeUnavailable
                | Saturated
                | Held
                | RoutineBusy
                | StaleRevision
                | StalePreview
                | OutcomeUnknown
                | GuardLiveChildrenExceeded
        );
        Self {
            code,
            message: message.into(),
            next_step: next_step.into(),
            retryable,
            ids: Vec::new(),
            gate: None,
            diagnostics: Vec::new(),
        }
    }

    pub fn invalid(message: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message, next_step)
    }

    pub fn unconfirmed(method: &str) -> Self {
        let next_step = "see what it does with --dry-run, then pass --yes, or pipe `--json --dry-run` into --confirm-stdin";
        Self::new(Code::ConfirmationRequired, format!("{method} must be confirmed"), next_step)
    }

    pub fn about(mut self, id: impl Display) -> Self {
        self.ids.push(id.to_string());
        self
    }

    /// For `map_err`, where the system refused `step` and nothing more is known.
    pub fn during<E: Display>(step: impl Display) -> impl FnOnce(E) -> Self {
        move |error| {
            Self::new(Code::Failed, format!("cannot {step}: {error}"), "`maia doctor` checks this host")
        }
    }
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        let diagnostics = diagnostics.into_sorted();
        let codes = [
            (Subject::Settings, Code::ConfigurationInvalid),
            (Subject::Policy, Code::PolicyInvalid),
            (Subject::Widening, Code::PolicyWidens),
            (Subject::Ceiling, Code::CeilingExceeded),
            (Subject::Connection, Code::ConnectionDenied),
        ];
        let first = |(subject, code)| Some((diagnostics.iter().find(|it| it.subject == subject)?, code));
        let (first, code) = codes.into_iter().find_map(first).expect("a refused policy has a diagnostic");
        let message = match diagnostics.len() - 1 {
            0 => first.message.clone(),
            more => format!("{} (and {more} more)", first.message),
        };
        let error = Self::new(code, message, &first.suggestion);
        Self { diagnostics, ..error }
    }
}
