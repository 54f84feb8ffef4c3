//! Records how a Session ended.

use std::time::Duration;

use maia_api::denial::Denials;
use maia_api::resources::{Gate, GateName};
use maia_api::session::{End, Mode, Reason};
use maia_api::{Code, Error, SessionId, Time};
use maia_supervisor_protocol::output::Status;
use maia_supervisor_protocol::visit::Finished;

use super::keeper::Keeper;
use super::logs::Log;
use super::queue;
use super::record::Kept;
use super::review::resume_reviews;
use crate::service::Service;
use crate::store::{Durability, Store};
use crate::{Result, agents, terminals};

const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Records the end as it was `told`, or as what the keeper left shows it. It tries until the store takes it.
pub(super) async fn settle(
    service: &'static Service,
    id: SessionId,
    keeper: Option<&Keeper>,
    told: Option<Finished>,
) {
    while try_to_settle(service, id, keeper, &told).is_err() {
        service.live.changed.notify_waiters();
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

pub(super) fn try_to_settle(
    service: &'static Service,
    id: SessionId,
    keeper: Option<&Keeper>,
    told: &Option<Finished>,
) -> Result<()> {
    let mut kept: Kept = service.store.get(id)?;
    let finished = told.clone().unwrap_or_else(|| deduce_end(service, &kept));
    keeper.inspect(|keeper| drop(keeper.finished.set(finished.clone())));
    let is_foreground = kept.session.mode == Mode::Foreground;
    let sandbox = keeper.and_then(|keeper| keeper.sandbox.get().cloned());
    let facts = agents::catch_up(service, &kept)?;
    let save = |store: &Store| {
        if finished.end.reason == Reason::Interrupted
            && kept.session.stop.is_none()
            && queue::is_in(store, &kept)?
        {
            return queue::wait_at(store, &mut kept, Gate::new(GateName::Queue, Some(0.0), 0.0));
        }
        kept.save_end_after(store, &finished, sandbox, &facts)
    };
    service.write(if is_foreground { Durability::Written } else { Durability::Synced }, save)?;
    service.live.room.notify_one();
    let _ = resume_reviews(service);
    kept.session.terminal.inspect(|_| terminals::review_soon(service));
    if is_foreground {
        // It held only the end.
        let _ = std::fs::remove_file(Log::Output.path(service, id));
    }
    Ok(())
}

/// For a Session whose keeper is gone.
fn deduce_end(service: &Service, kept: &Kept) -> Finished {
    let session = &kept.session;
    let status = Log::Output
        .open(service, session.id)
        .and_then(|output| output.map_or(Ok(Status::default()), |it| it.status()));
    let never_ran = session.mode == Mode::Background && session.started_at.is_none();
    let lost = |reason, message| {
        End::failure(
            reason,
            Error::new(Code::SessionLost, message, "check what it did; `maia session resume` runs it again"),
        )
    };
    let end = match status {
        Ok(Status { run, finished: Some(finished) }) if run == session.run => return finished,
        _ if kept.boot != service.node.boot => {
            lost(Reason::Reboot, "the host was restarted while the Session ran")
        }
        Ok(Status { run, .. }) if run < session.run && never_ran && session.stop.is_some() => {
            End::new(Reason::Stopped)
        }
        Ok(Status { run, .. }) if run < session.run && never_ran => {
            let next_step = "repeat the command with the same command ID, or run `maia session start`";
            let error =
                Error::new(Code::NodeUnavailable, "the Node ended before the command had started", next_step);
            End::failure(Reason::Interrupted, error)
        }
        _ => lost(Reason::Lost, "the Session's keeper was killed, which ended all that ran in the sandbox"),
    };
    ended_now(end)
}

pub(super) fn ended_now(end: End) -> Finished {
    let is_lost = matches!(end.reason, Reason::Lost | Reason::Reboot);
    let denials = Denials {
        incomplete: is_lost.then(|| "they were lost with its keeper".into()),
        ..Denials::default()
    };
    Finished {
        started_at: None,
        at: Time::now(),
        end,
        stop_note: None,
        denials,
        is_undisturbed: false,
        executor_end: None,
    }
}
