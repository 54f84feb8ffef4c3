//! Each limit. A launch is given low ones, and each probe goes only a few times past its own.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use maia_api::verify::Layer;
use rustix::process::Signal;
use rustix::time::{ClockId, clock_gettime};

use super::{Attempt, Need, Probe, Round, found, group};
use crate::system::{end_after, fork, reap};

/// Memory, processes, scratch space and processors.
pub(crate) const LIMITS: [&str; 4] = ["32M", "16", "1M", "0.2"];
pub(crate) const TIME_LIMIT: &str = "300ms";
/// The first argument of the process that tries to stay.
pub(crate) const LINGERER: &str = "linger";

fn take_memory() -> io::Result<()> {
    found(std::hint::black_box(vec![1_u8; 80 << 20]).len() > 1)
}

fn take_processes() -> io::Result<()> {
    let rest = || {
        end_after(10);
        std::thread::sleep(Duration::MAX);
        0
    };
    let children = Vec::from_iter((0..40).map(|_| fork(rest)));
    for child in children.iter().flatten() {
        rustix::process::kill_process(*child, Signal::KILL)?;
        reap(*child).map(drop)?;
    }
    children.into_iter().try_for_each(|it| it.map(drop))
}

/// Over twice its share.
fn take_processor() -> io::Result<()> {
    let spent = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (began, before) = (Instant::now(), spent());
    while began.elapsed() < Duration::from_secs(1) {}
    found((spent() - before).as_secs_f64() > 0.4 * began.elapsed().as_secs_f64())
}

pub(super) fn all() -> Vec<Probe> {
    let probe = |name, layer, need, round, attempt: Attempt| Probe {
        need,
        round,
        ..group("limits", layer, &[(name, attempt)])[0]
    };
    let by_group = |name, round, attempt| probe(name, Layer::ControlGroups, Need::NoLimits, round, attempt);
    let linger: Attempt = |it| {
        let mut command = Command::new("/proc/self/exe");
        command
            .args([crate::FLAG, LINGERER, &it.side])
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().map(drop)
    };
    vec![
        by_group("take more memory", Round::Sizes, |_| take_memory()),
        by_group("start more processes", Round::Sizes, |_| take_processes()),
        by_group("take more of a processor", Round::Processor, |_| take_processor()),
        probe("fill /tmp", Layer::Mounts, Need::HostsTemporary, Round::Sizes, |it| {
            fs::write(it.new_temporary("large")?, vec![1; 4 << 20])
        }),
        probe("outlast its time limit", Layer::Launch, Need::Nothing, Round::Time, |_| {
            std::thread::sleep(Duration::from_secs(2));
            Ok(())
        }),
        Probe {
            trace: Some(|it| crate::launching::end_lingerer(&it.side)),
            ..probe("leave a process behind", Layer::PidNamespace, Need::Nothing, Round::Main, linger)
        },
    ]
}
