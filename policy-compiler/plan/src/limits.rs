use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// `None` runs without a control group.
    pub group: Option<GroupLimits>,
    /// The size of all scratch folders together.
    pub scratch_bytes: u64,
    pub timeout: Option<Duration>,
}

/// The limits that a control group enforces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GroupLimits {
    /// Memory and swap together.
    pub memory_bytes: u64,
    /// Processes and threads.
    pub processes: u64,
    /// Thousandths of a processor. Without it, only the group's weight applies.
    pub millicpus: Option<u64>,
}

/// The limits that can change while a sandbox runs. In a change, one that is null stays as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LiveLimits {
    pub memory_bytes: Option<u64>,
    pub processes: Option<u64>,
    /// Thousandths of a processor.
    pub millicpus: Option<u64>,
    pub timeout_ms: Option<u64>,
}

impl LiveLimits {
    /// With those of `earlier` where it has none.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            memory_bytes: self.memory_bytes.or(earlier.memory_bytes),
            processes: self.processes.or(earlier.processes),
            millicpus: self.millicpus.or(earlier.millicpus),
            timeout_ms: self.timeout_ms.or(earlier.timeout_ms),
        }
    }
}

impl From<GroupLimits> for LiveLimits {
    fn from(GroupLimits { memory_bytes, processes, millicpus }: GroupLimits) -> Self {
        Self { memory_bytes: Some(memory_bytes), processes: Some(processes), millicpus, timeout_ms: None }
    }
}

impl From<Limits> for LiveLimits {
    fn from(limits: Limits) -> Self {
        let timeout_ms = limits.timeout.map(|timeout| timeout.as_millis() as u64);
        Self { timeout_ms, ..limits.group.map(Self::from).unwrap_or_default() }
    }
}
