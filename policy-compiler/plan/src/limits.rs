use std::time::Duration;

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
