//! A Session's work: its branch, its changes, and what has appeared in its workspace.

use maia_api::session::Session;
use maia_api::word;
use maia_api::work::{Appeared, ChangedFile, Differences, Kind, Pushed};

use super::line;
use super::session::brief;
use crate::print::plain;

const FEW: usize = 10;

pub(crate) fn differences(Differences { files, patch, .. }: &Differences) -> String {
    if let Some(patch) = patch.as_ref().filter(|_| !files.is_empty()) {
        // Even a carriage return or a colour could hide a line from its reviewer.
        let show = |line: &str| Vec::from_iter(line.split('\t').map(plain)).join("\t") + "\n";
        return patch.to_string_lossy().split_terminator('\n').map(show).collect();
    }
    let mut text = String::new();
    for ChangedFile { path, status, added_lines, removed_lines } in files {
        let counts = added_lines
            .zip(*removed_lines)
            .map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
        text += &line(&format!("{:8} {counts:>12} ", word(status)), &path.to_string_lossy());
    }
    let sum = |count: fn(&ChangedFile) -> Option<u64>| files.iter().filter_map(count).sum::<u64>();
    let noun = if files.len() == 1 { "file" } else { "files" };
    text + &format!(
        "{} {noun} changed, +{} -{}\n",
        files.len(),
        sum(|it| it.added_lines),
        sum(|it| it.removed_lines)
    )
}

pub(crate) fn undone(session: &Session) -> String {
    match session.work.as_ref().is_some_and(|work| work.is_undone) {
        true => format!("{}'s work is undone. The same command brings it back\n", session.id),
        false => format!("{}'s work is back\n", session.id),
    }
}

pub(crate) fn pushed(Pushed { remote, branch, commit, has_uncommitted, .. }: &Pushed) -> String {
    let rest =
        "It has more that is not committed. `maia session archive` commits that, and then it can be pushed\n";
    line("Pushed", &format!("{commit:.12} to {branch} on {remote}"))
        + if *has_uncommitted { rest } else { "" }
}

pub(crate) fn own_branch(session: &Session) -> Option<&str> {
    session.work.as_ref().filter(|work| work.kind == Kind::Worktree)?.branch.as_deref()
}

pub(crate) fn archived(session: &Session) -> String {
    brief(session)
        + &own_branch(session).map(|branch| line("Its work is on the branch", branch)).unwrap_or_default()
}

pub(super) fn rows(session: &Session) -> Vec<(&'static str, String)> {
    let work = session.work.iter().map(|work| {
        let from = work.base.as_ref().map(|commit| format!(", from {commit:.12}")).unwrap_or_default();
        let branch =
            work.branch.as_ref().map(|branch| format!(", on the branch {branch}")).unwrap_or_default();
        ("Work", format!("{}{branch}{from}{}", word(work.kind), if work.is_undone { ", undone" } else { "" }))
    });
    work.chain(names(session, usize::MAX).into_iter().map(|name| ("Appeared", name))).collect()
}

fn names(session: &Session, most: usize) -> Vec<String> {
    let Some(Appeared { paths, omitted }) = &session.appeared else { return Vec::new() };
    let shown = paths.iter().take(most).map(|path| {
        let inside = path
            .as_path()
            .strip_prefix(session.workspace.as_path())
            .ok()
            .filter(|it| it.file_name().is_some());
        inside.unwrap_or(path.as_path()).display().to_string()
    });
    let more = omitted + paths.len().saturating_sub(most);
    shown.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

pub(crate) fn appeared(session: &Session) -> Option<String> {
    let names = Some(names(session, FEW)).filter(|names| !names.is_empty())?;
    Some(plain(&format!(
        "check what appeared while it ran, before git, your shell or your editor acts on it: {}",
        names.join(", ")
    )))
}
