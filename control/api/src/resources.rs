//! The host's room, and where it goes.

use std::fmt;

use maia_plan::{Bytes, LiveLimits, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::session::State;
use crate::{ProjectId, SessionId, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Top {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Metrics {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exposition {
    /// In Prometheus's text format.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Observe {
    /// Default: every Session that has not ended.
    #[serde(default)]
    pub sessions: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observed {
    pub items: Vec<Row>,
}

/// A value that could not be measured is null, and `absent` says why.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    pub version: String,
    pub kernel: String,
    pub containment: Containment,
    pub host: Host,
    /// The Node's own volume first, then those that Sessions can write to.
    pub disks: Vec<Disk>,
    pub gates: Vec<Gate>,
    pub sessions: Vec<Row>,
    /// All that is not a Session.
    pub rest: Rest,
    pub absent: Vec<String>,
}

/// What holds for every Session, beside its namespaces and seccomp.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Containment {
    pub landlock_abi: Option<u32>,
    /// `v2`, `v1` or `hybrid`.
    pub cgroup_version: Option<String>,
    pub controllers: Vec<String>,
    pub can_pause: bool,
    /// The limits on all Sessions together.
    pub total: LiveLimits,
    /// The Node's systemd service, if it has one.
    pub unit: Option<String>,
}

/// In a container, its limits are the host's size.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub cpus: f64,
    /// The one-minute load.
    pub load: Option<f64>,
    /// Since the boot.
    pub cpu_microseconds: Option<u64>,
    /// Of one processor.
    pub cpu_percent: Option<f64>,
    pub memory_total_bytes: u64,
    pub memory_available_bytes: Option<u64>,
    /// What all Sessions hold together, less their cache.
    pub sessions_memory_bytes: Option<u64>,
    pub pressure: Pressure,
}

impl Host {
    pub fn memory_used_bytes(&self) -> Option<u64> {
        self.memory_available_bytes.map(|available| self.memory_total_bytes.saturating_sub(available))
    }
}

/// The percentage of the last ten seconds in which some task waited.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pressure {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub io: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    /// A folder on it.
    pub path: Bytes,
    pub device: u64,
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub is_in_memory: bool,
}

impl Disk {
    pub fn free_percent(&self) -> Option<f64> {
        (self.total_bytes > 0).then(|| 100.0 * self.free_bytes as f64 / self.total_bytes as f64)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub id: SessionId,
    pub project_id: ProjectId,
    pub title: Option<String>,
    pub arguments: Vec<String>,
    pub state: State,
    /// Its executor waits for a person.
    pub needs_attention: bool,
    pub started_at: Option<Time>,
    pub waiting_for: Option<Gate>,
    pub limits: LiveLimits,
    /// Of one processor, over the last second or so.
    pub cpu_percent: Option<f64>,
    /// Memory that is kept free for it, until it has used that much or settled.
    pub reserved_bytes: u64,
    pub usage: Usage,
    /// In words, if the kernel has killed a process of it for memory.
    pub out_of_memory: Option<String>,
    pub absent: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rest {
    pub cpu_percent: Option<f64>,
    pub memory_bytes: Option<u64>,
}

/// One condition for a start.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub name: GateName,
    /// Null if it could not be measured, which closes the gate.
    pub measured: Option<f64>,
    pub required: f64,
    pub open: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateName {
    /// The Sessions that would be active, with the new one. At most `required`.
    Cap,
    /// The load for each processor. At most `required`.
    Cpu,
    /// The percentage that is available, less what is reserved. At least `required`.
    Memory,
    /// A percentage of time. At most `required`.
    MemoryPressure,
    /// The percentage that is free. At least `required`.
    Disk,
    /// The Sessions that are ahead in the queue. None.
    Queue,
    /// The holds that cover it. None.
    Hold,
    /// The Sessions that would use its Connection, with the new one. At most `required`.
    Connection,
}

impl Gate {
    pub fn new(name: GateName, measured: Option<f64>, required: f64) -> Self {
        let gate = Self { name, measured, required, open: false };
        Self { open: gate.room().is_some_and(|room| room >= 0.0), ..gate }
    }

    /// How far it is from closing. Equality passes.
    pub fn room(&self) -> Option<f64> {
        let is_floor = matches!(self.name, GateName::Memory | GateName::Disk);
        self.measured
            .map(|measured| if is_floor { measured - self.required } else { self.required - measured })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (name, required) = (crate::word(self.name).replace('_', " "), self.required);
        let Some(measured) = self.measured else { return write!(formatter, "{name}: it cannot be measured") };

        match self.name {
            GateName::Cap | GateName::Connection => {
                write!(
                    formatter,
                    "{name}: at most {required} may be active, and it would be number {measured}"
                )
            }
            GateName::Cpu => write!(
                formatter,
                "{name}: the load is {measured:.2} for each processor, and may be {required}"
            ),
            GateName::Memory => write!(
                formatter,
                "{name}: {measured:.1}% would be available after its own and others' reservations, and {required}% must be"
            ),
            GateName::MemoryPressure => write!(
                formatter,
                "{name}: tasks wait for memory {measured:.1}% of the time, and may {required}%"
            ),
            GateName::Disk => write!(
                formatter,
                "{name}: {measured:.1}% is free on its workspace's volume or the Node's, and {required}% must be"
            ),
            GateName::Queue => write!(formatter, "{name}: earlier Sessions are waiting"),
            GateName::Hold => write!(formatter, "{name}: see `maia hold list`"),
        }
    }
}

/// Says which limit made the kernel kill, and how to raise it.
pub fn out_of_memory(usage: &Usage, limits: &LiveLimits) -> Option<String> {
    let kills = usage.memory_kills.filter(|kills| *kills > 0)?;
    let killed =
        if kills == 1 { "a process was killed".into() } else { format!("{kills} processes were killed") };
    // A large allocation can fail a little short of the limit.
    let own =
        limits.memory_bytes.filter(|limit| usage.memory_peak_bytes.is_none_or(|peak| peak >= limit / 10 * 9));
    Some(match own.map(maia_policy_compiler::format_size) {
        Some(limit) => {
            format!("out of memory: {killed} at the Session's limit of {limit}; raise it with --memory")
        }
        None => format!(
            "out of memory: {killed} because all Sessions together, or the host, ran out; run fewer at once, or raise maxTotalMemory"
        ),
    })
}
