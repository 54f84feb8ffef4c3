//! `session exec`: a further command in a sandbox that is running.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::exec::{Enter, Input};
use maia_api::session::{Mode, State};
use maia_api::{Code, Error, word};
use maia_channel::connect;
use maia_plan::Command;
use maia_supervisor_protocol::SandboxId;
use maia_supervisor_protocol::visit::{self, News, Visit};

use super::foreground::descriptors;
use super::keeper::Keeper;
use super::queries::find;
use super::record::check_arguments;
use crate::change::Change;
use crate::link::Link;
use crate::receipts::Draft;
use crate::service::Service;
use crate::store::Durability;
use crate::{Result, holds};

const GREETING: Duration = Duration::from_secs(10);
/// They describe the terminal that a further command is given, so they are its caller's.
const TERMINAL_VARIABLES: [&str; 2] = ["TERM", "COLORTERM"];

pub(crate) async fn enter(change: &Change<'_>, Enter { session, arguments, streams }: Enter) -> Result<()> {
    let (service, caller, mut passed) = (change.service, change.caller()?, descriptors(change, streams)?);
    if streams.input == Input::PipeOrFile {
        // A view of the file would need a Landlock rule, and a running sandbox can gain none.
        passed.remove(2);
    }
    check_arguments(&arguments)?;
    let session = find(change, &session)?.session;
    let id = session.id;
    change.aim_at(id);
    holds::check_session(service, &session)?;
    service.store.check_room()?;
    let refuse = |why: &str, next_step| Error::new(Code::WrongState, format!("{id} {why}"), next_step);
    let sandbox = Keeper::of(service, id).and_then(|keeper| keeper.sandbox());
    let sandbox = match sandbox.filter(|_| session.state == State::Running) {
        _ if session.mode == Mode::Foreground => {
            return Err(refuse(
                "was run by `maia exec`, and takes no other command",
                "use `maia session create`",
            ));
        }
        None if session.state == State::Paused => {
            return Err(refuse("is paused", "`maia session unpause` lets it go on"));
        }
        None => {
            return Err(refuse(
                &format!("is {}", word(session.state)),
                "`maia session resume` runs it again",
            ));
        }
        Some(sandbox) => sandbox,
    };
    service.write(Durability::Written, |store| {
        change.draft.issue(store, Some(id.to_string()), Draft::OK)?;
        store.tell(Happening::SessionEntered, id, Some(session.project_id))
    })?;
    let mut environment = caller.environment;
    environment.retain(|(name, _)| TERMINAL_VARIABLES.iter().any(|it| name.0 == *it));
    let command = Command { arguments, environment, inherited: caller.inherited, streams: streams.to_plan() };
    let handed = tokio::time::timeout(GREETING, hand_over(service, sandbox, command, &passed)).await;
    handed.map_err(Into::into).flatten().map_err(Error::during("reach the Session's keeper"))
}

/// On a visit of its own, so that a long command holds up no stop.
async fn hand_over(
    service: &Service,
    sandbox: SandboxId,
    command: Command,
    passed: &[OwnedFd],
) -> std::io::Result<()> {
    let visit = Link::new(Visit::new(connect(&service.node.home.keepers(), &sandbox.to_string())?));
    visit.send(&visit::Request::Enter(command), &Vec::from_iter(passed.iter().map(AsFd::as_fd))).await?;
    // The keeper drops a visitor that it cannot greet, request and all.
    while let Some(news) = visit.receive().await? {
        if matches!(news, News::Hello(_)) {
            return Ok(());
        }
    }
    Err(std::io::Error::other("the Session has just ended"))
}
