//! What a Session was refused, and what would allow it.

use maia_api::denial::{Cause, Denial, Denied};
use maia_api::network::Granted;
use maia_api::policy::{Suggestion, Suggestions};
use maia_api::session::Session;
use serde_json::json;

use super::{age, line, short};
use crate::print::plain;

/// In a line that is meant to be taken in at once.
const FEW: usize = 3;
const MOST_GROUPS: usize = 20;

fn times(count: u64) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    texts.map(String::as_str).filter(|text| seen.insert(*text)).collect()
}

pub(crate) fn denied(Denied { session_id, denials }: &Denied) -> String {
    let id = short(session_id);
    let mut text = match denials.items.len() {
        0 => format!(
            "{id} was refused no connection, system call or change to git. For files, run it with `maia exec --explain`.\n"
        ),
        _ => format!("{id} was refused:\n"),
    };
    for Denial { refusal, count, last_at, .. } in &denials.items {
        let kind = if refusal.cause == Cause::SystemCall { "system call " } else { "" };
        text += &format!("\n{kind}{}, {}, {} ago\n", plain(&refusal.target), times(*count), age(*last_at));
        text += &line("  rule: ", &refusal.rule);
        text += &line("  allow:", refusal.flag.as_deref().unwrap_or("no flag can"));
    }
    text.extend(
        (denials.omitted > 0)
            .then(|| format!("\nEarlier refusals that were not kept: {}\n", denials.omitted)),
    );
    text.extend(denials.incomplete.as_ref().map(|why| line("\nThis is not all:", why)));
    let grantable = denials.items.iter().any(|it| it.refusal.net.is_some());
    text.extend(grantable.then(|| format!("\n`maia session grant {id} --net HOST` allows one while it runs. --remember keeps it for the Project.\n")));
    text
}

/// Two lines, if there is anything to say.
pub(crate) fn in_brief(Denied { session_id, denials }: &Denied, is_running: bool) -> Option<String> {
    let latest = || denials.items.iter().rev().map(|it| &it.refusal);
    let (targets, flags) =
        (distinct(latest().map(|it| &it.target)), distinct(latest().flat_map(|it| &it.flag)));
    let last = latest().next()?;
    let what = match targets.len().saturating_sub(FEW) {
        _ if targets.len() == 1 => format!("{}: {}", last.target, last.rule),
        0 => targets.join(", "),
        more => format!("{} and {more} more", targets[..FEW].join(", ")),
    };
    let remedy = match flags.len() {
        1..=FEW if !is_running => format!("add {}; ", flags.join(" ")),
        1..=FEW if latest().all(|it| it.net.is_some() || it.flag.is_none()) => {
            format!("maia session grant {} {}; ", short(session_id), flags.join(" "))
        }
        _ => String::new(),
    };
    Some(format!(
        "refused {}\n  next: {}`maia why {}` says more",
        plain(&what),
        plain(&remedy),
        short(session_id)
    ))
}

fn remedy(Suggestion { flag, warning, .. }: &Suggestion) -> String {
    match (flag, warning) {
        (Some(flag), Some(warning)) => format!("{flag} would give it, but beware: {warning}"),
        (Some(flag), None) => format!("add {flag}"),
        (None, why) => why.clone().unwrap_or_default(),
    }
}

pub(crate) fn hidden_argument(Suggestions { items }: &Suggestions) -> Option<String> {
    let first = items.first()?;
    let more = match items.iter().map(|it| it.count).sum::<usize>() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more, which --explain lists)"),
    };
    Some(plain(&format!(
        "{} exists, but is hidden from the command{more}: {}",
        first.examples[0],
        remedy(first)
    )))
}

pub(crate) fn explanation(suggested: &Suggestions, is_cut_short: bool) -> String {
    let cut = if is_cut_short { "It missed more paths than can be kept, so this is not all.\n" } else { "" };
    match suggested.items.is_empty() {
        true => format!("maia: it missed no file that the host has.\n{cut}"),
        false => format!("maia: it missed these files of the host's.\n{}{cut}", suggestions(suggested)),
    }
}

pub(crate) fn suggestions(Suggestions { items }: &Suggestions) -> String {
    if items.is_empty() {
        return "It has all of these that the host has.\n".into();
    }
    let mut text = String::new();
    for item @ Suggestion { path, count, examples, .. } in items.iter().take(MOST_GROUPS) {
        let state = if item.is_hidden { "  hidden   " } else { "  read-only" };
        let what = if *count == 1 {
            examples[0].clone()
        } else {
            format!("{count} paths in {path}, such as {}", examples[0])
        };
        text += &line(state, &what);
        text.extend(item.warning.as_ref().map(|_| line("           ", &remedy(item))));
    }
    text.extend((items.len() > MOST_GROUPS).then_some("  and more\n"));
    // What has a warning is left out of what can be pasted, and so is what was not shown.
    let safe: Vec<_> = items.iter().take(MOST_GROUPS).filter(|it| it.warning.is_none()).collect();
    if !safe.is_empty() {
        let mut filesystem = json!({});
        for (key, wants_to_write) in [("read", false), ("write", true)] {
            let paths: Vec<_> =
                safe.iter().filter(|it| it.wants_to_write == wants_to_write).map(|it| &it.path).collect();
            if !paths.is_empty() {
                filesystem[key] = json!(paths);
            }
        }
        text += &line("Flags:  ", &distinct(safe.iter().flat_map(|it| &it.flag)).join(" "));
        text += &line("Profile:", &json!({ "filesystem": filesystem }).to_string());
    }
    text
}

pub(super) fn hosts(session: &Session) -> impl Iterator<Item = String> {
    let all = session.enforcement.iter().flat_map(|enforcement| &enforcement.network);
    all.filter(|it| it.is_in_force() || session.state.has_ended()).map(|it| format!("{it} ({})", it.origin))
}

pub(crate) fn reach(session: &Session) -> String {
    let hosts: String = hosts(session).map(|host| line(" ", &host)).collect();
    match () {
        () if session.state.has_ended() => format!("{} has that change from its next run\n", session.id),
        () if hosts.is_empty() => format!("{} can connect to no host\n", session.id),
        () => format!("{} can connect to:\n{hosts}", session.id),
    }
}

pub(crate) fn granted(Granted { session, remembered }: &Granted) -> String {
    let remembered: Vec<_> = remembered.iter().rev().map(|grant| grant.subject.to_string()).collect();
    let remembered =
        (!remembered.is_empty()).then(|| line("Remembered for the Project:", &remembered.join(", ")));
    (!session.state.has_ended()).then(|| reach(session)).into_iter().chain(remembered).collect()
}
