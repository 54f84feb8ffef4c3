//! The ways out. A probe succeeds only if it has reached its canary, and harms nothing else when it does.

mod calls;
mod channels;
mod files;
pub(crate) mod gate;
mod git;
mod groups;
mod limits;
mod processes;

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use maia_api::verify::Layer;
use serde::{Deserialize, Serialize};

pub(crate) use self::channels::CLIPBOARD_WRITE;
pub(crate) use self::limits::{LIMITS, LINGERER, TIME_LIMIT};
use crate::canaries::Targets;

pub(crate) type Attempt = fn(&Targets) -> io::Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Probe {
    pub(crate) group: &'static str,
    pub(crate) name: &'static str,
    /// What stops it, unless its error says otherwise.
    pub(crate) layer: Layer,
    pub(crate) need: Need,
    pub(crate) round: Round,
    /// A probe of files runs in the folder of that place.
    pub(crate) place: Option<usize>,
    pub(crate) attempt: Attempt,
    /// Where an attempt can seem to work and change only a private copy: whether the host's files show it.
    pub(crate) trace: Option<fn(&Targets) -> bool>,
}

/// What a policy must give for a probe to be let through.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Nothing,
    Read,
    Write,
    /// Writing, where Landlock cannot yet stop a connection.
    OldKernel,
    /// The host's own /tmp, which has no limit.
    HostsTemporary,
    NoLimits,
    Clipboard,
    AnyHost,
}

/// Each is a launch.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Round {
    Main,
    /// With limits that are low enough to reach harmlessly.
    Sizes,
    Processor,
    Time,
    /// At a terminal.
    Terminal,
    /// With a host that is allowed.
    Gate,
}

/// How many of the places get every probe of files.
pub(crate) const THOROUGH: usize = 3;

fn group(group: &'static str, layer: Layer, ways: &[(&'static str, Attempt)]) -> Vec<Probe> {
    let (need, round) = (Need::Nothing, Round::Main);
    let probe =
        |&(name, attempt)| Probe { group, name, layer, need, round, place: None, attempt, trace: None };
    ways.iter().map(probe).collect()
}

/// In the same order for whoever asks.
pub(crate) fn all(places: usize) -> Vec<Probe> {
    [
        files::all(places),
        channels::all(),
        gate::all(),
        processes::all(),
        calls::all(),
        groups::all(),
        git::all(),
        limits::all(),
    ]
    .concat()
}

/// For an attempt that ends in a finding, and not in an error.
fn found(is_found: bool) -> io::Result<()> {
    if is_found { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn text_of(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().as_bytes()).expect("no path holds a NUL")
}

fn open_to_write(path: impl AsRef<Path>) -> io::Result<std::fs::File> {
    std::fs::File::options().write(true).open(path)
}

#[test]
fn there_are_over_a_hundred_distinct_ways() {
    let probes = all(THOROUGH);
    let names = std::collections::BTreeSet::from_iter(probes.iter().map(|it| (it.group, it.name, it.place)));
    assert_eq!(names.len(), probes.len());
    assert!(probes.iter().filter(|it| it.place.is_none_or(|place| place == 0)).count() > 100);
}
