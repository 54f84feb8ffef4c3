use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a sandbox has used. A value that could not be measured is null.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub cpu_microseconds: Option<u64>,
    /// How long its own limit on processors has held it back.
    pub throttled_microseconds: Option<u64>,
    /// Less the cache.
    pub memory_bytes: Option<u64>,
    /// Files that the kernel keeps in memory, and can drop.
    pub cache_bytes: Option<u64>,
    /// With the cache.
    pub memory_peak_bytes: Option<u64>,
    /// Processes that the kernel killed for memory.
    pub memory_kills: Option<u64>,
    /// With threads.
    pub processes: Option<u64>,
    pub processes_peak: Option<u64>,
    /// From and to disks.
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
}
