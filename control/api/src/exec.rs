//! A command in the foreground.

use maia_plan::{Bytes, Inherited};
use maia_policy_compiler::Flags;
use serde::{Deserialize, Serialize};

use crate::Caller;

/// Comes with the descriptors that `input` and `outputs` speak of, in that order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exec {
    pub caller: Caller,
    pub flags: Flags,
    pub arguments: Vec<Bytes>,
    pub inherited: Inherited,
    pub input: Input,
    pub outputs: [Output; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    Null,
    Terminal,
    Pipe,
    /// A pipe, then the caller's file. The Session gets a read-only view of the file if one can be made.
    PipeOrFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Output {
    Null,
    Terminal,
    Pipe,
}

/// From the caller, after [`ExecEvent::Started`]. Closing the connection ends the Session.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExecInput {
    /// The terminal has its modes and size. A command with a terminal waits for this.
    Proceed,
    Signal(i32),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExecEvent {
    /// Comes with the terminal's master if there is a terminal, then the view of the file if one was made.
    Started,
    Stopped,
    Ended(ExecEnd),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExecEnd {
    Exited(u8),
    Signalled(i32),
    TimedOut,
}
