//! Whether there is room for one more Session.

use maia_api::event::Happening;
use maia_api::resources::{Gate, GateName, Host};
use maia_api::{Code, Error};
use maia_plan::{Bytes, LiveLimits};
use maia_supervisor_protocol::Detail;

use super::sampling::{Reach, Sample, sample};
use crate::service::Service;
use crate::store::{Durability, Told};
use crate::{Result, sessions};

/// For a command that has not run before: a thirty-second of the host's memory, up to this.
const DEFAULT_RESERVATION_BYTES: u64 = 256 << 20;

/// A measurement of the host. It is judged with the Sessions as they are at that later moment, with no wait before
/// the commit, so of a burst of starts each sees those before it.
pub(crate) struct Headroom(pub(super) Option<Sample>);

impl Headroom {
    pub(crate) async fn measure(service: &Service, workspace: &Bytes) -> Result<Self> {
        if !service.node.settings.is_headroom_enabled {
            return Ok(Self(None));
        }
        sample(service, Detail::Headroom, Reach::StartIn(workspace)).await.map(|sample| Self(Some(sample)))
    }

    /// The first that is closed to a Session that would reserve `wanted_bytes`.
    pub(crate) fn closed_gate(&self, service: &'static Service, wanted_bytes: u64) -> Result<Option<Gate>> {
        sessions::record_foreground(service);
        Ok(gates(service, self.0.as_ref(), wanted_bytes)?.into_iter().find(|gate| !gate.open))
    }

    /// Raises the event too.
    pub(crate) fn refusal(service: &Service, gate: Gate) -> Error {
        let told = Told { gate: Some(gate.name), ..Told::of(Happening::AdmissionRefused) };
        let _ = service.write(Durability::Written, |store| store.tell_all(told));
        let setting = match gate.name {
            GateName::Cpu => "maxLoadPerCpu",
            GateName::Memory => "minMemoryAvailablePercent",
            GateName::MemoryPressure => "maxMemoryPressurePercent",
            GateName::Disk => "minDiskFreePercent",
            GateName::Cap | GateName::Queue | GateName::Hold => "maxActiveSessions",
            GateName::Connection => "what `maia connection capacity set` sets",
        };
        let next_step =
            format!("try again, or add --queue to wait for room; the Node's setting is {setting}");
        Error {
            gate: Some(gate.into()),
            ..Error::new(Code::Saturated, format!("no room for a Session. {gate}"), next_step)
        }
    }
}

pub(super) fn gates(service: &Service, sample: Option<&Sample>, wanted_bytes: u64) -> Result<Vec<Gate>> {
    let (settings, active) = (&service.node.settings, sessions::count_holding_room(&service.store)?);
    let mut gates =
        vec![Gate::new(GateName::Cap, Some((active + 1) as f64), settings.max_active_sessions as f64)];
    let Some(Sample { host, disks, .. }) = sample.filter(|_| settings.is_headroom_enabled) else {
        return Ok(gates);
    };

    let keepers = service.live.keepers.borrow();
    let others: u64 = keepers.values().map(|keeper| keeper.gauge.borrow().outstanding_bytes()).sum();
    // Alone, a command that needs more than there is still gets its try, or it could never start.
    let reserved = (others + if active > 0 { wanted_bytes } else { 0 }) as f64;
    let percent = |available: u64, total: u64| 100.0 * (available as f64 - reserved).max(0.0) / total as f64;
    let mut memory = host.memory_available_bytes.map(|available| percent(available, host.memory_total_bytes));
    if let Some((total, held)) = settings.max_total_memory_bytes.zip(host.sessions_memory_bytes) {
        memory = memory.map(|memory| memory.min(percent(total.saturating_sub(held), total)));
    }
    let mut free = disks.iter().map(|(_, disk)| disk.as_ref()?.free_percent());
    let disk = free.try_fold(100.0, |least: f64, free| Some(least.min(free?)));

    gates.push(Gate::new(GateName::Cpu, host.load.map(|load| load / host.cpus), settings.max_load_per_cpu));
    gates.push(Gate::new(GateName::Memory, memory, settings.min_memory_available_percent));
    // These two are off at the end of their range, for hosts that cannot measure them.
    let (pressure, least_free) = (settings.max_memory_pressure_percent, settings.min_disk_free_percent);
    gates.extend(
        (pressure < 100.0).then(|| Gate::new(GateName::MemoryPressure, host.pressure.memory, pressure)),
    );
    gates.extend((least_free > 0.0).then(|| Gate::new(GateName::Disk, disk, least_free)));
    Ok(gates)
}

/// The most that the same command has recently needed, and no more than its limit.
pub(crate) fn reservation_for(
    service: &Service,
    headroom: &Headroom,
    command: &str,
    limits: &LiveLimits,
) -> Result<u64> {
    let Some(Sample { host, .. }) = &headroom.0 else { return Ok(0) };
    let (recent,): (Option<u64>,) =
        service.store.one("SELECT max(bytes) FROM peaks WHERE command = ?", [command])?;
    let expected = recent.unwrap_or(default_reservation(host));
    Ok(expected.min(limits.memory_bytes.unwrap_or(u64::MAX)))
}

pub(super) fn default_reservation(host: &Host) -> u64 {
    DEFAULT_RESERVATION_BYTES.min(host.memory_total_bytes / 32)
}
