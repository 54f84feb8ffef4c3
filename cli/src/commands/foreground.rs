//! `maia exec` and `maia session exec`.

use std::ffi::OsString;
use std::time::Duration;

use maia_api::denial::Cause;
use maia_api::session::{Session, Show, Wait};
use maia_api::{Code, Operation, Request, SessionId, Span};
use maia_policy_compiler::{Flags, MOST_MISSES};

use super::Console;
use super::hints::{named_paths, suggest, tell_denials};
use crate::Result;
use crate::arguments::Exec;
use crate::exec::{self, Aftermath};
use crate::node::Connection;
use crate::print::{notice, plain, progress, views};

/// For the Node to record an end.
const RECORDING: Duration = Duration::from_secs(5);

/// Returns the exit status.
pub(super) fn launch(Exec { explain, label, command, policy }: Exec, console: Console) -> Result<u8> {
    let (flags, mut aftermath) = (Flags::from(policy), Aftermath::default());
    let status = exec::launch(flags.clone(), explain, label.into_iter().collect(), &command, &mut aftermath);
    let has_failed = has_failed(&status);
    let reviewed =
        aftermath.review.and_then(|id| progress::during("looking over its work", || await_review(id)));
    reviewed.iter().for_each(|session| tell_of_work(session, &status));
    if explain && (status.is_ok() || has_failed) {
        let Aftermath { missed, is_cut_short, .. } = &mut aftermath;
        // Most are searches that would find nothing on the host either.
        missed.retain(|it| it.wants_to_write || it.path.as_path().symlink_metadata().is_ok());
        missed.extend(if has_failed { named_paths(&command) } else { Vec::new() });
        *is_cut_short |= missed.len() > MOST_MISSES;
        missed.truncate(MOST_MISSES);
        match suggest(flags, std::mem::take(missed)) {
            Ok(suggestions) => eprint!("{}", views::denials::explanation(&suggestions, *is_cut_short)),
            Err(error) => console.printer.error(&error),
        }
    } else if has_failed && let Ok(suggestions) = suggest(flags, named_paths(&command)) {
        views::denials::hidden_argument(&suggestions).iter().for_each(|text| notice(text));
    }
    // Git exits with 0 after that.
    let is_half_done = aftermath
        .denied
        .iter()
        .flat_map(|it| &it.denials.items)
        .any(|it| it.refusal.cause == Cause::GuardedFile);
    if explain || has_failed || is_half_done {
        tell_denials(aftermath.denied.take(), has_failed, false, console);
    }
    aftermath.pass_on_interrupt();
    status
}

/// In a running Session. Returns the exit status.
pub(super) fn enter(session: String, command: Vec<OsString>, console: Console) -> Result<u8> {
    let mut aftermath = Aftermath::default();
    let status = exec::enter(session, &command, &mut aftermath);
    if has_failed(&status) {
        tell_denials(aftermath.denied.take(), true, true, console);
    }
    aftermath.pass_on_interrupt();
    status
}

/// A Node that has been stopped is not started for this. It looks the workspace over when it next runs.
fn await_review(id: SessionId) -> Option<Session> {
    let wait =
        |timeout| ask_running(Wait { session: id.to_string(), until: None, timeout }).map(|it| it.session);
    // On a full disk its end cannot be recorded, and then no review begins.
    let has_ended =
        || ask_running(Show { session: id.to_string() }).is_some_and(|it| it.session.state.has_ended());
    wait(Some(Span(RECORDING))).or_else(|| has_ended().then(|| wait(None))?)
}

fn ask_running<O: Operation>(input: O) -> Option<O::Output> {
    let connection = Connection::to_running().ok()??;
    connection.send(&Request::new(input, None), &[]).ok()?;
    connection.receive().ok()?.0.ok()
}

fn tell_of_work(session: &Session, status: &Result<u8>) {
    if let Some(branch) = views::work::own_branch(session) {
        notice(&plain(&match status {
            Err(error) if error.code == Code::CommandNotFound => {
                "its worktree has only the files that are committed; `maia session archive last` removes it"
                    .into()
            }
            _ => format!("its branch is {branch}, and `maia session diff last` shows its work"),
        }));
    }
    views::work::appeared(session).iter().for_each(|text| notice(text));
}

/// Not if it was interrupted, or its reader went away.
fn has_failed(status: &Result<u8>) -> bool {
    match status {
        Ok(status) => *status != 0 && ![libc::SIGINT, libc::SIGPIPE].contains(&(i32::from(*status) - 128)),
        Err(error) => matches!(error.code, Code::TimedOut | Code::CommandNotFound),
    }
}
