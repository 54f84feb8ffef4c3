//! The keepers that hold a terminal's history. They share the Node's allowance, and only so many stay after their end.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use maia_api::{SessionId, Time};
use maia_supervisor_protocol::SandboxId;
use maia_supervisor_protocol::terminal::{Answer, Request};
use maia_terminal::MOST_HISTORY_BYTES;
use tokio::task::spawn_local;

use super::visit::visit;
use crate::service::Service;
use crate::sessions::Kept;

const MOST_ENDED: usize = 32;
const MOST_BYTES: u64 = MOST_HISTORY_BYTES as u64;
/// A keeper that has been suspended holds up no command.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Roster {
    held: RefCell<Vec<Held>>,
    is_review_due: Cell<bool>,
}

#[derive(Clone, Copy)]
struct Held {
    sandbox: SandboxId,
    session: SessionId,
    run: u32,
    /// As it was last told.
    share: Option<u64>,
    /// What it holds, once it has ended.
    bytes: Option<u64>,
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
    service.live.terminals.held.borrow_mut().push(Held { sandbox, session, run, share: None, bytes: None });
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

async fn tell(service: &Service, sandbox: SandboxId, request: Request) -> Option<Answer> {
    tokio::time::timeout(PATIENCE, visit(service, sandbox, request, &[])).await.ok()?.ok()??.ok()
}

pub(crate) fn review_soon(service: &'static Service) {
    if !service.live.terminals.is_review_due.replace(true) {
        spawn_local(async move {
            weigh_ended(service).await;
            review(service)
        });
    }
}

fn is_running(service: &Service, held: &Held) -> bool {
    service.live.keepers.borrow().get(&held.session).is_some_and(|it| it.sandbox() == Some(held.sandbox))
}

/// A history that can grow no more counts for what it holds.
async fn weigh_ended(service: &Service) {
    let all = &service.live.terminals.held;
    let next =
        || all.borrow().iter().find(|it| it.bytes.is_none() && !is_running(service, it)).map(|it| it.sandbox);
    while let Some(sandbox) = next() {
        let request = Request::Lines { since: None, tail: Some(0), waits: false };
        let bytes = match tell(service, sandbox, request).await {
            Some(Answer::Lines(lines)) => lines.written,
            _ => u64::MAX,
        };
        for held in all.borrow_mut().iter_mut().filter(|it| it.sandbox == sandbox) {
            held.bytes = Some(bytes.min(held.share.unwrap_or(MOST_BYTES)));
        }
    }
}

/// Those that have ended keep what the running ones do not need, and at least half. The newest come first.
fn review(service: &'static Service) {
    let (roster, sockets) = (&service.live.terminals, service.node.home.keepers());
    roster.is_review_due.set(false);
    let (mut all, mut ended) = (roster.held.borrow_mut(), Vec::new());
    all.retain(|held| is_running(service, held) || sockets.join(held.sandbox.to_string()).exists());
    for held in all.iter().filter(|held| held.bytes.is_some()) {
        let Ok::<Kept, _>(Kept { session, .. }) = service.store.get(held.session) else { continue };
        let is_wanted = session.run == held.run && session.archived_at.is_none();
        ended.push((is_wanted.then(|| session.ended_at.unwrap_or_else(Time::now)), *held));
    }
    ended.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let (cap, running) = (service.node.settings.max_terminal_history_bytes, (all.len() - ended.len()) as u64);
    let (for_ended, mut used) = (cap.saturating_sub(running * MOST_BYTES).max(cap / 2), 0);
    for (place, (at, Held { sandbox, bytes, .. })) in ended.into_iter().enumerate() {
        let room = for_ended - used;
        if at.is_none() || place >= MOST_ENDED || room == 0 {
            all.retain(|held| held.sandbox != sandbox);
            spawn_local(tell(service, sandbox, Request::Dismiss));
        } else if bytes > Some(room) {
            all.iter_mut().filter(|held| held.sandbox == sandbox).for_each(|held| held.bytes = Some(room));
            spawn_local(tell(service, sandbox, Request::Share(room)));
            used += room;
        } else {
            used += bytes.unwrap_or(0);
        }
    }
    let share = ((cap - used) / running.max(1)).min(MOST_BYTES);
    // In coarse steps, so that it seldom changes and wakes them all.
    let share = share - share % (1 << share.max(8).ilog2() >> 3);
    for held in all.iter_mut().filter(|held| held.bytes.is_none() && held.share != Some(share)) {
        held.share = Some(share);
        spawn_local(tell(service, held.sandbox, Request::Share(share)));
    }
}
