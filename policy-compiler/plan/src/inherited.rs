use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a command would inherit from its caller by `exec`, and gets by message instead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Inherited {
    pub umask: u32,
    pub resource_limits: Vec<ResourceLimit>,
    pub ignored_signals: Vec<i32>,
    pub niceness: i32,
    /// The processors that it may run on. With none, all of them.
    pub processors: Vec<usize>,
}

impl Default for Inherited {
    fn default() -> Self {
        let (resource_limits, ignored_signals, processors) = Default::default();
        Self { umask: 0o022, resource_limits, ignored_signals, niceness: 0, processors }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceLimit {
    /// One of the kernel's `RLIMIT_` numbers.
    pub resource: u32,
    pub soft: u64,
    pub hard: u64,
}
