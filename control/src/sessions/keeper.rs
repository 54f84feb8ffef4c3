//! Listens to a Session's keeper, and keeps the record true to what it says.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use maia_api::denial::Denials;
use maia_api::session::{Enforcement, StopOrder};
use maia_api::{Method, SessionId, Time};
use maia_channel::{JsonLines, pending};
use maia_supervisor_protocol::SandboxId;
use maia_supervisor_protocol::visit::{Finished, Hello, News, Request, Visit};
use rustix::event::PollFlags;

use super::ending::settle;
use super::network::withdraw_revoked;
use super::record::{Kept, Origin};
use crate::agents;
use crate::delegation::{Heritage, serve_entrance};
use crate::governor::Gauge;
use crate::link::Link;
use crate::service::Service;
use crate::store::{Durability, json};

/// Only thousands of rules, or a long message, are more than the socket holds, and a keeper reads at once.
const LONG_REQUEST: Duration = Duration::from_secs(1);

pub(crate) struct Keeper {
    pub(super) link: Link<Request, News, JsonLines>,
    /// Known once the launch has been answered.
    pub(super) sandbox: OnceCell<(SandboxId, Enforcement)>,
    /// Known here even while it cannot be stored.
    pub(super) finished: OnceCell<Finished>,
    pub(crate) gauge: RefCell<Gauge>,
    /// As it last told them.
    pub(super) denials: RefCell<Denials>,
    pub(crate) line: agents::Line,
    /// Of the changes that the Session itself has asked for.
    pub(crate) refusals: Cell<u32>,
    /// Its [`Origin`].
    note: RefCell<String>,
    is_followed: Cell<bool>,
    /// Requests whose [`News::Done`] is still to come.
    unanswered: Cell<u32>,
}

impl Keeper {
    pub(super) fn new(visit: Visit) -> Rc<Self> {
        let (sandbox, finished, gauge, denials, is_followed, unanswered) = Default::default();
        let (link, (line, refusals, note)) = (Link::new(visit), Default::default());
        Rc::new(Self {
            link,
            sandbox,
            finished,
            gauge,
            denials,
            line,
            refusals,
            note,
            is_followed,
            unanswered,
        })
    }

    pub(crate) fn of(service: &Service, id: SessionId) -> Option<Rc<Self>> {
        service.live.keepers.borrow().get(&id).cloned()
    }

    pub(super) fn enlist(self: &Rc<Self>, service: &Service, kept: &Kept) {
        // A Node that starts later cannot tell whether it has settled, and gives it the benefit only while it is young.
        let settling_ms = service.node.settings.settling_time.as_millis() as u64;
        let is_young =
            kept.session.started_at.is_none_or(|at| Time::now().0 < at.0.saturating_add(settling_ms));
        self.gauge.borrow_mut().reserve(if is_young { kept.reserved_bytes } else { 0 });
        service.live.keepers.borrow_mut().insert(kept.session.id, self.clone());
        service.live.enlisted.notify_one();
        kept.session.agent.as_ref().inspect(|_| self.tell(&Request::Watch(0)));
        kept.session.role.inspect(|_| self.tell(&Request::Entrance));
    }

    pub(super) fn introduce(&self, sandbox: SandboxId, hello: &Hello) {
        self.sandbox.get_or_init(|| (sandbox, hello.enforcement.clone()));
        self.gauge.borrow_mut().writable = hello.writable.clone();
        self.note.replace(hello.note.clone());
    }

    pub(crate) fn heritage(&self) -> Option<Heritage> {
        Some(*serde_json::from_str::<Origin>(&self.note.borrow()).ok()?.heritage?)
    }

    /// A keeper that has gone is noticed by reading.
    pub(crate) fn tell(&self, request: &Request) {
        drop(self.link.channel.borrow().send_within(request, LONG_REQUEST));
    }

    /// For a request that is answered with [`News::Done`].
    pub(super) fn ask(&self, request: &Request) {
        // One that could not be sent stays unanswered, until the keeper is found to have gone.
        self.tell(request);
        self.unanswered.update(|count| count + 1);
    }

    pub(super) fn has_answered(&self) -> bool {
        self.unanswered.get() == 0 || self.finished.get().is_some()
    }

    /// A keeper that has ended its Session says so and hangs up, before anyone else hears of it.
    pub(super) fn is_running(&self) -> bool {
        self.finished.get().is_none()
            && pending(self.link.channel.borrow().as_fd(), PollFlags::RDHUP).is_empty()
    }

    /// While the Session runs.
    pub(crate) fn sandbox(&self) -> Option<SandboxId> {
        self.sandbox.get().filter(|_| self.finished.get().is_none()).map(|(id, _)| *id)
    }

    /// A keeper that has gone is noticed by reading.
    pub(super) fn stop(&self, order: &StopOrder) {
        let grace_ms = order.deadline().0.saturating_sub(Time::now().0).min(order.grace.0.as_millis() as u64);
        let closes = order.method == Method::TerminalClose.name();
        drop(
            self.link.channel.borrow().try_send(&Request::Stop { grace_ms, note: json(order), closes }, &[]),
        );
    }

    /// Has the waiters woken when more than `written` bytes of output are there.
    pub(super) fn follow(&self, written: u64) {
        if !self.is_followed.replace(true) {
            drop(self.link.channel.borrow().try_send(&Request::Follow(written), &[]));
        }
    }

    /// One can be revoked between a launch and its record, or just before a Node died.
    fn catch_up_on_grants(&self, service: &Service, id: SessionId) {
        if self.sandbox.get().is_some_and(|(_, it)| it.network.iter().any(|rule| rule.grant_id.is_some())) {
            let _ = withdraw_revoked(service, id, self);
        }
    }

    /// If this fails, it is made up for with the end.
    pub(super) fn record_start(&self, service: &Service, id: SessionId, at: Time) {
        let _ = service.write(Durability::Written, |store| {
            let mut kept: Kept = store.get(id)?;
            kept.begin_running(store, at, self.sandbox.get().cloned())?;
            store.put(&kept)
        });
    }

    /// Returns when the Session's end has been recorded.
    pub(super) async fn watch(self: Rc<Self>, service: &'static Service, id: SessionId) {
        self.catch_up_on_grants(service, id);
        let mut entrances = tokio::task::JoinSet::new();
        let finished = loop {
            match self.link.receive().await {
                Ok(Some(News::Running(at))) => {
                    self.record_start(service, id, at);
                    self.catch_up_on_grants(service, id);
                }
                Ok(Some(News::Output)) => {
                    self.is_followed.set(false);
                    service.live.changed.notify_waiters();
                }
                Ok(Some(News::Denials(denials))) => drop(self.denials.replace(denials)),
                Ok(Some(News::Ended(finished))) => break Some(*finished),
                Ok(Some(News::Done)) => {
                    self.unanswered.update(|count| count.saturating_sub(1));
                    service.live.changed.notify_waiters();
                }
                Ok(Some(News::Hello(hello))) => {
                    self.gauge.borrow_mut().writable = hello.writable;
                    self.note.replace(hello.note);
                }
                Ok(Some(News::Standing(standing))) => agents::absorb(service, id, &self, *standing),
                Ok(Some(News::Transcript)) => {
                    self.line.is_followed.set(false);
                    self.line.news.notify_waiters();
                }
                Ok(Some(News::Entrance)) => {
                    let listener = self.link.channel.borrow_mut().take_descriptor();
                    listener
                        .into_iter()
                        .for_each(|it| drop(entrances.spawn_local(serve_entrance(service, id, it))));
                }
                Ok(Some(News::Terminal(_))) => {}
                // What cannot be understood is no proof that the Session has ended.
                Err(error) if error.kind() == ErrorKind::InvalidData => {}
                Ok(None) | Err(_) => break None,
            }
        };
        self.settle(service, id, finished).await;
    }

    pub(super) async fn settle(&self, service: &'static Service, id: SessionId, told: Option<Finished>) {
        settle(service, id, Some(self), told).await;
        service.live.keepers.borrow_mut().remove(&id);
        self.line.news.notify_waiters();
    }
}
