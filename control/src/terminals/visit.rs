//! Finds a terminal, and asks its keeper.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use maia_api::session::State;
use maia_api::{Code, Error, SessionId, word};
use maia_channel::connect;
use maia_supervisor_protocol::SandboxId;
use maia_supervisor_protocol::terminal::{Answer, Request};
use maia_supervisor_protocol::visit::{self, News, Visit};

use crate::link::Link;
use crate::service::{Call, Service};
use crate::sessions::Kept;
use crate::store::{Filter, json};
use crate::{Result, projects};

/// Only a keeper that has been suspended takes this long.
const PATIENCE: Duration = Duration::from_secs(10);

const IS_TERMINAL: &str = "record ->> '$.session.terminal' IS NOT NULL";
const HAS_NOT_ENDED: &str = "state NOT IN ('stopped', 'failed')";

pub(super) fn all_terminals() -> Filter {
    Filter::from("sessions INDEXED BY terminals").and(IS_TERMINAL, [])
}

pub(super) fn newest_running(call: &Call) -> Result<Option<SessionId>> {
    let running = projects::scope(call, None, false)?.narrow(all_terminals().and(HAS_NOT_ENDED, []));
    Ok(call.service.store.newest::<Kept>(running)?.map(|kept| kept.session.id))
}

/// Of several with one title, the one that runs is meant, or else the one that can still be read.
pub(super) fn find(call: &Call, reference: &str) -> Result<Kept> {
    let among = |filter: Filter| {
        call.service.store.find::<Kept>(reference, || Ok(projects::scope(call, None, false)?.narrow(filter)))
    };
    let is_ambiguous =
        |found: &Result<Kept>| found.as_ref().is_err_and(|it| it.code == Code::AmbiguousReference);
    let mut found = among(all_terminals());
    if is_ambiguous(&found) {
        found = among(all_terminals().and(HAS_NOT_ENDED, []));
    }
    if is_ambiguous(&found) {
        let held = json(&call.service.live.terminals.sessions());
        found = among(all_terminals().and("id IN (SELECT value FROM json_each(?))", [&held]));
    }
    let kept = found.map_err(|error| match (error.code, reference) {
        (Code::NotFound, "last") => Error::new(
            Code::NotFound,
            "there is no terminal here yet",
            "`maia terminal create --attach` opens one",
        ),
        _ => error,
    })?;
    if kept.session.terminal.is_none() {
        let message = format!("{} is not a terminal", kept.session.id);
        return Err(Error::new(
            Code::NotATerminal,
            message,
            "use `maia session logs`, or `maia terminal create`",
        ));
    }
    Ok(kept)
}

/// Waits while it is queued or starting.
pub(super) async fn started(service: &Service, id: SessionId) -> Result<Kept> {
    let look = || {
        let kept: Kept = service.store.get(id)?;
        Ok(Some(kept).filter(|it| it.sandbox.is_some() || it.session.state.has_ended()))
    };
    Ok(service.wait_for(None, look).await?.expect("there is no deadline"))
}

/// For what is answered at once.
pub(super) async fn ask<T: TryFrom<Answer>>(
    service: &Service,
    kept: &Kept,
    request: Request,
    passed: &[BorrowedFd<'_>],
) -> Result<T> {
    let silent = |_| {
        let message = format!("the keeper of {} has not answered", kept.session.id);
        Error::new(
            Code::OutcomeUnknown,
            message,
            "look for a maia-keeper that is suspended, and continue or kill it",
        )
    };
    tokio::time::timeout(PATIENCE, await_answer(service, kept, request, passed)).await.map_err(silent)?
}

pub(super) async fn await_answer<T: TryFrom<Answer>>(
    service: &Service,
    Kept { session, sandbox, .. }: &Kept,
    request: Request,
    passed: &[BorrowedFd<'_>],
) -> Result<T> {
    let id = session.id;
    let gone = || match session.state {
        State::Queued | State::Starting => {
            let message = format!("{id} is {}", word(session.state));
            Error::new(Code::WrongState, message, "wait for it with `maia session wait --until running`")
                .about(id)
        }
        _ => {
            let message = format!("{id} has ended, and its history is no longer kept");
            Error::new(
                Code::NotFound,
                message,
                "`maia session show` says how it ended; `maia session resume` runs it again",
            )
            .about(id)
        }
    };
    let answer = visit(service, sandbox.ok_or_else(gone)?, request, passed).await;
    let answer = answer.map_err(Error::during("reach the terminal's keeper"))?.ok_or_else(gone)??;
    Ok(T::try_from(answer).ok().expect("each request has one kind of answer"))
}

/// `None` if the keeper has gone.
pub(super) async fn visit(
    service: &Service,
    sandbox: SandboxId,
    request: Request,
    passed: &[BorrowedFd<'_>],
) -> io::Result<Option<Result<Answer>>> {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
    let request = visit::Request::Terminal(request);
    let attempt = async || {
        let link = Link::new(Visit::new(connect(&service.node.home.keepers(), &sandbox.to_string())?));
        link.send(&request, passed).await?;
        while let Some(news) = link.receive().await? {
            if let News::Terminal(answer) = news {
                return io::Result::Ok(Some(answer));
            }
        }
        Ok(None)
    };
    // When its program ends, a keeper hangs up on all whom it has not yet heard.
    for _ in 0..2 {
        match attempt().await {
            Err(error)
                if matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | NotFound) => {}
            Ok(None) => {}
            answered => return answered,
        }
    }
    Ok(None)
}
