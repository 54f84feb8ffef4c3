use maia_api::event::{Event, Page};
use maia_api::hold::Hold;
use maia_api::project::{Grant, Guarded, Project, Shown, Subject};
use maia_api::receipt::Receipt;
use maia_api::{List, word};

use super::{actor, age, fields, line, listing, more, or_blank, short};

pub(crate) fn registered(project: &Project) -> String {
    line(&project.id.to_string(), &format!("\"{}\" is at {}", project.name, project.root.display()))
}

pub(crate) fn projects(list: &List<Project>) -> String {
    let rows = list.items.iter().map(|it| [short(it.id), it.name.clone(), it.root.display().to_string()]);
    listing(["ID", "NAME", "FOLDER"], rows, &list.next_cursor)
}

pub(crate) fn project(Shown { project, active_sessions, grants, holds }: &Shown) -> String {
    let rows = [
        ("Project", project.id.to_string()),
        ("Name", project.name.clone()),
        ("Folder", project.root.display().to_string()),
        ("Registered", project.created_at.to_string()),
        ("Revision", project.revision.to_string()),
        ("Running", active_sessions.to_string()),
    ];
    let grants = grants.iter().map(|it| ("Grant", format!("{} for {}", short(it.id), it.subject)));
    fields(
        rows.into_iter()
            .chain(grants)
            .chain(holds.iter().map(|it| ("Hold", format!("{}: {}", short(it.id), it.reason)))),
    )
}

pub(crate) fn guard(Guarded { project_id, revision, guard }: &Guarded) -> String {
    fields([
        ("Project", project_id.to_string()),
        ("Revision", revision.to_string()),
        ("Depth", format!("at most {}", guard.max_depth)),
        ("Live children", format!("at most {} for each orchestrator", guard.max_live_children)),
    ])
}

pub(crate) fn admitted(grant: &Grant) -> String {
    let adds: String = grant.adds.iter().map(|addition| line("  may", addition)).collect();
    line("Admitted", &format!("{} as {}", grant.subject, grant.id)) + &adds
}

pub(crate) fn grants(list: &List<Grant>) -> String {
    let rows = list.items.iter().map(|it| {
        let state = if it.revoked_at.is_some() { "revoked" } else { "admitted" };
        let (digest, file) = match &it.subject {
            Subject::Profile { file, digest } => (format!("{digest:.12}"), file.display().to_string()),
            Subject::Host { .. } => Default::default(),
        };
        [short(it.id), state.into(), digest, file, it.adds.join("; ")]
    });
    listing(["ID", "STATE", "DIGEST", "PROFILE", "ADDS"], rows, &list.next_cursor)
}

pub(crate) fn holds(list: &List<Hold>) -> String {
    let rows = list.items.iter().map(|it| {
        let state = if it.released_at.is_some() { "released" } else { "in force" };
        [short(it.id), state.into(), age(it.placed_at), it.target(), it.reason.clone()]
    });
    listing(["ID", "STATE", "AGE", "TARGET", "REASON"], rows, &list.next_cursor)
}

pub(crate) fn receipts(list: &List<Receipt>) -> String {
    let rows = list.items.iter().map(|Receipt { body: it, .. }| {
        let target = or_blank(it.target.as_ref().map(short));
        [
            it.sequence.to_string(),
            it.time.to_string(),
            it.method.clone(),
            target,
            it.outcome.clone(),
            actor(&it.actor),
        ]
    });
    listing(["NUMBER", "TIME", "METHOD", "TARGET", "OUTCOME", "ACTOR"], rows, &list.next_cursor)
}

pub(crate) fn receipt(Receipt { body, hash }: &Receipt) -> String {
    fields([
        ("Receipt", body.id.to_string()),
        ("Number", body.sequence.to_string()),
        ("Time", body.time.to_string()),
        ("Actor", actor(&body.actor)),
        ("Method", body.method.clone()),
        ("Target", or_blank(body.target.as_ref())),
        ("Command ID", or_blank(body.command_id.as_ref())),
        ("Input digest", body.input_digest.clone()),
        ("Outcome", body.outcome.clone()),
        ("Previous", body.previous.clone()),
        ("Hash", hash.clone()),
    ])
}

/// In fixed columns, so that those which follow line up.
pub(crate) fn events(page: &Page, is_following: bool) -> String {
    let row = |Event { cursor, time, code, subject, reason, gate, .. }: &Event| {
        let rest = format!(
            "{:21}  {}  {}",
            word(code),
            or_blank(subject.as_ref()),
            or_blank(reason.map(word).or(gate.map(word)))
        );
        line(&format!("{cursor:7} {time} "), rest.trim_end())
    };
    page.items.iter().map(row).chain((!is_following).then(|| more(&page.next_cursor))).collect()
}
