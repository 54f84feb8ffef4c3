//! Each of the Node's settings: its default, its key, its variable and its range.

use std::ops::RangeInclusive;
use std::time::Duration;

use maia_plan::network::Proxy;

use crate::diagnostic::Problem;
use crate::proxy::parse_proxy;
use crate::values::{parse_duration, parse_number, parse_size};

/// Those that are read once, when the Node starts. The ceiling is read at each launch.
#[derive(Clone, PartialEq)]
pub struct Settings {
    /// For each Session.
    pub max_output_bytes: u64,
    /// For all terminals together.
    pub max_terminal_history_bytes: u64,
    pub max_events: u64,
    pub event_retention: Duration,
    pub max_active_sessions: u64,
    pub is_headroom_enabled: bool,
    pub max_load_per_cpu: f64,
    pub min_memory_available_percent: f64,
    pub min_disk_free_percent: f64,
    pub max_memory_pressure_percent: f64,
    /// A Session whose memory has not grown for this long has settled.
    pub settling_time: Duration,
    /// For all Sessions together. Without one, it follows from the host's size.
    pub max_total_memory_bytes: Option<u64>,
    pub max_total_processes: Option<u64>,
    /// Without one, it follows from each volume's size.
    pub pause_below_disk_free_bytes: Option<u64>,
    pub upstream_proxy: Option<Proxy>,
    /// How long an executor or a model may be silent.
    pub agent_patience: Duration,
}

pub(crate) const DEFAULTS: Settings = Settings {
    max_output_bytes: 16 << 20,
    max_terminal_history_bytes: 128 << 20,
    max_events: 1_000_000,
    event_retention: Duration::from_hours(30 * 24),
    max_active_sessions: 8,
    is_headroom_enabled: true,
    max_load_per_cpu: 1.0,
    min_memory_available_percent: 10.0,
    min_disk_free_percent: 10.0,
    max_memory_pressure_percent: 25.0,
    settling_time: Duration::from_secs(30),
    max_total_memory_bytes: None,
    max_total_processes: None,
    pause_below_disk_free_bytes: None,
    upstream_proxy: None,
    agent_patience: Duration::from_mins(10),
};

type Apply = fn(&mut Settings, &str) -> Result<(), Problem>;

#[rustfmt::skip]
pub(crate) const TABLE: [(&str, &str, Apply); 16] = [
    ("maxOutput", "MAIA_NODE_MAX_OUTPUT",
        |it, text| size(text, 1 << 10..=1 << 40, "1KiB to 1TiB").map(|value| it.max_output_bytes = value)),
    ("maxTerminalHistory", "MAIA_NODE_MAX_TERMINAL_HISTORY",
        |it, text| size(text, 1 << 20..=1 << 40, "1MiB to 1TiB").map(|value| it.max_terminal_history_bytes = value)),
    ("maxEvents", "MAIA_NODE_MAX_EVENTS",
        |it, text| count(text, 1.0..=1e12).map(|value| it.max_events = value)),
    ("eventRetention", "MAIA_NODE_EVENT_RETENTION",
        |it, text| time(text).map(|value| it.event_retention = value)),
    ("maxActiveSessions", "MAIA_NODE_MAX_ACTIVE_SESSIONS",
        |it, text| count(text, 1.0..=1024.0).map(|value| it.max_active_sessions = value)),
    ("headroomEnabled", "MAIA_NODE_HEADROOM_ENABLED",
        |it, text| switch(text).map(|value| it.is_headroom_enabled = value)),
    ("maxLoadPerCpu", "MAIA_NODE_MAX_LOAD_PER_CPU",
        |it, text| number(text, 0.0..=1e12).map(|value| it.max_load_per_cpu = value)),
    ("minMemoryAvailablePercent", "MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT",
        |it, text| number(text, 0.0..=100.0).map(|value| it.min_memory_available_percent = value)),
    ("minDiskFreePercent", "MAIA_NODE_MIN_DISK_FREE_PERCENT",
        |it, text| number(text, 0.0..=100.0).map(|value| it.min_disk_free_percent = value)),
    ("maxMemoryPressurePercent", "MAIA_NODE_MAX_MEMORY_PRESSURE_PERCENT",
        |it, text| number(text, 0.0..=100.0).map(|value| it.max_memory_pressure_percent = value)),
    ("settlingTime", "MAIA_NODE_SETTLING_TIME",
        |it, text| time(text).map(|value| it.settling_time = value)),
    ("maxTotalMemory", "MAIA_NODE_MAX_TOTAL_MEMORY",
        |it, text| size(text, 16 << 20..=1 << 50, "16MiB up").map(|value| it.max_total_memory_bytes = Some(value))),
    ("maxTotalProcesses", "MAIA_NODE_MAX_TOTAL_PROCESSES",
        |it, text| count(text, 8.0..=4_194_304.0).map(|value| it.max_total_processes = Some(value))),
    ("pauseBelowDiskFree", "MAIA_NODE_PAUSE_BELOW_DISK_FREE",
        |it, text| size(text, 0..=1 << 50, "0 up").map(|value| it.pause_below_disk_free_bytes = Some(value))),
    ("upstreamProxy", "MAIA_NODE_UPSTREAM_PROXY",
        |it, text| parse_proxy(text).map(|value| it.upstream_proxy = value)),
    ("agentPatience", "MAIA_NODE_AGENT_PATIENCE",
        |it, text| time(text).map(|value| it.agent_patience = value)),
];

fn within<T>(value: T, is_in_range: bool, text: &str, range: &str) -> Result<T, Problem> {
    let problem = || Problem::new(format!("{text:?} is out of range"), format!("write {range}"));
    is_in_range.then_some(value).ok_or_else(problem)
}

fn size(text: &str, range: RangeInclusive<u64>, spelled: &str) -> Result<u64, Problem> {
    parse_size(text)
        .and_then(|bytes| within(bytes, range.contains(&bytes), text, &format!("a size from {spelled}")))
}

fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64, Problem> {
    let spelled = format!("a number from {} to {}", range.start(), range.end());
    parse_number(text).and_then(|number| within(number, range.contains(&number), text, &spelled))
}

fn count(text: &str, range: RangeInclusive<f64>) -> Result<u64, Problem> {
    number(text, range).and_then(|count| within(count as u64, count.fract() == 0.0, text, "a whole number"))
}

fn time(text: &str) -> Result<Duration, Problem> {
    parse_duration(text).and_then(|time| within(time, time.as_secs() > 0, text, "a duration from 1s up"))
}

fn switch(text: &str) -> Result<bool, Problem> {
    text.trim()
        .to_lowercase()
        .parse()
        .map_err(|_| Problem::new(format!("{text:?} is not true or false"), "write one of those"))
}
