//! A `maia exec` cannot be retried, so its record and its receipt are written after its launch.

use std::cell::{Cell, RefCell};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::session::Mode;
use maia_api::{SessionId, Time};
use maia_channel::Ready;
use maia_supervisor_protocol::Launched;
use maia_supervisor_protocol::visit::{self, Hello, News};

use super::keeper::Keeper;
use super::logs::Log;
use super::record::{Kept, Origin};
use super::review::resume_reviews;
use super::stopping::mark_stopping;
use crate::accounts::Seat;
use crate::receipts::Draft;
use crate::service::Service;
use crate::store::{Durability, Store};
use crate::{Result, holds};

/// Short commands are over by then, and several share one write.
const DELAY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Launches that are not yet in the store. Every other request has them written first, so none sees the delay.
#[derive(Default)]
pub(crate) struct Unrecorded {
    launches: RefCell<Vec<Pending>>,
    is_timer_set: Cell<bool>,
}

pub(super) struct Pending {
    pub(super) origin: Origin,
    pub(super) launched: Box<Launched>,
    pub(super) at: Time,
    pub(super) keeper: Rc<Keeper>,
    pub(super) seat: Option<Seat>,
}

impl Unrecorded {
    /// Only the newest few: an agent's commands follow one another closely, and all but the last have ended.
    pub(super) fn each_running(&self, mut visit: impl FnMut(SessionId, &Keeper)) {
        self.launches
            .borrow()
            .iter()
            .rev()
            .take(4)
            .for_each(|it| visit(it.launched.hello.session, &it.keeper));
    }
}

pub(super) fn record_soon(service: &'static Service, pending: Pending) {
    let Pending { origin, seat, .. } = &pending;
    let is_urgent = service.live.followers.get() > 0
        || origin.tracking.is_some()
        || origin.role.is_some()
        || seat.is_some();
    service.live.unrecorded.launches.borrow_mut().push(pending);
    if is_urgent { record_foreground(service) } else { record_after(service, DELAY) }
}

fn record_after(service: &'static Service, delay: Duration) {
    if !service.live.unrecorded.is_timer_set.replace(true) {
        tokio::task::spawn_local(async move {
            tokio::time::sleep(delay).await;
            service.live.unrecorded.is_timer_set.set(false);
            record_foreground(service);
        });
    }
}

pub(crate) fn record_foreground(service: &'static Service) {
    let launches = service.live.unrecorded.launches.take();
    if launches.is_empty() {
        return;
    }
    let write = |store: &Store| launches.iter().map(|pending| pending.write(service, store)).collect();
    let Ok::<Vec<Kept>, _>(records) = service.write(Durability::Written, write) else {
        service.live.unrecorded.launches.replace(launches);
        return record_after(service, RETRY_AFTER);
    };
    let _ = resume_reviews(service);
    for (Pending { keeper, .. }, kept) in
        launches.into_iter().zip(records).filter(|(_, it)| !it.session.state.has_ended())
    {
        attach(service, &keeper, &kept);
        tokio::task::spawn_local(keeper.watch(service, kept.session.id));
    }
}

impl Pending {
    fn write(&self, service: &Service, store: &Store) -> Result<Kept> {
        let Launched { hello, policy, .. } = &*self.launched;
        if let Ok(Ready::Message(News::Ended(finished))) =
            self.keeper.link.channel.borrow_mut().receive_ready()
        {
            self.keeper.finished.get_or_init(|| *finished);
        }
        let mut kept = first_record(service, self.origin.clone(), hello, Some(policy))?;
        let sandbox = self.keeper.sandbox.get().cloned();
        if let Some(finished) = self.keeper.finished.get() {
            return kept.save_end(store, finished, sandbox).map(|()| kept);
        }
        kept.begin_running(store, self.at, sandbox)?;
        store.put(&kept)?;
        // A hold may have been placed while the supervisor was launching.
        let holds = service.live.holds.borrow();
        let Some(hold) = holds
            .iter()
            .find(|hold| hold.stop && holds::covers_session(hold, &kept.session, &hello.place.project))
        else {
            return Ok(kept);
        };
        mark_stopping(store, &[kept.session], &holds::stop_order(hold))?;
        store.get(hello.session)
    }
}

/// For a Session that has started already. The record is not yet saved.
pub(super) fn first_record(
    service: &Service,
    origin: Origin,
    hello: &Hello,
    policy: Option<&str>,
) -> Result<Kept> {
    origin.draft.issue(&service.store, Some(hello.session.to_string()), Draft::OK)?;
    let mut kept = origin.into_record(service, hello.session, &hello.place, policy)?;
    kept.session.run = hello.run;
    kept.note(&service.store, Happening::SessionCreated).map(|()| kept)
}

/// Gives the keeper of a recorded Session all that it may not have been told.
pub(super) fn attach(service: &Service, keeper: &Rc<Keeper>, kept @ Kept { session, .. }: &Kept) {
    keeper.enlist(service, kept);
    if session.mode == Mode::Foreground
        // Without the file, its end is lost only if the Node is down at that moment.
        && let Ok(file) = Log::Output.ensure(service, session.id)
    {
        drop(keeper.link.channel.borrow().try_send(&visit::Request::Record, &[file.as_fd()]));
    }
    session.stop.iter().for_each(|order| keeper.stop(order));
}
