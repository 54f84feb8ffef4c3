//! Starts that wait for room, in order. The queue is in the store, so it lasts through restarts.

use std::time::Duration;

use maia_api::event::Happening;
use maia_api::resources::{Gate, GateName};
use maia_api::session::{End, Reason, State};
use maia_api::{Caller, Code, Error};

use super::ending::ended_now;
use super::record::{Kept, Origin};
use super::run::{Patience, Recipe, Run};
use crate::service::Service;
use crate::store::{Durability, Filter, Store, json};
use crate::{Result, holds};

const LONGEST: u64 = 1000;
/// Room on the host comes with no notice.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Between two turns, so that a start which keeps being interrupted cannot take a whole processor.
const BREATH: Duration = Duration::from_millis(5);

/// Oldest first.
fn waiting(store: &Store) -> Result<Vec<Kept>> {
    let source = "(SELECT queue.seq, state, record FROM queue CROSS JOIN sessions ON id = session)";
    Ok(store.all(Filter::from(source).and("state = 'queued'", []))?.into_iter().rev().collect())
}

/// How many a newcomer would have to wait behind.
pub(super) fn ahead(service: &Service) -> Result<usize> {
    let is_in_line = |kept: &&Kept| {
        kept.session
            .waiting_for
            .is_none_or(|gate| !matches!(gate.name, GateName::Hold | GateName::Disk | GateName::Connection))
    };
    Ok(waiting(&service.store)?.iter().filter(is_in_line).count())
}

/// Within a transaction. The caller's variables are stored until the Session has started.
pub(super) fn join(store: &Store, kept: &mut Kept, run: &Run, gate: Gate) -> Result<()> {
    if store.one::<(u64,)>("SELECT count(*) FROM queue", [])?.0 >= LONGEST {
        return Err(Error::new(
            Code::Saturated,
            format!("{LONGEST} Sessions are queued already"),
            "try again",
        ));
    }
    let values = [kept.session.id.to_string(), json(&(&run.caller, &run.origin))];
    store.run("INSERT OR REPLACE INTO queue (session, ticket) VALUES (?, ?)", values)?;
    wait_at(store, kept, gate)
}

/// Within a transaction. Whether it was in the queue.
pub(super) fn is_in(store: &Store, kept: &Kept) -> Result<bool> {
    Ok(store
        .row::<(i64,)>("SELECT seq FROM queue WHERE session = ?", [kept.session.id.to_string()])?
        .is_some())
}

pub(super) fn leave(store: &Store, kept: &Kept) -> Result<()> {
    if is_in(store, kept)? {
        store.scrub_after_commit();
    }
    store.run("DELETE FROM queue WHERE session = ?", [kept.session.id.to_string()])
}

pub(super) fn wait_at(store: &Store, kept: &mut Kept, gate: Gate) -> Result<()> {
    (kept.session.state, kept.session.waiting_for) = (State::Queued, Some(gate));
    kept.save(store, Happening::SessionQueued)
}

pub(crate) async fn serve_queue(service: &'static Service) {
    loop {
        let room = service.live.room.notified();
        let turn = take_turn(service).await;
        service.live.dequeued.notify_waiters();
        match turn {
            Ok(Turn::Empty) => room.await,
            Ok(Turn::Moved) => {}
            Ok(Turn::Blocked) | Err(_) => drop(tokio::time::timeout(LOOK_AGAIN, room).await),
        }
        tokio::time::sleep(BREATH).await;
    }
}

enum Turn {
    Empty,
    Moved,
    Blocked,
}

/// Starts the first that is not held, if there is room. None overtakes it, so a large one is not starved.
async fn take_turn(service: &'static Service) -> Result<Turn> {
    let (store, mut full) = (&service.store, Vec::new());
    for kept in waiting(store)? {
        if let Some((_, gate)) = full.iter().find(|(workspace, _)| *workspace == kept.session.workspace) {
            show_reason(service, kept, *gate)?;
            continue;
        }
        if holds::check_session(service, &kept.session).is_err_and(|it| it.code == Code::Held) {
            show_reason(service, kept, Gate::new(GateName::Hold, Some(1.0), 0.0))?;
            continue;
        }
        let (id, run_number) = (kept.session.id, kept.session.run);
        let ticket =
            store.row::<(String,)>("SELECT ticket FROM queue WHERE session = ?", [id.to_string()])?;
        let Some(((ticket,), recipe)) = ticket.zip(Recipe::of(store, id)?) else { return Ok(Turn::Moved) };
        let (caller, origin): (Caller, Origin) = store.parse(&ticket)?;

        let flags = recipe.flags.clone();
        // A device's number can change with a reboot.
        let prepared = Run::prepare(service, Caller { identity: None, ..caller }, recipe, origin).await;
        let prepared = prepared.and_then(|run| kept.check_workspace(&run.resolved).map(|()| run));
        // It may have been stopped or updated during the wait.
        let mut kept: Kept = store.get(id)?;
        let is_same =
            kept.session.run == run_number && Recipe::of(store, id)?.is_some_and(|now| now.flags == flags);
        if kept.session.state != State::Queued || !is_same {
            return Ok(Turn::Moved);
        }
        let run = match prepared {
            Ok(run) => run,
            Err(error) if error.retryable => return Err(error),
            Err(error) => {
                let failed = ended_now(End::failure(Reason::LaunchFailed, error));
                return service
                    .write(Durability::Synced, |store| kept.save_end(store, &failed, None))
                    .map(|()| Turn::Moved);
            }
        };
        match run.admit(service, Patience::AtHead)? {
            // Another's workspace may be on a disk that has room.
            Some(gate) if gate.name == GateName::Disk => {
                full.push((kept.session.workspace.clone(), gate));
                show_reason(service, kept, gate)?;
                continue;
            }
            // Another may have another Connection. The end of a Session gives notice.
            Some(gate) if gate.name == GateName::Connection => {
                show_reason(service, kept, gate)?;
                continue;
            }
            Some(gate) => return show_reason(service, kept, gate).map(|()| Turn::Blocked),
            None => {}
        }
        service.write(Durability::Synced, |_| {
            run.record(service, &mut kept, Happening::SessionAdmitted, None)
        })?;
        run.launch(service, &kept);
        return Ok(Turn::Moved);
    }
    // A hold's release gives notice.
    Ok(if full.is_empty() { Turn::Empty } else { Turn::Blocked })
}

fn show_reason(service: &Service, kept: Kept, gate: Gate) -> Result<()> {
    // It may have been read before a wait.
    let mut kept: Kept = service.store.get(kept.session.id)?;
    if kept.session.waiting_for.is_none_or(|shown| shown.name == gate.name) {
        return Ok(());
    }
    service.write(Durability::Written, |store| wait_at(store, &mut kept, gate))
}
