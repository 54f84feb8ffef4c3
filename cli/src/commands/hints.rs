//! Says what of a command's failure may have been the sandbox's doing.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_api::denial::{Cause, Denial, Denied};
use maia_api::policy::{Suggest, Suggestions};
use maia_api::{Confirmation, Request, network};
use maia_plan::watched::Miss;
use maia_policy_compiler::Flags;

use super::confirm::ask_yes_or_no;
use super::{Console, call, change_request};
use crate::Result;
use crate::arguments::Changing;
use crate::node::caller;
use crate::print::{notice, views};

/// Libraries try these on their own, and do without.
const PROBES: [&str; 1] = ["io_uring_setup"];
const MOST_WORDS: usize = 256;
/// A person can check no more at a glance.
const MOST_OFFERED: usize = 12;

pub(super) fn suggest(policy: Flags, paths: Vec<Miss>) -> Result<Suggestions> {
    if paths.is_empty() {
        Ok(Suggestions::default())
    } else {
        call(Request::new(Suggest { policy, paths }, Some(caller()?)))
    }
}

/// What the host has of each argument, and of each word in one, as in `--file=PATH` or a shell's script.
pub(super) fn named_paths(command: &[OsString]) -> Vec<Miss> {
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

pub(super) fn tell_denials(denied: Option<Denied>, has_failed: bool, is_running: bool, console: Console) {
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
