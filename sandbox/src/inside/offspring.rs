//! Ends what a command has started lately, and spares the command.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use rustix::time::{ClockId, clock_gettime};

/// A process can fork while its siblings are killed.
const MOST_ROUNDS: usize = 8;

struct Process {
    parent: Pid,
    name: String,
    start_ticks: u128,
}

fn read(pid: Pid) -> Option<Process> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // Its name may hold anything, so the fields are counted from the end of that.
    let (name, fields) = stat.rsplit_once(')')?;
    let fields = Vec::from_iter(fields.split_whitespace());
    let parent = Pid::from_raw(fields.get(1)?.parse().ok()?)?;
    Some(Process { parent, name: name.split_once('(')?.1.into(), start_ticks: fields.get(19)?.parse().ok()? })
}

pub(super) fn kill_younger(command: Pid, age: Duration, spared: &str) {
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
    let least =
        now.saturating_sub(age).as_millis() * u128::from(rustix::param::clock_ticks_per_second()) / 1000;
    let mut killed = HashSet::new();
    for _ in 0..MOST_ROUNDS {
        let pids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        let all = HashMap::<_, _>::from_iter(pids.filter_map(|pid| Some((pid, read(pid)?))));
        // What a `session exec` runs is no work of the command's.
        let is_guests = |process| {
            let line = std::iter::successors(Some(process), |it: &&Process| all.get(&it.parent));
            line.take(all.len()).any(|it| it.name == "maia-attendant")
        };
        let doomed = all.iter().filter(|(pid, it)| {
            **pid != command && it.name != spared && it.start_ticks >= least && !is_guests(it)
        });
        let doomed = Vec::from_iter(doomed.map(|(pid, _)| *pid).filter(|pid| killed.insert(*pid)));
        if doomed.is_empty() {
            return;
        }
        doomed.into_iter().for_each(|pid| _ = rustix::process::kill_process(pid, Signal::KILL));
    }
}
