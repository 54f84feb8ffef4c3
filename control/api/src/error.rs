use std::fmt::Display;

use maia_policy_compiler::{Diagnostic, Diagnostics, Subject};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub next_step: String,
    pub retryable: bool,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    PolicyInvalid,
    ConfigurationInvalid,
    IncompatibleVersion,
    PolicyWidens,
    CeilingExceeded,
    WorkspaceRefused,
    NodeUnavailable,
    CgroupDelegationUnavailable,
    HostUserNamespacesRestricted,
    IdmapUnsupported,
    LandlockUnavailable,
    SeccompUnavailable,
    CommandNotFound,
    CommandNotExecutable,
    TimedOut,
    SessionLost,
    Failed,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, next_step: impl Into<String>) -> Self {
        let retryable = code == Code::NodeUnavailable;
        Self {
            code,
            message: message.into(),
            next_step: next_step.into(),
            retryable,
            diagnostics: Vec::new(),
        }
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
