//! Measures the host, its volumes and each sandbox.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use maia_api::resources::{Containment, Disk, Host, Pressure};
use maia_plan::{Bytes, LiveLimits, Usage};
use maia_policy_compiler::Settings;
use maia_sandbox::cgroups::{Bounds, Meters, Tree, field};
use maia_sandbox::wall;
use maia_supervisor_protocol::{Detail, Probe, Reading, SandboxId, SandboxReading};

/// Of a sandbox's processes whose own counters are added up.
const MOST_PROCESSES: usize = 256;

pub(crate) struct Gauges {
    pub(crate) bounds: Bounds,
    meters: HashMap<SandboxId, Meters>,
    parent: Option<Meters>,
}

impl Gauges {
    pub(crate) fn new() -> Self {
        Self { bounds: Bounds::find(), meters: HashMap::new(), parent: None }
    }

    /// The limits on all Sessions together: what there is, less a reserve for the rest of the host.
    pub(crate) fn total(&self, settings: &Settings) -> LiveLimits {
        const MIB: u64 = 1 << 20;
        let less_reserve = |all: u64, least: u64, most| all - (all / 10).clamp(least, most).min(all / 2);
        let read = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok();
        let own = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
        let table =
            [read("pid_max"), read("threads-max"), own, self.bounds.processes].into_iter().flatten().min();
        let memory = less_reserve(self.bounds.memory_bytes(), 256 * MIB, 8192 * MIB) / MIB * MIB;
        LiveLimits {
            memory_bytes: settings.max_total_memory_bytes.or(Some(memory)),
            processes: settings.max_total_processes.or(table.map(|table| less_reserve(table, 512, u64::MAX))),
            ..LiveLimits::default()
        }
    }

    pub(crate) fn read(&mut self, tree: Option<&Tree>, probe: &Probe) -> Reading {
        let read = |id: &SandboxId| {
            let (tree, name) = (tree?, id.to_string());
            let meters = self.meters.entry(*id).or_insert_with(|| tree.meters(&name));
            let mut usage = if matches!(probe.detail, Detail::Full | Detail::Writes) {
                meters.read()
            } else {
                meters.glance()
            };
            let wants_traffic = probe.detail == Detail::Writes
                || (probe.detail == Detail::Full && usage.read_bytes.is_none());
            let traffic = wants_traffic.then(|| traffic(&tree.processes(&name)?)).flatten();
            if usage.read_bytes.is_none() {
                (usage.read_bytes, usage.written_bytes) =
                    traffic.map(|[read, written, _]| (read, written)).unzip();
            }
            let file_memory_bytes =
                (probe.detail == Detail::Writes).then(|| meters.file_memory_bytes()).flatten();
            (usage != Usage::default()).then_some(SandboxReading {
                usage,
                file_memory_bytes,
                written_anywhere: traffic.map(|[.., any]| any),
            })
        };
        let sandboxes = probe.sandboxes.iter().map(read).collect();
        if probe.names_all {
            let running = HashSet::<_>::from_iter(&probe.sandboxes);
            self.meters.retain(|id, _| running.contains(id));
        }
        Reading {
            host: self.host(tree, probe.detail),
            disks: probe.folders.iter().map(disk).collect(),
            sandboxes,
        }
    }

    fn host(&mut self, tree: Option<&Tree>, detail: Detail) -> Host {
        let read = |name: &str| fs::read_to_string(format!("/proc/{name}")).ok();
        let is_wanted = matches!(detail, Detail::Headroom | Detail::Full);
        let if_wanted = |name: &str| is_wanted.then(|| read(name)).flatten();
        let pressure = |of| {
            if_wanted(&format!("pressure/{of}"))?
                .strip_prefix("some avg10=")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        };
        let online = rustix::thread::sched_getaffinity(None).map_or(1, |allowed| allowed.count());
        let cpus = self.bounds.processors().unwrap_or(f64::MAX).min(online.into());
        let load = if_wanted("loadavg").and_then(|text| text.split_whitespace().next()?.parse::<f64>().ok());
        // A container on a busy host is not busy for that.
        let load = load.map(|load| self.bounds.busy_threads().map_or(load, |busy| load.min(busy as f64)));
        let available = if_wanted("meminfo").and_then(|text| field(&text, "MemAvailable:"));
        let parent =
            tree.filter(|_| is_wanted).map(|tree| self.parent.get_or_insert_with(|| tree.meters(".")));
        Host {
            cpus,
            load,
            cpu_microseconds: (detail != Detail::Headroom).then(|| busy_time(&read("stat")?)).flatten(),
            cpu_percent: None,
            memory_total_bytes: self.bounds.memory_bytes(),
            memory_available_bytes: available
                .and_then(|kibibytes| self.bounds.memory_available(kibibytes << 10)),
            sessions_memory_bytes: parent.and_then(|meters| meters.memory_bytes()),
            pressure: Pressure { cpu: pressure("cpu"), memory: pressure("memory"), io: pressure("io") },
        }
    }
}

pub(crate) fn containment(tree: Option<&Tree>, total: LiveLimits, unit: Option<String>) -> Containment {
    Containment {
        landlock_abi: wall::abi().ok(),
        cgroup_version: tree.map(|tree| tree.version().into()),
        controllers: tree.into_iter().flat_map(Tree::controllers).map(String::from).collect(),
        can_pause: tree.is_some_and(Tree::can_freeze),
        total: tree.map(|_| total).unwrap_or_default(),
        unit,
    }
}

/// From /proc/stat: user, nice, system, irq and softirq.
fn busy_time(stat: &str) -> Option<u64> {
    let ticks: Vec<u64> =
        stat.lines().next()?.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let busy: u64 = [0, 1, 2, 5, 6].iter().map(|column| ticks.get(*column)).sum::<Option<u64>>()?;
    Some(busy * (1_000_000 / rustix::param::clock_ticks_per_second()))
}

/// Bytes read from disks, written to disks, and written anywhere. A process counts the children that it has reaped.
fn traffic(processes: &str) -> Option<[u64; 3]> {
    let counters = processes
        .lines()
        .take(MOST_PROCESSES)
        .filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/io")).ok());
    let each = counters
        .map(|text| ["read_bytes:", "write_bytes:", "wchar:"].map(|key| field(&text, key).unwrap_or(0)));
    each.reduce(|sum, more| std::array::from_fn(|at| sum[at] + more[at]))
}

fn disk(folder: &Bytes) -> Option<Disk> {
    let (volume, device) =
        (rustix::fs::statfs(folder.as_path()).ok()?, fs::metadata(folder.as_path()).ok()?.dev());
    let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize as u64);
    let (total_bytes, free_bytes) = (bytes(volume.f_blocks), bytes(volume.f_bavail));
    Some(Disk {
        path: folder.clone(),
        device,
        total_bytes,
        free_bytes,
        is_in_memory: volume.f_type == libc::TMPFS_MAGIC,
    })
}
