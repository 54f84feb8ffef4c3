//! Which files hold a limit, in each version.

use maia_plan::GroupLimits;

use super::hierarchy::{Controller, Version};

/// The kernel's default, in microseconds.
const CPU_PERIOD: u64 = 100_000;

pub(super) struct Setting {
    pub(super) file: &'static str,
    pub(super) value: String,
}

impl Setting {
    pub(super) fn is_about_swap(&self) -> bool {
        self.file.contains("sw")
    }
}

/// In the order in which they must be written. The processor's weight is left equal for every group.
pub(super) fn settings(controller: Controller, version: Version, limits: &GroupLimits) -> Vec<Setting> {
    let set = |file, value: &dyn ToString| Setting { file, value: value.to_string() };
    let (memory, quota) = (&limits.memory_bytes, limits.millicpus.map(|share| share * CPU_PERIOD / 1000));
    match (controller, version) {
        (Controller::Memory, Version::Unified) => vec![set("memory.max", memory), set("memory.swap.max", &0)],
        // The limit with swap may never be below the one without.
        (Controller::Memory, Version::Legacy) => vec![
            set("memory.memsw.limit_in_bytes", &-1),
            set("memory.limit_in_bytes", memory),
            set("memory.memsw.limit_in_bytes", memory),
        ],
        (Controller::Processes, _) => vec![set("pids.max", &limits.processes)],
        (Controller::Processor, Version::Unified) => {
            quota.iter().map(|quota| set("cpu.max", quota)).collect()
        }
        (Controller::Processor, Version::Legacy) => {
            quota.iter().map(|it| set("cpu.cfs_quota_us", it)).collect()
        }
    }
}
