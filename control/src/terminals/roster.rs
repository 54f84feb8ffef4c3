//! The keepers that hold a terminal's history. They share the Node's allowance, and only so many stay after their end.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use maia_api::{SessionId, Time};
use maia_supervisor_protocol::SandboxId;
use maia_supervisor_protocol::terminal::Request;
use maia_terminal::MOST_HISTORY_BYTES;
use tokio::task::spawn_local;

use super::visit::visit;
use crate::service::Service;
use crate::sessions::Kept;

const MOST_ENDED: usize = 32;
/// A keeper that has been suspended holds up no command.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Roster {
    held: RefCell<Vec<Held>>,
    /// As they were last told.
    share: Cell<u64>,
    is_review_due: Cell<bool>,
}

#[derive(Clone, Copy)]
struct Held {
    sandbox: SandboxId,
    session: SessionId,
    run: u32,
    knows_share: bool,
}

impl Roster {
    pub(crate) fn sandboxes(&self) -> Vec<SandboxId> {
        self.held.borrow().iter().map(|held| held.sandbox).collect()
    }

    pub(super) fn sessions(&self) -> Vec<SessionId> {
        self.held.borrow().iter().map(|held| held.session).collect()
    }
}

pub(crate) fn enrol(service: &'static Service, sandbox: SandboxId, (session, run): (SessionId, u32)) {
    service.live.terminals.held.borrow_mut().push(Held { sandbox, session, run, knows_share: false });
    review_soon(service);
}

/// Returns when the keepers of those Sessions answer no more.
pub(crate) async fn dismiss(service: &'static Service, is_meant: impl Fn(SessionId) -> bool) {
    let meant =
        Vec::from_iter(service.live.terminals.held.borrow_mut().extract_if(.., |it| is_meant(it.session)));
    for held in meant {
        tell(service, held.sandbox, Request::Dismiss).await;
        review_soon(service);
    }
}

async fn tell(service: &Service, sandbox: SandboxId, request: Request) {
    let _ = tokio::time::timeout(PATIENCE, visit(service, sandbox, request, &[])).await;
}

fn review_soon(service: &'static Service) {
    if !service.live.terminals.is_review_due.replace(true) {
        spawn_local(async move { review(service) });
    }
}

fn review(service: &'static Service) {
    let (roster, sockets) = (&service.live.terminals, service.node.home.keepers());
    roster.is_review_due.set(false);
    let (mut all, mut ended) = (roster.held.borrow_mut(), Vec::new());
    let is_running = |held: &Held| {
        service.live.keepers.borrow().get(&held.session).is_some_and(|it| it.sandbox() == Some(held.sandbox))
    };
    all.retain(|held| is_running(held) || sockets.join(held.sandbox.to_string()).exists());
    for held in all.iter().filter(|held| !is_running(held)) {
        let Ok::<Kept, _>(Kept { session, .. }) = service.store.get(held.session) else { continue };
        let is_wanted = session.run == held.run && session.archived_at.is_none();
        ended.push((is_wanted.then(|| session.ended_at.unwrap_or_else(Time::now)), held.sandbox));
    }
    ended.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    for (place, (at, sandbox)) in ended.into_iter().enumerate() {
        if at.is_none() || place >= MOST_ENDED {
            all.retain(|held| held.sandbox != sandbox);
            spawn_local(tell(service, sandbox, Request::Dismiss));
        }
    }
    // By powers of two, so that it seldom changes and wakes them all.
    let share = service.node.settings.max_terminal_history_bytes / all.len().next_power_of_two() as u64;
    let share = share.min(MOST_HISTORY_BYTES as u64);
    let has_changed = roster.share.replace(share) != share;
    for held in all.iter_mut().filter(|held| has_changed || !held.knows_share) {
        held.knows_share = true;
        spawn_local(tell(service, held.sandbox, Request::Share(share)));
    }
}
