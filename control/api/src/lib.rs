//! The Node's operations, with their inputs, results and errors. Data only.
//!
//! On the Node's socket a caller sends one [`Request`] and gets one [`Reply`], each a line of JSON. After
//! [`Operation::Exec`] the connection stays open for [`ExecInput`]s and further replies.
#![forbid(unsafe_code)]

mod error;
mod exec;
mod home;

use std::ffi::OsStr;
use std::path::Path;

use maia_plan::Bytes;
use maia_policy_compiler as policy;
use serde::{Deserialize, Serialize};

pub use error::{Code, Error};
pub use exec::{Exec, ExecEnd, ExecEvent, ExecInput, Input, Output};
pub use home::Home;

pub const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request<T = Operation> {
    pub version: u32,
    pub operation: T,
}

pub type Reply = Result<Outcome, Error>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    #[serde(rename = "node.status")]
    NodeStatus,
    /// The connection closes when the Node is gone.
    #[serde(rename = "node.stop")]
    NodeStop { sessions: bool },
    #[serde(rename = "node.check")]
    NodeCheck,
    #[serde(rename = "policy.list")]
    PolicyList { caller: Caller },
    #[serde(rename = "policy.show")]
    PolicyShow { caller: Caller, flags: policy::Flags },
    #[serde(rename = "policy.check")]
    PolicyCheck { caller: Caller, profile: Bytes },
    #[serde(rename = "policy.init")]
    PolicyInit { caller: Caller, name: Option<String> },
    #[serde(rename = "policy.explain")]
    PolicyExplain { caller: Caller, flags: policy::Flags, operation: policy::Operation, path: Bytes },
    #[serde(rename = "exec")]
    Exec(Exec),
}

impl Operation {
    /// These keep their form, so that any version can see and stop a Node of any other.
    pub fn suits_every_version(&self) -> bool {
        matches!(self, Self::NodeStatus | Self::NodeStop { .. })
    }
}

/// The Node uses nothing of its own environment on a caller's behalf.
#[derive(Debug, Serialize, Deserialize)]
pub struct Caller {
    pub folder: Bytes,
    /// The folder's device and inode, to catch a Node that sees another one at that path.
    pub identity: (u64, u64),
    pub environment: Vec<(Bytes, Bytes)>,
}

impl Caller {
    pub fn variable(&self, name: &OsStr) -> Option<&OsStr> {
        self.environment.iter().find(|(known, _)| known.0 == name).map(|(_, value)| &**value)
    }

    /// The path in a variable, unless it is empty.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.variable(name.as_ref()).filter(|value| !value.is_empty()).map(Path::new)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Status(NodeStatus),
    Stopped(NodeStopped),
    Checks(Vec<Check>),
    Profiles(Vec<policy::ListedProfile>),
    Policy(policy::Report),
    Created(String),
    Explanation(policy::Explanation),
    Exec(ExecEvent),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub version: String,
    pub pid: i32,
    pub uptime_seconds: u64,
    pub sessions: usize,
    /// The groups that hold every Session's. Empty where the Node has none.
    pub control_groups: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStopped {
    pub sessions_ended: usize,
    pub sessions_left: usize,
}

/// One thing that a launch needs: what was found, or what is lacking and the fix.
#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub finding: Result<String, Error>,
}
