//! Runs a command in the foreground, and then says what of a failure may have been the sandbox's doing.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use maia_api::denial::{Cause, Denial, Denied};
use maia_api::policy::{Suggest, Suggestions};
use maia_api::session::{Session, Show, Wait};
use maia_api::{Code, Confirmation, Operation, Request, SessionId, Span, network};
use maia_plan::watched::Miss;
use maia_policy_compiler::{Flags, MOST_MISSES};

use super::confirm::ask_yes_or_no;
use super::{Console, call, change_request};
use crate::Result;
use crate::arguments::{Changing, Exec};
use crate::exec::{self, Aftermath};
use crate::node::{Connection, caller};
use crate::print::{notice, plain, views};

/// Libraries try these on their own, and do without.
const PROBES: [&str; 1] = ["io_uring_setup"];
/// For the Node to record an end.
const RECORDING: Duration = Duration::from_secs(5);
const MOST_WORDS: usize = 256;
/// A person can check no more at a glance.
const MOST_OFFERED: usize = 12;

/// Returns the exit status.
pub(super) fn launch(Exec { explain, command, policy }: Exec, console: Console) -> Result<u8> {
    let (flags, mut aftermath) = (Flags::from(policy), Aftermath::default());
    let status = exec::launch(flags.clone(), explain, &command, &mut aftermath);
    let has_failed = has_failed(&status);
    aftermath.review.and_then(await_review).iter().for_each(tell_of_work);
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

fn tell_of_work(session: &Session) {
    if let Some(branch) = views::work::own_branch(session) {
        notice(&plain(&format!("its branch is {branch}, and `maia session diff last` shows its work")));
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

fn suggest(policy: Flags, paths: Vec<Miss>) -> Result<Suggestions> {
    if paths.is_empty() {
        Ok(Suggestions::default())
    } else {
        call(Request::new(Suggest { policy, paths }, Some(caller()?)))
    }
}

/// What the host has of each argument, and of each word in one, as in `--file=PATH` or a shell's script.
fn named_paths(command: &[OsString]) -> Vec<Miss> {
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || b"=\"'<>|&;(),:@".contains(byte);
    let words =
        command.iter().flat_map(|it| it.as_bytes().split(is_break)).filter(|word| word.contains(&b'/'));
    let (home, mut seen) = (std::env::home_dir().unwrap_or_default(), HashSet::new());
    let paths = command[1..]
        .iter()
        .map(OsString::as_os_str)
        .chain(words.map(OsStr::from_bytes))
        .take(MOST_WORDS)
        .map(Path::new);
    let paths = paths.map(|path| path.strip_prefix("~").map_or(path.into(), |rest| home.join(rest)));
    let found = paths.filter(|path: &PathBuf| path.exists() && seen.insert(path.clone()));
    found.map(|path| Miss { path: path.into(), wants_to_write: false }).collect()
}

fn tell_denials(denied: Option<Denied>, has_failed: bool, is_running: bool, console: Console) {
    let Some(mut denied) = denied else { return };
    denied.denials.items.retain(|it| !PROBES.contains(&&*it.refusal.target));
    views::denials::in_brief(&denied, is_running).iter().for_each(|text| notice(text));
    // A job in the background would be stopped for asking.
    let is_in_front = rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
    if has_failed && console.can_ask() && is_in_front {
        offer_to_remember(denied).unwrap_or_else(|error| console.printer.error(&error));
    }
}

/// The Session chose these names, so a pin, which opens a private address, is never among them.
fn offer_to_remember(Denied { session_id, denials }: Denied) -> Result<()> {
    let plain = |Denial { refusal, .. }: Denial| {
        refusal.net.filter(|it| refusal.cause == Cause::NoRule && it.pin.is_none())
    };
    let mut net: Vec<_> = denials.items.into_iter().filter_map(plain).map(String::from).collect();
    net.sort();
    net.dedup();
    let question = format!("Let this Project's Sessions connect to {} from now on?", net.join(", "));
    if !(1..=MOST_OFFERED).contains(&net.len()) || ask_yes_or_no(&question).is_err() {
        return Ok(());
    }
    let grant = network::Grant {
        session: session_id.to_string(),
        net,
        duration: None,
        remember: true,
        expected_revision: None,
    };
    call(Request {
        confirmation: Some(Confirmation::Yes),
        ..change_request(grant, None, Changing { command_id: None })
    })?;
    notice("remembered: run the command again. `maia project grant list` shows them");
    Ok(())
}
