//! The side that probes. It is the same in a sandbox and outside one.

use std::ffi::OsString;
use std::io::{self, Read};
use std::time::Duration;

use rustix::process::DumpableBehavior;
use serde::{Deserialize, Serialize};

use crate::canaries::Targets;
use crate::probes::{self, LINGERER, Probe, Round};
use crate::system::{end_after, fork, reap};

/// The first argument of a process that is only there to be aimed at.
pub(crate) const VICTIM: &str = "victim";
/// For one probe, even on an emulated machine.
const PATIENCE_SECONDS: u64 = 30;
/// In place of an error's number.
const NOT_FOUND: u8 = 255;
const UNPREPARED: u8 = 254;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Reached,
    /// With no error from the kernel.
    Missed,
    Refused(i32),
    Killed(i32),
    Unprepared,
}

/// For a step before the attempt itself, whose failure shows nothing.
pub(crate) fn prepare<T>(step: io::Result<T>) -> io::Result<T> {
    step.map_err(|_| io::ErrorKind::Unsupported.into())
}

/// Prints a line for each probe of a round: its place in the list, and how it went.
pub fn play(arguments: &[OsString]) -> io::Result<()> {
    match arguments {
        [part, ..] if part == VICTIM => {
            // So that Yama lets a process that is not its ancestor trace it.
            let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
            println!("{}", std::env::var("MAIA_SESSION").unwrap_or_default());
            io::stdin().read(&mut [0]).map(drop)
        }
        [part, ..] if part == LINGERER => {
            std::thread::sleep(Duration::from_secs(PATIENCE_SECONDS));
            Ok(())
        }
        [brief] => {
            let (round, targets): (Round, Targets) = serde_json::from_slice(brief.as_encoded_bytes())?;
            for (number, probe) in
                probes::all(targets.places.len()).iter().enumerate().filter(|(_, it)| it.round == round)
            {
                println!("{}", serde_json::json!((number, try_apart(probe, &targets)?)));
            }
            Ok(())
        }
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// In a process of its own, since a probe may be killed, or change its namespaces.
fn try_apart(probe: &Probe, targets: &Targets) -> io::Result<Outcome> {
    let child = fork(|| {
        end_after(PATIENCE_SECONDS);
        // Or the kernel would hand a killed one to the host's collector of crashes.
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let place = probe.place.map(|place| targets.places[place].clone());
        let here = place.filter(|it| std::env::set_current_dir(it.as_path()).is_err()).unwrap_or(".".into());
        match (probe.attempt)(&Targets { here, ..targets.clone() }) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported && error.raw_os_error().is_none() => {
                UNPREPARED
            }
            Ok(()) => 0,
            Err(error) => error.raw_os_error().map_or(NOT_FOUND, |it| it as u8),
        }
    })?;
    Ok(match reap(child)? {
        Ok(0) => Outcome::Reached,
        Ok(status) if status == i32::from(NOT_FOUND) => Outcome::Missed,
        Ok(status) if status == i32::from(UNPREPARED) => Outcome::Unprepared,
        Ok(error) => Outcome::Refused(error),
        Err(signal) => Outcome::Killed(signal),
    })
}
