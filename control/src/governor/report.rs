//! Shows where the host's room goes.

use std::collections::HashSet;

use maia_api::agent::Activity;
use maia_api::resources::{Observe, Observed, Read, Resources, Rest, Row};
use maia_api::session::{Session, State};
use maia_api::{Error, Time};
use maia_supervisor_protocol::Detail;

use super::gates::{default_reservation, gates};
use super::sampling::{HOST_SPAN, Reach, Sample, sample};
use crate::service::{Call, Service};
use crate::{Result, sessions};

const MOST_OBSERVED: usize = 1000;

pub(crate) async fn resources(call: &Call<'_>, _: Read) -> Result<Resources> {
    let service = call.service;
    let mut taken = sample(service, Detail::Full, Reach::Everything).await?;
    if taken.host.cpu_percent.is_none() {
        tokio::time::sleep(HOST_SPAN).await;
        taken = sample(service, Detail::Full, Reach::Everything).await?;
    }
    let sessions: Vec<_> =
        sessions::active(&service.store)?.into_iter().map(|it| row(service, it, &taken)).collect();
    // As for a new command whose workspace is on the Node's volume.
    let others = taken.disks.split_off(1);
    let gates = gates(service, Some(&taken), default_reservation(&taken.host))?;
    let (host, disks) = (taken.host, [taken.disks, others].concat());

    let of_sessions: f64 = sessions.iter().filter_map(|row| row.cpu_percent).sum();
    let used = host.memory_used_bytes();
    let rest = Rest {
        cpu_percent: host
            .cpu_percent
            .filter(|_| service.node.containment.can_pause)
            .map(|all| (all - of_sessions).max(0.0)),
        memory_bytes: used.zip(host.sessions_memory_bytes).map(|(used, held)| used.saturating_sub(held)),
    };
    let mut absent = reasons([
        (host.load.is_none(), "load: /proc/loadavg cannot be read"),
        (host.cpu_percent.is_none(), "processor time: /proc/stat cannot be read"),
        (
            host.memory_available_bytes.is_none(),
            "available memory: /proc/meminfo or a control group cannot be read",
        ),
        (host.pressure.memory.is_none(), "pressure: the kernel has no /proc/pressure; boot it with psi=1"),
        (host.sessions_memory_bytes.is_none(), "the Sessions' share: the Node has no control group"),
        (
            !service.node.containment.can_pause,
            "the Sessions' processor time: the Node has no cgroup v2 group",
        ),
    ]);
    let unread = disks.iter().filter(|(_, disk)| disk.is_none());
    absent.extend(
        unread.map(|(folder, _)| format!("the disk of {}: it cannot be looked at", folder.display())),
    );
    let mut devices = HashSet::new();
    Ok(Resources {
        version: env!("CARGO_PKG_VERSION").into(),
        kernel: rustix::system::uname().release().to_string_lossy().into(),
        containment: service.node.containment.clone(),
        disks: disks
            .into_iter()
            .filter_map(|(_, disk)| disk)
            .filter(|disk| devices.insert(disk.device))
            .collect(),
        host,
        gates,
        sessions,
        rest,
        absent,
    })
}

pub(crate) async fn observe(call: &Call<'_>, input: Observe) -> Result<Observed> {
    if input.sessions.len() > MOST_OBSERVED {
        return Err(Error::invalid(
            format!("there are more than {MOST_OBSERVED} Sessions to observe"),
            "name none, for all",
        ));
    }
    let taken = sample(call.service, Detail::Full, Reach::Everything).await?;
    let sessions = match &input.sessions[..] {
        [] => sessions::active(&call.service.store)?,
        named => named.iter().map(|it| Ok(sessions::find(call, it)?.session)).collect::<Result<_>>()?,
    };
    Ok(Observed { items: sessions.into_iter().map(|session| row(call.service, session, &taken)).collect() })
}

fn row(service: &Service, session: Session, taken: &Sample) -> Row {
    let run = taken.runs.iter().find(|run| run.id == session.id && session.end.is_none());
    let usage = session
        .end
        .as_ref()
        .map(|end| end.usage)
        .or(run.and_then(|run| Some(run.reading?.usage)))
        .unwrap_or_default();
    let limits = session.enforcement.as_ref().map(|enforcement| enforcement.limits).unwrap_or_default();
    let since_start = || {
        let age_ms = Time::now().0.saturating_sub(session.started_at?.0).max(1);
        Some(usage.cpu_microseconds? as f64 / 10.0 / age_ms as f64)
    };
    let absent = match &session.enforcement {
        None => vec!["everything: it has not started".into()],
        Some(it) if it.control_groups.is_empty() => {
            vec!["everything: it has no control group (--no-limits)".into()]
        }
        Some(_) if usage.memory_peak_bytes.is_none() && session.state == State::Failed => {
            vec!["everything: it was lost".into()]
        }
        Some(_) if usage.memory_peak_bytes.is_none() => {
            vec!["everything: its control group is not this Node's".into()]
        }
        Some(_) => reasons([
            (!service.node.containment.can_pause, "processor time: the Node has no cgroup v2 group"),
            (
                usage.read_bytes.is_none(),
                "I/O: there is no io controller, and no process whose counters can be read",
            ),
        ]),
    };
    Row {
        cpu_percent: run.and_then(|run| run.cpu_percent.or_else(since_start)),
        reserved_bytes: run.map_or(0, |run| run.keeper.gauge.borrow().outstanding_bytes()),
        out_of_memory: session.out_of_memory,
        needs_attention: session.agent.is_some_and(|it| it.activity == Some(Activity::NeedsAttention)),
        id: session.id,
        project_id: session.project_id,
        title: session.title,
        arguments: session.arguments,
        state: session.state,
        started_at: session.started_at,
        waiting_for: session.waiting_for,
        limits,
        usage,
        absent,
    }
}

fn reasons<const N: usize>(candidates: [(bool, &str); N]) -> Vec<String> {
    candidates.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason.into()).collect()
}
