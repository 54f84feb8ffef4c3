//! The Node's own status and end.

use maia_api::Error;
use maia_api::event::Happening;
use maia_api::node::{Check, Findings, Running, State, Status, Stop, Stopped};
use maia_supervisor_protocol::Request;

use crate::change::Change;
use crate::service::Call;
use crate::store::{Durability, Told};
use crate::{Result, sessions, terminals};

pub(crate) async fn status(call: &Call<'_>, _: Status) -> Result<State> {
    let node = &call.service.node;
    let running = Running {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: node.pid,
        uptime_seconds: node.started.elapsed().as_secs(),
        sessions: sessions::active(&call.service.store)?.len(),
        control_groups: node.control_groups.clone(),
        unit: node.containment.unit.clone(),
    };
    Ok(State { running: true, home: node.home.path().display().to_string(), node: Some(running) })
}

pub(crate) async fn check(call: &Call<'_>, _: Check) -> Result<Findings> {
    Ok(Findings { checks: call.service.supervisor.ask(Request::Check).await? })
}

/// It goes ahead even if the store cannot be written.
pub(crate) async fn stop(change: &Change<'_>, input: Stop) -> Result<Stopped> {
    let service = change.service;
    let order = sessions::stop_order(change, sessions::GRACE);
    let mut ending = if input.sessions { sessions::active(&service.store)? } else { Vec::new() };
    change.aim_at("node");
    if change.earlier().is_none() {
        let _ = change.commit(|store| sessions::mark_stopping(store, &ending, &order));
    } else {
        // Those that began since are not this command's to stop.
        ending.retain(|session| session.stop.is_some());
    }
    let left = sessions::end_all(service, &ending, &order).await;
    if input.sessions {
        terminals::dismiss(service, |_| true).await;
    }

    let turn = service.supervisor.turn().await;
    sessions::record_foreground(service);
    let _ = service.write(Durability::Synced, |store| store.tell_all(Told::of(Happening::NodeStopped)));
    let mut staying: Vec<_> =
        service.live.keepers.borrow().values().filter_map(|keeper| keeper.sandbox()).collect();
    let stopped = Stopped {
        was_running: true,
        sessions_ended: ending.len() - left.len(),
        sessions_left: staying.len(),
    };
    staying.extend(service.live.terminals.sandboxes());
    turn.finish(staying, change.connection().share().map_err(Error::during("keep the connection"))?).await?;
    Ok(stopped)
}
