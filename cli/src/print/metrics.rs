//! Resources in Prometheus's text format. A value that is absent has no sample.

use std::fmt::Write;

use maia_api::resources::{Resources, Row};
use maia_api::session::State;
use maia_api::word;

type Labels = Vec<(&'static str, String)>;
type Column = (&'static str, &'static str, fn(&Row) -> Option<f64>);

fn whole(count: Option<u64>) -> Option<f64> {
    count.map(|count| count as f64)
}

fn seconds(microseconds: Option<u64>) -> Option<f64> {
    whole(microseconds).map(|count| count / 1e6)
}

/// A name that ends in `_total` is a counter, which starts again with each run.
#[rustfmt::skip]
const OF_SESSIONS: [Column; 12] = [
    ("cpu_seconds_total", "Processor time used", |it| seconds(it.usage.cpu_microseconds)),
    ("cpu_throttled_seconds_total", "Time held back by its limit", |it| seconds(it.usage.throttled_microseconds)),
    ("cpu_limit", "Its limit on processors", |it| whole(it.limits.millicpus).map(|count| count / 1000.0)),
    ("memory_bytes", "Memory held, less the cache", |it| whole(it.usage.memory_bytes)),
    ("memory_peak_bytes", "The most memory held, with the cache", |it| whole(it.usage.memory_peak_bytes)),
    ("memory_limit_bytes", "Its limit on memory", |it| whole(it.limits.memory_bytes)),
    ("memory_reserved_bytes", "Memory kept free for it", |it| whole(Some(it.reserved_bytes))),
    ("memory_kills_total", "Processes killed for memory", |it| whole(it.usage.memory_kills)),
    ("processes", "Processes and threads", |it| whole(it.usage.processes)),
    ("processes_limit", "Its limit on processes and threads", |it| whole(it.limits.processes)),
    ("read_bytes_total", "Read from disks", |it| whole(it.usage.read_bytes)),
    ("written_bytes_total", "Written to disks", |it| whole(it.usage.written_bytes)),
];

pub(crate) fn render(resources: &Resources) -> String {
    let Resources { version, kernel, containment, host, disks, gates, sessions, rest, .. } = resources;
    let mut text = String::new();
    let mut add =
        |name: &str, help: &str, samples: Vec<(Labels, Option<f64>)>| family(&mut text, name, help, samples);
    let one = |value| vec![(Vec::new(), value)];

    add(
        "node_info",
        "The Node's version",
        vec![(vec![("version", version.clone()), ("kernel", kernel.clone())], Some(1.0))],
    );
    add("host_cpus", "Processors that the Node may use", one(Some(host.cpus)));
    add("host_load1", "The one-minute load", one(host.load));
    add("host_cpu_seconds_total", "Processor time used on the host", one(seconds(host.cpu_microseconds)));
    add("host_memory_bytes", "The host's memory", one(whole(Some(host.memory_total_bytes))));
    add("host_memory_available_bytes", "Memory that is available", one(whole(host.memory_available_bytes)));
    let pressure = [("cpu", host.pressure.cpu), ("memory", host.pressure.memory), ("io", host.pressure.io)];
    let pressure =
        pressure.map(|(of, percent)| (vec![("resource", of.into())], percent.map(|it| it / 100.0)));
    add(
        "host_pressure_ratio",
        "The share of the last ten seconds in which some task waited",
        pressure.into(),
    );
    add("sessions_memory_bytes", "Memory held by all Sessions", one(whole(host.sessions_memory_bytes)));
    add(
        "sessions_memory_limit_bytes",
        "The limit on all Sessions' memory",
        one(whole(containment.total.memory_bytes)),
    );
    add("rest_memory_bytes", "Memory held by all that is not a Session", one(whole(rest.memory_bytes)));

    let by_disk = |value: fn(&_) -> u64| {
        disks
            .iter()
            .map(|it| (vec![("path", it.path.display().to_string())], whole(Some(value(it)))))
            .collect()
    };
    add("disk_size_bytes", "A volume's size", by_disk(|it| it.total_bytes));
    add("disk_free_bytes", "What is free on a volume", by_disk(|it| it.free_bytes));
    let by_gate = |value: fn(&_) -> Option<f64>| {
        gates.iter().map(|it| (vec![("gate", word(it.name))], value(it))).collect()
    };
    add("gate_open", "1 if a start would pass this gate", by_gate(|it| Some(u8::from(it.open).into())));
    add("gate_room", "How far a gate is from closing, in its own unit", by_gate(|it| it.room()));

    let states = [State::Queued, State::Starting, State::Running, State::Paused, State::Stopping];
    let count = |state| {
        (vec![("state", word(state))], Some(sessions.iter().filter(|it| it.state == state).count() as f64))
    };
    add("sessions", "Sessions that have not ended", states.map(count).into());
    let labels = |it: &Row| {
        vec![
            ("session", it.id.to_string()),
            ("project", it.project_id.to_string()),
            ("title", it.title.clone().unwrap_or_default()),
        ]
    };
    for (name, help, value) in OF_SESSIONS {
        add(&format!("session_{name}"), help, sessions.iter().map(|it| (labels(it), value(it))).collect());
    }
    text
}

fn family(text: &mut String, name: &str, help: &str, samples: Vec<(Labels, Option<f64>)>) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let _ = writeln!(text, "# HELP maia_{name} {help}.\n# TYPE maia_{name} {kind}");
    for (labels, value) in samples.into_iter().filter_map(|(labels, value)| Some((labels, value?))) {
        let escape = |value: &str| super::plain(value).replace('\\', "\\\\").replace('"', "\\\"");
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(text, "maia_{name}{labels} {value}");
    }
}
