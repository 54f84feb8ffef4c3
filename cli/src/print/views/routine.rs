use std::time::Duration;

use maia_api::routine::{Fire, Listed, Routine, Shown};
use maia_api::{List, Span, Time, word};

use super::resources::{seconds, size};
use super::{agent, fields, line, listing, or_blank, session, short};

/// On the wall of the Routine's zone.
fn local(routine: &Routine, time: Time) -> String {
    let stamp = jiff::Timestamp::from_millisecond(time.0 as i64).and_then(|it| it.in_tz(&routine.timezone));
    stamp.map_or(time.to_string(), |it| it.strftime("%a %F %R %Z").to_string())
}

fn next(routine: &Routine) -> String {
    or_blank(routine.next_fire_at.map(|it| local(routine, it)))
}

pub(crate) fn brief(routine: &Routine) -> String {
    let next = or_blank(routine.next_fire_at.map(|_| format!(", and next fires on {}", next(routine))));
    line(&routine.id.to_string(), &format!("is {}{next}", word(routine.state)))
}

fn detail(fire: &Fire) -> String {
    let parts = [
        fire.detail.clone().or(fire.waiting_for.map(|gate| gate.to_string())),
        Some(fire.missed_slots).filter(|it| *it > 0).map(|it| format!("{it} missed")),
        fire.pushed_commit.as_ref().and(fire.branch.as_ref()).map(|it| format!("pushed {it}")),
        fire.on_failure_error.as_ref().map(|it| format!("--on-failure: {}", it.message)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

pub(crate) fn outcome(fire: &Fire) -> String {
    let (reason, detail) = (or_blank(fire.reason.map(|it| format!(" ({})", word(it)))), detail(fire));
    format!("{}{reason}{}{detail}", word(fire.outcome), if detail.is_empty() { "" } else { ": " })
}

pub(crate) fn fire(fire: &Fire) -> String {
    line(&fire.id.to_string(), &outcome(fire))
        + &or_blank(fire.session_id.map(|id| line("Its Session is", &id.to_string())))
}

pub(crate) fn listed(list: &List<Listed>) -> String {
    let rows = list.items.iter().map(|Listed { routine: it, last_fire }| {
        let last = or_blank(last_fire.as_ref().map(|it| word(it.outcome)));
        [short(it.id), word(it.state), it.expression.clone(), next(it), last, it.name.clone()]
    });
    listing(["ID", "STATE", "SCHEDULE", "NEXT", "LAST", "NAME"], rows, &list.next_cursor)
}

pub(crate) fn shown(Shown { routine: it, message, policy, fires }: &Shown) -> String {
    let command = shlex::try_join(it.arguments.iter().map(String::as_str)).unwrap_or_default();
    let rows = [
        ("Routine", it.id.to_string()),
        ("Name", it.name.clone()),
        ("State", word(it.state)),
        ("Schedule", format!("{}, in {} ({})", it.in_words, it.timezone, it.expression)),
        ("Next fire", next(it)),
        ("Folder", it.folder.display().to_string()),
        ("Worktree from", or_blank(it.base.as_ref())),
        ("Gate", or_blank(it.gate.as_ref())),
        ("Executor", or_blank(it.executor.map(word))),
        ("Model", or_blank(it.model.as_ref())),
        ("Command", command),
        ("Message", or_blank(message.as_ref())),
        ("Time limit", it.time_limit.to_string()),
        (
            "Push to",
            or_blank(it.push.as_ref().map(|it| format!("{} ({})", it.remote, it.addresses.join(", ")))),
        ),
        ("On failure", or_blank(it.on_failure.as_ref())),
        ("Revision", it.revision.to_string()),
        ("Profile", policy.profile.clone()),
        ("Connection", or_blank(policy.connection.as_ref().map(|it| &it.name))),
    ];
    let hosts = policy.network.allow.iter().map(|it| ("Network", it.rule.clone()));
    let head = fields(rows.into_iter().chain(session::grants(policy)).chain(hosts));
    if fires.is_empty() {
        return head + "\nIt has not fired yet.\n";
    }
    let rows = fires.iter().map(|fire| {
        let rounded =
            |ms| Span(if ms < 10_000 { Duration::from_millis(ms) } else { Duration::from_secs(ms / 1000) });
        [
            local(it, fire.scheduled_at),
            word(fire.trigger),
            word(fire.outcome),
            or_blank(fire.reason.map(word)),
            or_blank(fire.duration_ms.map(rounded)),
            or_blank(fire.usage.map(|it| seconds(it.cpu_microseconds))),
            or_blank(fire.usage.map(|it| size(it.memory_peak_bytes))),
            agent::tokens(fire.tokens),
            or_blank(fire.session_id.map(short)),
            detail(fire),
        ]
    });
    let columns =
        ["SLOT", "TRIGGER", "OUTCOME", "REASON", "TOOK", "CPU", "PEAK", "TOKENS", "SESSION", "DETAIL"];
    head + "\n" + &listing(columns, rows, &None)
}
