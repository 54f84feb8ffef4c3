//! Asks the supervisor for readings, and keeps what rates and reservations need of them. With no Session running,
//! nothing wakes.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use maia_api::SessionId;
use maia_api::resources::{Disk, Host};
use maia_plan::{Bytes, Usage};
use maia_supervisor_protocol::{Detail, Probe, Reading, Request, SandboxReading};
use tokio::time::Instant;

use super::disks::DiskGuard;
use crate::Result;
use crate::service::Service;
use crate::sessions::{self, Keeper};

/// Several periods of a limit on processors, in most of each of which a Session may be held still.
const SESSION_SPAN: Duration = Duration::from_millis(500);
/// Several ticks of the kernel's clock.
pub(super) const HOST_SPAN: Duration = Duration::from_millis(50);
const STALE: Duration = Duration::from_secs(5);
/// Less growth than this does not keep a Session from settling.
const GROWTH_BYTES: u64 = 4 << 20;

/// The largest are measured again for each start. The rest are a second old at most, which only overstates them.
const FRESH_RESERVATIONS: usize = 8;

/// The last two samples of processor time that lie far enough apart.
#[derive(Default)]
pub(crate) struct Rate([Option<(Instant, u64)>; 2]);

impl Rate {
    /// Returns the percentage of one processor, if there is a sample from at least `span` before.
    fn note(&mut self, now: Instant, microseconds: Option<u64>, span: Duration) -> Option<f64> {
        let used = microseconds?;
        if self.0[1].is_none_or(|(then, _)| now - then >= SESSION_SPAN) {
            self.0 = [self.0[1], Some((now, used))];
        }
        let (then, before) =
            self.0.into_iter().flatten().find(|(then, _)| (span..STALE).contains(&(now - *then)))?;
        Some(100.0 * used.saturating_sub(before) as f64 / (now - then).as_micros() as f64)
    }
}

/// What the governor keeps of one run.
#[derive(Default)]
pub(crate) struct Gauge {
    pub(crate) writable: Vec<Bytes>,
    rate: Rate,
    reserved_bytes: u64,
    /// The peak when it last grew, and when that was.
    growth: Option<(u64, Instant)>,
    peak_bytes: u64,
    /// What its writing is counted from.
    pub(super) baseline: Option<SandboxReading>,
    kills: u64,
}

impl Gauge {
    pub(crate) fn reserve(&mut self, bytes: u64) {
        self.reserved_bytes = bytes;
    }

    /// What it is still expected to take.
    pub(super) fn outstanding_bytes(&self) -> u64 {
        self.reserved_bytes.saturating_sub(self.peak_bytes)
    }

    fn note(&mut self, usage: &Usage, settling_time: Duration) -> Option<f64> {
        self.peak_bytes = usage.memory_peak_bytes.unwrap_or(0);
        self.growth.take_if(|(peak, _)| self.peak_bytes > *peak + GROWTH_BYTES);
        if self.growth.get_or_insert((self.peak_bytes, Instant::now())).1.elapsed() >= settling_time {
            self.reserved_bytes = 0;
        }
        self.rate.note(Instant::now(), usage.cpu_microseconds, SESSION_SPAN)
    }
}

pub(super) struct Sample {
    pub(super) host: Host,
    /// Each folder that was looked at, the Node's home first.
    pub(super) disks: Vec<(Bytes, Option<Disk>)>,
    pub(super) runs: Vec<Run>,
}

pub(super) struct Run {
    pub(super) id: SessionId,
    pub(super) keeper: Rc<Keeper>,
    pub(super) reading: Option<SandboxReading>,
    pub(super) cpu_percent: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Reach<'a> {
    Everything,
    Volumes,
    /// What a start in this workspace depends on.
    StartIn(&'a Bytes),
}

pub(super) async fn sample(service: &Service, detail: Detail, reach: Reach<'_>) -> Result<Sample> {
    let mut keepers = Vec::from_iter(service.live.keepers.borrow().clone());
    let mut folders = match reach {
        Reach::StartIn(workspace) => vec![workspace.clone()],
        _ => keepers.iter().flat_map(|(_, keeper)| keeper.gauge.borrow().writable.clone()).collect(),
    };
    match reach {
        Reach::Everything => {}
        Reach::Volumes => keepers.clear(),
        Reach::StartIn(_) => {
            keepers.retain(|(_, keeper)| keeper.gauge.borrow().outstanding_bytes() > 0);
            keepers.sort_by_key(|(_, keeper)| Reverse(keeper.gauge.borrow().outstanding_bytes()));
            keepers.truncate(FRESH_RESERVATIONS);
        }
    }
    let names_all = keepers.len() == service.live.keepers.borrow().len();
    let (sandboxes, runs): (Vec<_>, Vec<_>) =
        keepers.into_iter().filter_map(|(id, keeper)| Some((keeper.sandbox()?, (id, keeper)))).unzip();
    folders.sort();
    folders.dedup();
    folders.insert(0, service.node.home.path().into());

    let probe = Probe { detail, sandboxes, names_all, folders: folders.clone() };
    let Reading { mut host, sandboxes, disks } = service.supervisor.ask(Request::Measure(probe)).await?;
    host.cpu_percent =
        service.live.host_rate.borrow_mut().note(Instant::now(), host.cpu_microseconds, HOST_SPAN);
    let runs = runs.into_iter().zip(sandboxes).map(|((id, keeper), reading)| {
        let usage = reading.map(|reading| reading.usage).unwrap_or_default();
        let cpu_percent = keeper.gauge.borrow_mut().note(&usage, service.node.settings.settling_time);
        if let Some(kills) = usage.memory_kills
            && std::mem::replace(&mut keeper.gauge.borrow_mut().kills, kills) < kills
        {
            sessions::record_kills(service, id, &usage);
        }
        Run { id, keeper, reading, cpu_percent }
    });
    Ok(Sample { host, disks: folders.into_iter().zip(disks).collect(), runs: runs.collect() })
}

/// Before a limit changes, so that a kill is put down to the limit that caused it.
pub(crate) async fn catch_up(service: &Service) -> Result<()> {
    sample(service, Detail::Glance, Reach::Everything).await.map(drop)
}

pub(crate) async fn sample_for_ever(service: &'static Service) {
    let (mut guard, mut last) = (DiskGuard::default(), Instant::now());
    loop {
        // A Session that is new may write to a volume that needs a closer watch.
        let (is_idle, enlisted) =
            (service.live.keepers.borrow().is_empty(), service.live.enlisted.notified());
        if is_idle {
            // Or the supervisor would hold the counters of those that ended last, and the kernel their groups.
            let _ = catch_up(service).await;
            enlisted.await;
        } else {
            let _ = tokio::time::timeout_at(last + guard.interval(), enlisted).await;
        }
        // Out of the way of the launch that woke it.
        tokio::time::sleep(DiskGuard::SHORTEST_INTERVAL).await;
        let is_due = last.elapsed() >= guard.interval();
        last = if is_due { Instant::now() } else { last };
        if let Ok(sample) =
            sample(service, guard.detail(), if is_due { Reach::Everything } else { Reach::Volumes }).await
        {
            guard.review(service, &sample);
        }
    }
}

#[test]
fn readings_that_are_too_close_or_too_far_apart_give_no_rate() {
    let (mut rate, start) = (Rate::default(), Instant::now());
    let readings = [(0, 0), (5, 0), (500, 100), (505, 101), (1000, 350), (9000, 400), (9005, 400)];
    let rates = readings.map(|(at, used_ms)| {
        rate.note(start + Duration::from_millis(at), Some(used_ms * 1000), SESSION_SPAN)
    });
    assert_eq!(rates, [None, None, Some(20.0), Some(20.0), Some(50.0), None, None]);
}
