//! Launches a command whose caller stays.

use std::os::fd::OwnedFd;

use maia_api::exec::{Exec, Streams};
use maia_api::session::Mode;
use maia_api::work::sharing;
use maia_api::{Caller, Error, SessionId, Time};
use maia_plan::Bytes;
use maia_policy_compiler::Flags;
use maia_supervisor_protocol::visit::Visit;
use maia_supervisor_protocol::{Foreseen, Holder, Launch, Launched, Outcome, Place, Request, Work};

use super::keeper::Keeper;
use super::neighbours::writers;
use super::record::Origin;
use super::tracking::Tracking;
use super::unrecorded::{Pending, record_soon};
use crate::accounts::Seat;
use crate::agents::Outfit;
use crate::change::Change;
use crate::service::Service;
use crate::{Result, accounts, holds, text};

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
    Exec { arguments, policy: flags, explain, labels, streams }: Exec,
) -> Result<()> {
    let (service, caller, mut passed) = (change.service, change.caller()?, descriptors(change, streams)?);
    let mut origin = Origin::new(change, Mode::Foreground, &caller.folder, &arguments)?;
    text::check_labels(&labels)?;
    origin.labels = labels;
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
    record_soon(service, Pending { origin, launched, at: Time::now(), keeper, seat: wanted.seat });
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
