//! Times whole processes, taking turns so that a change in the machine's load falls on all alike.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;

/// Long enough for what the last command left to the kernel, or to the Node, to be done.
const SETTLE: Duration = Duration::from_millis(200);
pub(crate) const APART: Duration = Duration::from_millis(20);

/// In milliseconds.
#[derive(Clone, Default)]
pub(crate) struct Samples(pub(crate) Vec<f64>);

impl Samples {
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }
}

pub(crate) fn time(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let status = command.status().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() {
        Ok(started.elapsed().as_secs_f64() * 1000.0)
    } else {
        Err(format!("{command:?}: {status}").into())
    }
}

/// In each of `rounds`, each command has a turn of `runs`, with `gap` after every run.
pub(crate) fn take_turns<const N: usize>(
    mut commands: [Command; N],
    (rounds, runs): (usize, usize),
    gap: Duration,
) -> Result<[Samples; N]> {
    let mut samples = std::array::from_fn(|_| Samples::default());
    commands.iter_mut().try_for_each(|command| time(command).map(drop))?;
    for _ in 0..rounds {
        for (command, samples) in commands.iter_mut().zip(&mut samples) {
            sleep(SETTLE);
            for _ in 0..runs {
                samples.0.push(time(command)?);
                sleep(gap);
            }
        }
    }
    Ok(samples)
}
