use serde::{Deserialize, Serialize};

/// What a command would inherit from its caller by `exec`, and gets by message instead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inherited {
    pub umask: u32,
    pub resource_limits: Vec<ResourceLimit>,
    pub ignored_signals: Vec<i32>,
    pub niceness: i32,
    /// The processors that it may run on.
    pub processors: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimit {
    /// One of the kernel's `RLIMIT_` numbers.
    pub resource: u32,
    pub soft: u64,
    pub hard: u64,
}
