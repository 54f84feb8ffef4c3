//! Commands whose caller stays. They cannot be retried, so their records are written after the launch.

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::exec::{Exec, Streams};
use maia_api::session::Mode;
use maia_api::work::sharing;
use maia_api::{Caller, Error, SessionId, Time};
use maia_channel::Ready;
use maia_plan::Bytes;
use maia_policy_compiler::Flags;
use maia_supervisor_protocol::visit::{self, Hello, News, Visit};
use maia_supervisor_protocol::{Foreseen, Holder, Launch, Launched, Outcome, Place, Request, Work};

use super::keeper::Keeper;
use super::logs::Log;
use super::neighbours::writers;
use super::record::{Kept, Origin};
use super::review::resume_reviews;
use super::stopping::mark_stopping;
use super::tracking::Tracking;
use crate::accounts::Seat;
use crate::agents::Outfit;
use crate::change::Change;
use crate::receipts::Draft;
use crate::service::Service;
use crate::store::{Durability, Store};
use crate::{Result, accounts, holds};

/// Short commands are over by then, and several share one write.
const DELAY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Launches that are not yet in the store. Every other request has them written first, so none sees the delay.
#[derive(Default)]
pub(crate) struct Unrecorded {
    launches: RefCell<Vec<Pending>>,
    is_timer_set: Cell<bool>,
}

struct Pending {
    origin: Origin,
    launched: Box<Launched>,
    at: Time,
    keeper: Rc<Keeper>,
    _seat: Option<Seat>,
}

/// The caller's connection, then the streams' descriptors.
pub(super) fn descriptors(change: &Change, streams: Streams) -> Result<Vec<OwnedFd>> {
    let (mut passed, expected) =
        (change.connection().channel.borrow_mut().take_descriptors(), streams.descriptor_count());
    if passed.len() != expected {
        return Err(Error::invalid(
            "the request is incomplete",
            format!("send {expected} descriptors with these streams"),
        ));
    }
    passed.insert(0, change.connection().share().map_err(Error::during("pass on the connection"))?);
    Ok(passed)
}

pub(crate) async fn exec(
    change: &Change<'_>,
    Exec { arguments, policy: flags, explain, streams }: Exec,
) -> Result<()> {
    let (service, caller, mut passed) = (change.service, change.caller()?, descriptors(change, streams)?);
    let origin = Origin::new(change, Mode::Foreground, &caller.folder, &arguments)?;
    service.store.check_room()?;
    let (visit, far_end) = Visit::pair().map_err(Error::during("make a socket"))?;
    passed.insert(0, far_end.into());

    let session = SessionId::random();
    let mut wanted = Wanted { session, origin, caller, flags, arguments, streams, explain, seat: None };
    let launched = wanted.launch(service, passed).await;
    if let (Err(_), Some(tracking)) = (&launched, &wanted.origin.tracking) {
        tracking.abandon(service, session).await;
    }
    let (launched, origin, keeper) = (launched?, wanted.origin, Keeper::new(visit));
    keeper.introduce(launched.sandbox, &launched.hello);
    let is_urgent = service.live.followers.get() > 0
        || origin.tracking.is_some()
        || origin.role.is_some()
        || wanted.seat.is_some();
    let pending = Pending { origin, launched, at: Time::now(), keeper, _seat: wanted.seat };
    service.live.unrecorded.launches.borrow_mut().push(pending);
    if is_urgent {
        record_foreground(service)
    } else {
        record_after(service, DELAY)
    }
    Ok(())
}

struct Wanted {
    session: SessionId,
    origin: Origin,
    caller: Caller,
    flags: Flags,
    arguments: Vec<Bytes>,
    streams: Streams,
    explain: bool,
    seat: Option<Seat>,
}

impl Wanted {
    /// Most policies have no wishes, so they are looked for only by trying.
    async fn launch(&mut self, service: &'static Service, mut passed: Vec<OwnedFd>) -> Result<Box<Launched>> {
        if Outfit::is_needed(&self.arguments, &self.flags) {
            let (foreseen, outfit) =
                Outfit::foresee(service, &self.caller, (&self.arguments, &mut self.flags), None).await?;
            self.caller.keep_only(&foreseen.consulted);
            (self.arguments, self.origin.role) = (outfit.into_arguments(), self.flags.role);
        }
        loop {
            let Self { session, origin, caller, flags, seat, .. } = self;
            holds::check(service, &[&caller.folder])?;
            let turn = service.supervisor.turn().await;
            if !service.live.holds.borrow().is_empty() {
                let place: Place = turn.ask(Request::Locate(caller.clone()), Vec::new()).await?;
                holds::check(service, &[&caller.folder, &place.project])?;
            }
            let busy = writers(service, caller.folder.as_path())
                .into_iter()
                .map(|(it, other)| (it, sharing(other)))
                .collect();
            let launch = Launch {
                session: *session,
                note: origin.note(caller, flags),
                caller: caller.clone(),
                work: Work::Session {
                    flags: flags.clone().into(),
                    is_recorded: origin.tracking.is_some(),
                    seat: origin.connection.map(|it| it.to_string()),
                    busy,
                },
                arguments: self.arguments.clone(),
                holder: Holder::Caller { streams: self.streams, watches_files: self.explain },
            };
            let (place, wishes) = match turn.ask(Request::Launch(launch.into()), passed).await? {
                Outcome::Launched(launched) => return Ok(launched),
                Outcome::Wishes(place, wishes) => (place, wishes),
                Outcome::Unseated(id) => {
                    passed = turn.descriptors();
                    origin.connection =
                        Some(seat.insert(Seat::take(service, accounts::id_of(&id)?)?).connection);
                    continue;
                }
            };
            passed = turn.descriptors();
            drop(turn);
            let tracking = match wishes.base {
                Some(base) => {
                    let Foreseen { resolved, .. } =
                        service.supervisor.ask(Request::Resolve(caller.clone(), flags.clone())).await?;
                    Tracking::worktree(service, (caller, flags), &resolved, (*session, None), &base).await?
                }
                None => Tracking::snapshot(service, caller, &place, *session).await?,
            };
            (origin.folder, origin.tracking) = (caller.folder.clone(), Some(tracking.into()));
        }
    }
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
