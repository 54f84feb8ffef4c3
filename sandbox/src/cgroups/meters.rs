//! A group's counters and its freezer, opened once. They work until the group is removed, for any process that
//! holds them.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

use maia_plan::Usage;
use rustix::fs::OFlags;

use super::hierarchy::{Controller, Version};
use super::{Parent, Tree};
use crate::files::open_exactly;

/// Holds the longest of the files, v1's memory.stat.
const FILE_BYTES: usize = 4096;

/// Each is absent where the host lacks it.
#[derive(Default)]
pub struct Meters {
    cpu: Option<File>,
    /// On v1. On v2 it is in `cpu`.
    throttling: Option<File>,
    memory: MemoryMeter,
    peak: Option<File>,
    events: Option<File>,
    processes: Option<File>,
    processes_peak: Option<File>,
    disks: Option<File>,
    freezer: Option<File>,
    /// With the greatest value that it takes.
    weight: (Option<File>, &'static str),
}

#[derive(Default)]
pub(super) struct MemoryMeter {
    pub(super) total: Option<File>,
    pub(super) kinds: Option<File>,
}

impl MemoryMeter {
    /// What cannot be given back, and the cache.
    pub(super) fn read(&self) -> Option<(u64, u64)> {
        let (total, kinds) = (number(&self.total)?, text(&self.kinds)?);
        // On v1 only the totals count the groups beneath.
        let kind = |name| field(&kinds, &format!("total_{name}")).or_else(|| field(&kinds, name));
        let cache = kind("active_file")? + kind("inactive_file")?;
        Some((total.saturating_sub(cache), cache))
    }
}

impl Version {
    /// The files of a group's memory in use, its limit, its peak and its kills.
    pub(super) fn memory_files(self) -> [&'static str; 4] {
        match self {
            Self::Unified => ["memory.current", "memory.max", "memory.peak", "memory.events"],
            Self::Legacy => [
                "memory.usage_in_bytes",
                "memory.limit_in_bytes",
                "memory.max_usage_in_bytes",
                "memory.oom_control",
            ],
        }
    }
}

impl Tree {
    /// Of the group `name`, or with "." of the parent.
    pub fn meters(&self, name: &str) -> Meters {
        let mut meters = Meters::default();
        for Parent { hierarchy, folder, .. } in &self.parents {
            let open_for = |file: &str, flags| {
                open_exactly(folder, format!("{name}/{file}"), flags).ok().map(File::from)
            };
            let open = |file: &str| open_for(file, OFlags::RDONLY);
            if hierarchy.version == Version::Unified {
                (meters.cpu, meters.freezer) = (open("cpu.stat"), open_for("cgroup.freeze", OFlags::WRONLY));
            }
            for controller in &hierarchy.controllers {
                match (controller, hierarchy.version) {
                    (Controller::Memory, version) => {
                        let [total, _, peak, events] = version.memory_files();
                        meters.memory = MemoryMeter { total: open(total), kinds: open("memory.stat") };
                        (meters.peak, meters.events) = (open(peak), open(events));
                    }
                    (Controller::Processes, _) => {
                        (meters.processes, meters.processes_peak) = (open("pids.current"), open("pids.peak"));
                    }
                    (Controller::Processor, Version::Legacy) => {
                        (meters.throttling, meters.weight) =
                            (open("cpu.stat"), (open_for("cpu.shares", OFlags::WRONLY), "102400"));
                    }
                    (Controller::Processor, Version::Unified) => {
                        meters.weight = (open_for("cpu.weight", OFlags::WRONLY), "10000")
                    }
                    (Controller::Disks, _) => meters.disks = open("io.stat"),
                }
            }
        }
        meters
    }
}

impl Meters {
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let Self { cpu, throttling, memory, peak, events, processes, processes_peak, disks, freezer, weight } =
            self;
        let files = [
            cpu,
            throttling,
            &memory.total,
            &memory.kinds,
            peak,
            events,
            processes,
            processes_peak,
            disks,
            freezer,
        ];
        files.into_iter().chain([&weight.0]).flatten().map(AsRawFd::as_raw_fd)
    }

    /// Only processor time, the peak of memory and the kills.
    pub fn glance(&self) -> Usage {
        let cpu = text(&self.cpu).unwrap_or_default();
        Usage {
            cpu_microseconds: field(&cpu, "usage_usec"),
            throttled_microseconds: field(&cpu, "throttled_usec").filter(|_| self.throttling.is_none()),
            memory_peak_bytes: number(&self.peak),
            memory_kills: text(&self.events).and_then(|events| field(&events, "oom_kill")),
            ..Usage::default()
        }
    }

    /// What its files in tmpfs hold.
    pub fn file_memory_bytes(&self) -> Option<u64> {
        field(&text(&self.memory.kinds)?, "shmem")
    }

    /// Less the cache.
    pub fn memory_bytes(&self) -> Option<u64> {
        Some(self.memory.read()?.0)
    }

    pub fn read(&self) -> Usage {
        let (glanced, disks) = (self.glance(), text(&self.disks));
        let legacy_throttling = || Some(field(&text(&self.throttling)?, "throttled_time")? / 1000);
        let moved = |key| {
            Some(
                disks
                    .as_ref()?
                    .split_whitespace()
                    .filter_map(|it| it.strip_prefix(key)?.parse::<u64>().ok())
                    .sum(),
            )
        };
        let (memory_bytes, cache_bytes) = self.memory.read().unzip();
        Usage {
            throttled_microseconds: glanced.throttled_microseconds.or_else(legacy_throttling),
            memory_bytes,
            cache_bytes,

            processes: number(&self.processes),
            processes_peak: number(&self.processes_peak),
            read_bytes: moved("rbytes="),
            written_bytes: moved("wbytes="),
            ..glanced
        }
    }

    /// For processes that have been killed. Each needs a processor to die, and would wait its turn among the busy.
    pub fn hasten(&self) {
        let _ = self.weight.0.as_ref().map(|file| file.write_all_at(self.weight.1.as_bytes(), 0));
    }

    /// No process of the group returns to its own code afterwards. SIGKILL still ends it.
    pub fn freeze(&self, is_frozen: bool) -> io::Result<()> {
        let freezer = self.freezer.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        freezer.write_all_at(if is_frozen { b"1" } else { b"0" }, 0)
    }
}

fn text(file: &Option<File>) -> Option<String> {
    let mut bytes = [0; FILE_BYTES];
    let length = file.as_ref()?.read_at(&mut bytes, 0).ok()?;
    Some(str::from_utf8(&bytes[..length]).ok()?.into())
}

fn number(file: &Option<File>) -> Option<u64> {
    text(file)?.trim().parse().ok()
}

/// The number after `key`, on the line that begins with it.
pub fn field(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.split_whitespace().next()?.parse().ok())
}
