//! Which files hold a limit, in each version.

use maia_plan::LiveLimits;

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

/// In the order in which they must be written. The weights for processors and disks are left equal for every group.
pub(super) fn settings(controller: Controller, version: Version, limits: &LiveLimits) -> Vec<Setting> {
    let set = |file, value: &dyn ToString| Setting { file, value: value.to_string() };
    let amount = match controller {
        Controller::Memory => limits.memory_bytes,
        Controller::Processes => limits.processes,
        Controller::Processor => limits.millicpus.map(|share| share * CPU_PERIOD / 1000),
        Controller::Disks => None,
    };
    let Some(amount) = &amount else { return Vec::new() };
    match (controller, version) {
        (Controller::Memory, Version::Unified) => vec![set("memory.max", amount), set("memory.swap.max", &0)],
        // The limit with swap may never be below the one without.
        (Controller::Memory, Version::Legacy) => vec![
            set("memory.memsw.limit_in_bytes", &-1),
            set("memory.limit_in_bytes", amount),
            set("memory.memsw.limit_in_bytes", amount),
        ],
        (Controller::Processes, _) => vec![set("pids.max", amount)],
        (Controller::Processor, Version::Unified) => vec![set("cpu.max", amount)],
        (Controller::Processor, Version::Legacy) => vec![set("cpu.cfs_quota_us", amount)],
        (Controller::Disks, _) => Vec::new(),
    }
}
