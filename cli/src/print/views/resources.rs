use maia_api::resources::{Containment, Gate, GateName, Host, Observed, Resources, Row};
use maia_api::word;
use maia_plan::{LiveLimits, Usage};

use super::{fields, line, listing, short};

/// Stands for a value that was not measured.
const ABSENT: &str = "-";
const HEAD: [&str; 11] =
    ["ID", "STATE", "CPU", "THROTTLED", "MEMORY", "PEAK", "LIMIT", "PROCS", "READ", "WRITTEN", "NAME"];

pub(crate) fn size(bytes: Option<u64>) -> String {
    let Some(bytes) = bytes else { return ABSENT.into() };
    let units = [(40, 'T'), (30, 'G'), (20, 'M'), (10, 'K')];
    let Some((shift, unit)) = units.into_iter().find(|(shift, _)| bytes >> shift > 0) else {
        return bytes.to_string();
    };
    let count = bytes as f64 / (1u64 << shift) as f64;
    format!("{count:.*}{unit}", usize::from(count < 10.0))
}

pub(crate) fn percent(value: Option<f64>) -> String {
    value.map_or(ABSENT.into(), |value| format!("{value:.0}%"))
}

pub(crate) fn count(value: Option<impl ToString>) -> String {
    value.map_or(ABSENT.into(), |value| value.to_string())
}

pub(crate) fn seconds(microseconds: Option<u64>) -> String {
    microseconds.map_or(ABSENT.into(), |count| format!("{:.1}s", count as f64 / 1e6))
}

pub(crate) fn name(row: &Row) -> String {
    super::session::cut(&row.title.clone().unwrap_or_else(|| row.arguments.join(" ")))
}

pub(crate) fn usage(usage: &Usage) -> String {
    format!(
        "cpu {}, throttled {}, peak memory {}, peak processes {}, read {}, written {}",
        seconds(usage.cpu_microseconds),
        seconds(usage.throttled_microseconds),
        size(usage.memory_peak_bytes),
        count(usage.processes_peak),
        size(usage.read_bytes),
        size(usage.written_bytes)
    )
}

pub(crate) fn limits(limits: &LiveLimits) -> String {
    let span = |ms| maia_api::Span(std::time::Duration::from_millis(ms));
    let parts = [
        limits.memory_bytes.map(|it| format!("memory {}", maia_policy_compiler::format_size(it))),
        limits.millicpus.map(|it| format!("cpus {}", it as f64 / 1000.0)),
        limits.processes.map(|it| format!("processes {it}")),
        limits.timeout_ms.map(|it| format!("timeout {}", span(it))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn cells(row: &Row) -> [String; 11] {
    let used = &row.usage;
    [
        short(row.id),
        word(row.state),
        percent(row.cpu_percent),
        seconds(used.throttled_microseconds),
        size(used.memory_bytes),
        size(used.memory_peak_bytes),
        size(row.limits.memory_bytes),
        count(used.processes),
        size(used.read_bytes),
        size(used.written_bytes),
        name(row),
    ]
}

/// What a table has no room for.
pub(crate) fn remarks(row: &Row) -> impl Iterator<Item = String> {
    let absent =
        row.absent.iter().filter(|_| row.started_at.is_some()).map(|why| format!("not measured: {why}"));
    row.waiting_for
        .iter()
        .map(|gate| format!("waits for {gate}"))
        .chain(row.needs_attention.then(|| "needs attention: maia session approval list".into()))
        .chain(row.out_of_memory.clone())
        .chain(absent)
}

fn notes(rows: &[Row]) -> String {
    rows.iter().flat_map(|row| remarks(row).map(|remark| line(&short(row.id), &remark))).collect()
}

pub(crate) fn observed(observed: &Observed) -> String {
    listing(HEAD, observed.items.iter().map(cells), &None) + &notes(&observed.items)
}

/// A gate's measured value, its bound, and the room that is left.
pub(crate) fn gate(gate: &Gate) -> [String; 3] {
    let spell = |value: Option<f64>| match (value, gate.name) {
        (None, _) => ABSENT.into(),
        (Some(value), GateName::Cpu) => format!("{value:.2}"),
        (Some(value), GateName::Memory | GateName::MemoryPressure | GateName::Disk) => format!("{value:.1}%"),
        (Some(value), _) => value.to_string(),
    };
    // The cap is measured with the Session that would start.
    let own = f64::from(u8::from(gate.name == GateName::Cap));
    let bound = if matches!(gate.name, GateName::Memory | GateName::Disk) { "at least" } else { "at most" };
    let room = if gate.open { spell(gate.room().map(|room| room + own)) } else { "none".into() };
    [
        spell(gate.measured.map(|measured| measured - own)),
        format!("{bound} {}", spell(Some(gate.required))),
        room,
    ]
}

fn containment(it: &Containment) -> String {
    let groups = it.cgroup_version.as_ref().map_or("no control groups".into(), |version| {
        format!(
            "cgroup {version} ({}{})",
            it.controllers.join(", "),
            if it.can_pause { ", freezer" } else { "" }
        )
    });
    format!("namespaces, seccomp, Landlock ABI {}, {groups}", count(it.landlock_abi))
}

pub(crate) fn pressure(Host { pressure, .. }: &Host) -> String {
    format!("cpu {}, memory {}, io {}", percent(pressure.cpu), percent(pressure.memory), percent(pressure.io))
}

pub(crate) fn resources(resources: &Resources) -> String {
    let Resources { version, kernel, host, disks, gates, sessions, rest, absent, .. } = resources;
    let unit = resources.containment.unit.as_ref().map(|unit| format!(", as {unit}")).unwrap_or_default();
    let load = count(host.load.map(|load| format!("{load:.2}")));
    let head = [
        ("Node", format!("{version}, on Linux {kernel}{unit}")),
        ("Containment", containment(&resources.containment)),
        ("All Sessions", limits(&resources.containment.total)),
        (
            "Processors",
            format!("{}, with {} of one in use, and a load of {load}", host.cpus, percent(host.cpu_percent)),
        ),
        (
            "Memory",
            format!(
                "{} available of {}",
                size(host.memory_available_bytes),
                size(Some(host.memory_total_bytes))
            ),
        ),
        ("Pressure", pressure(host)),
    ];
    let disks = disks.iter().map(|it| {
        (
            "Disk",
            format!(
                "{} free of {}, at {}",
                size(Some(it.free_bytes)),
                size(Some(it.total_bytes)),
                it.path.display()
            ),
        )
    });
    let gates = gates.iter().map(|it| {
        let [measured, bound, room] = gate(it);
        [word(it.name).replace('_', " "), measured, bound, room]
    });
    let mut other: [String; 11] = Default::default();
    (other[0], other[2], other[4]) =
        ("everything else".into(), percent(rest.cpu_percent), size(rest.memory_bytes));
    format!(
        "{}\n{}\n{}{}",
        fields(head.into_iter().chain(disks).chain(absent.iter().map(|why| ("Not measured", why.clone())))),
        listing(["GATE", "NOW", "ALLOWED", "ROOM"], gates, &None),
        listing(HEAD, sessions.iter().map(cells).chain([other]), &None),
        notes(sessions)
    )
}
