//! The limits of the groups that this process is in. In a container they are the size of the host.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::hierarchy::{Controller, Hierarchy, Version};
use super::meters::MemoryMeter;

/// Of threads that are looked at, to count those that can run.
const MOST_THREADS: usize = 4096;

#[derive(Default)]
pub struct Bounds {
    /// Each group that has less memory than the host, with its limit.
    memory: Vec<(MemoryMeter, u64)>,
    /// The group with the fewest processors, with their number.
    processors: Option<(PathBuf, f64)>,
    pub processes: Option<u64>,
}

impl Bounds {
    pub fn find() -> Self {
        let mut bounds = Self::default();
        for Hierarchy { version, controllers, own, .. } in Hierarchy::find_all().unwrap_or_default() {
            for (controller, group) in
                controllers.iter().flat_map(|it| own.ancestors().map(move |group| (it, group)))
            {
                bounds.note(*controller, version, group);
            }
        }
        bounds
    }

    fn note(&mut self, controller: Controller, version: Version, group: &Path) -> Option<()> {
        // Where there is no limit, the file holds "max" or -1.
        let read = |name, word: usize| {
            fs::read_to_string(group.join(name)).ok()?.split_whitespace().nth(word)?.parse::<u64>().ok()
        };
        match controller {
            Controller::Memory => {
                let [total, limit, ..] = version.memory_files();
                let limit = read(limit, 0).filter(|limit| *limit < host_memory())?;
                let [total, kinds] = [total, "memory.stat"].map(|name| File::open(group.join(name)).ok());
                self.memory.push((MemoryMeter { total, kinds }, limit));
            }
            Controller::Processes => {
                self.processes = self.processes.into_iter().chain(read("pids.max", 0)).min()
            }
            Controller::Processor => {
                let (quota, period) = match version {
                    Version::Unified => (read("cpu.max", 0)?, read("cpu.max", 1)?),
                    Version::Legacy => (read("cpu.cfs_quota_us", 0)?, read("cpu.cfs_period_us", 0)?),
                };
                let count = quota as f64 / period as f64;
                self.processors.take_if(|(_, known)| *known > count);
                self.processors.get_or_insert((group.into(), count));
            }
            Controller::Disks => {}
        }
        None
    }

    /// The host's memory, or the limit where that is less.
    pub fn memory_bytes(&self) -> u64 {
        self.memory.iter().map(|(_, limit)| *limit).fold(host_memory(), u64::min)
    }

    /// `on_host`, or what the groups have left where that is less. `None` if one cannot be read.
    pub fn memory_available(&self, on_host: u64) -> Option<u64> {
        self.memory
            .iter()
            .try_fold(on_host, |least, (meter, limit)| Some(least.min(limit.saturating_sub(meter.read()?.0))))
    }

    pub fn processors(&self) -> Option<f64> {
        self.processors.as_ref().map(|(_, count)| *count)
    }

    /// The threads that are running or waiting to, in the group that bounds the processors. The kernel keeps a
    /// load average only for the whole host.
    pub fn busy_threads(&self) -> Option<usize> {
        let (mut groups, mut threads) = (vec![self.processors.as_ref()?.0.clone()], String::new());
        while let Some(group) = groups.pop() {
            threads.extend(
                ["cgroup.threads", "tasks"].iter().find_map(|name| fs::read_to_string(group.join(name)).ok()),
            );
            let inside = fs::read_dir(group).into_iter().flatten().flatten();
            groups.extend(
                inside.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
            );
        }
        let is_busy = |thread: &&str| {
            let status = fs::read_to_string(format!("/proc/{thread}/task/{thread}/stat")).unwrap_or_default();
            status.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'D']))
        };
        // This thread is one of them, and only because it is looking.
        (threads.lines().count() <= MOST_THREADS)
            .then(|| threads.lines().filter(is_busy).count().saturating_sub(1))
    }
}

fn host_memory() -> u64 {
    let host = rustix::system::sysinfo();
    host.totalram * u64::from(host.mem_unit)
}
