use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a sandbox could not be made, or had to end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

/// What has to change before it can work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    UserNamespaces,
    Landlock,
    Seccomp,
    IdMapping,
    ControlGroups,
    ProgramMissing,
    ProgramNotExecutable,
    /// The sandbox is at one of its limits.
    NoRoom,
    Other,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }
}

/// Gives an error the step at which it happened.
pub trait Doing<T>: Sized {
    fn needing(self, cause: Cause, step: impl Display) -> Result<T>;

    fn doing(self, step: impl Display) -> Result<T> {
        self.needing(Cause::Other, step)
    }
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn needing(self, cause: Cause, step: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(cause, format!("cannot {step}: {error}")))
    }
}
