//! Pauses the Sessions that are writing to a volume that is about to fill.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::resources::Disk;
use maia_supervisor_protocol::{Detail, SandboxReading};

use super::sampling::{Run, Sample};
use crate::service::Service;
use crate::sessions;
use crate::store::{Durability, Told};

const LONGEST_INTERVAL: Duration = Duration::from_millis(950);
/// The closer a volume is to its floor, the more often it is looked at: as if it were filling this fast.
const FASTEST_BYTES_A_SECOND: f64 = 2e9;
/// The floor is a twentieth of a volume, up to this.
const DEFAULT_FLOOR_BYTES: u64 = 1 << 30;
/// How many intervals ahead the present rate is carried.
const LOOKAHEAD: u64 = 3;
/// Less than this since the volume became low is a few log lines, and not what fills a disk.
const LEAST_WRITE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct DiskGuard {
    /// By device.
    free_bytes: HashMap<u64, u64>,
    low: HashSet<u64>,
    /// Above its floor, on the volume that has least.
    least_room_bytes: Option<u64>,
    /// Reading every process's counters is worth it only while a volume that is close is shrinking.
    is_counting: bool,
}

impl DiskGuard {
    /// It is added to every interval.
    pub(super) const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

    pub(super) fn interval(&self) -> Duration {
        let seconds = self.least_room_bytes.unwrap_or(0) as f64 / FASTEST_BYTES_A_SECOND;
        Duration::from_secs_f64(seconds).min(LONGEST_INTERVAL)
    }

    pub(super) fn detail(&self) -> Detail {
        if self.is_counting { Detail::Writes } else { Detail::Glance }
    }

    pub(super) fn review(&mut self, service: &Service, sample: &Sample) {
        let volumes =
            sample.disks.iter().filter_map(|(_, disk)| disk.as_ref().filter(|disk| disk.total_bytes > 0));
        let volumes: HashMap<_, _> = volumes.rev().map(|disk| (disk.device, disk)).collect();
        let before = std::mem::replace(
            &mut self.free_bytes,
            volumes.values().map(|it| (it.device, it.free_bytes)).collect(),
        );
        self.low.retain(|device| volumes.contains_key(device));
        (self.least_room_bytes, self.is_counting) = (Some(u64::MAX), false);
        for disk in volumes.into_values() {
            let setting = service.node.settings.pause_below_disk_free_bytes;
            let floor = setting.unwrap_or(DEFAULT_FLOOR_BYTES.min(disk.total_bytes / 20));
            if floor == 0 {
                continue;
            }
            let (room, earlier) = (disk.free_bytes.saturating_sub(floor), before.get(&disk.device));
            let lost = earlier.map_or(0, |earlier| earlier.saturating_sub(disk.free_bytes));
            self.least_room_bytes = self.least_room_bytes.min(Some(room));
            self.is_counting |=
                (room as f64) < 4.0 * FASTEST_BYTES_A_SECOND && (earlier.is_none() || lost > 0);
            if room > LOOKAHEAD * lost {
                self.low.remove(&disk.device);
                continue;
            }
            if self.low.insert(disk.device) {
                let _ =
                    service.write(Durability::Written, |store| store.tell_all(Told::of(Happening::DiskLow)));
            }
            for run in sample
                .runs
                .iter()
                .filter(|run| growth(run, disk) >= Some(LEAST_WRITE_BYTES) && can_write(run, disk, sample))
            {
                sessions::pause_for_volume(service, run.id, &run.keeper, &disk.path);
                run.keeper.gauge.borrow_mut().baseline = run.reading;
            }
        }
        for run in &sample.runs {
            let (baseline, counted) = (
                &mut run.keeper.gauge.borrow_mut().baseline,
                run.reading.filter(|it| it.written_anywhere.is_some()),
            );
            // While a volume is low the count runs on, so that a slow writer is found too.
            *baseline = if self.low.is_empty() { counted } else { baseline.or(counted) };
        }
    }
}

/// What the run has written since its baseline, to a volume of that kind.
fn growth(run: &Run, disk: &Disk) -> Option<u64> {
    let (now, before) = (run.reading?, run.keeper.gauge.borrow().baseline?);
    let gain = |of: fn(&SandboxReading) -> Option<u64>| Some(of(&now)?.saturating_sub(of(&before)?));
    // Files in memory are written as pipes are, and unlike what goes down a pipe they stay charged to the Session.
    if disk.is_in_memory {
        gain(|it| it.written_anywhere).min(gain(|it| it.file_memory_bytes))
    } else {
        gain(|it| it.usage.written_bytes)
    }
}

/// Every Session has its private home on the Node's volume.
fn can_write(run: &Run, disk: &Disk, sample: &Sample) -> bool {
    let writable = &run.keeper.gauge.borrow().writable;
    let folders = sample
        .disks
        .iter()
        .enumerate()
        .filter(|(index, (folder, _))| *index == 0 || writable.contains(folder));
    folders.filter_map(|(_, (_, disk))| disk.as_ref()).any(|own| own.device == disk.device)
}
