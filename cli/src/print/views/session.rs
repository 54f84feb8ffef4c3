use maia_api::session::{End, Enforcement, Listed, Reason, Session, Shown};
use maia_api::word;
use maia_policy_compiler::Report;
use nix::sys::signal::Signal;

use super::{actor, age, fields, line, listing, or_blank, resources, short};

const WIDEST_CELL: usize = 48;

pub(crate) fn listed(listed: &Listed) -> String {
    let rows = listed.items.iter().map(|session| {
        let workspace = session.workspace.as_path().file_name().unwrap_or_default().display().to_string();
        let title = cut(&or_blank(session.title.as_ref()));
        [
            short(session.id),
            state(session),
            age(session.created_at),
            cut(&workspace),
            title,
            cut(&command(session)),
        ]
    });
    let elsewhere = match listed.active_elsewhere {
        0 => String::new(),
        count => format!("Other Projects have {count} running: add --all\n"),
    };
    listing(["ID", "STATE", "AGE", "WORKSPACE", "TITLE", "COMMAND"], rows, &listed.next_cursor) + &elsewhere
}

pub(crate) fn brief(session: &Session) -> String {
    let title = session.title.as_ref().map(|title| format!("\"{title}\" ")).unwrap_or_default();
    let appeared = super::work::appeared(session).filter(|_| session.archived_at.is_none());
    line(&session.id.to_string(), &format!("{title}is {}", state(session)))
        + &appeared.map(|text| format!("  {text}\n")).unwrap_or_default()
}

pub(crate) fn shown(Shown { session, policy }: &Shown) -> String {
    let labels: Vec<_> = session.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let (end, policy) = (session.end.as_ref(), policy.as_ref());
    let error = end.and_then(|end| end.error.as_ref());
    let stop = session.stop.as_ref().map(|stop| {
        format!(
            "{} by {}, with {}",
            stop.at,
            actor(&stop.by),
            stop.hold_id.map_or(stop.method.clone(), |id| id.to_string())
        )
    });
    let rows = [
        ("Session", session.id.to_string()),
        ("Title", or_blank(session.title.as_ref())),
        ("Labels", labels.join(", ")),
        ("State", state(session)),
        ("Because", because(session)),
        ("Command", command(session)),
        ("Terminal", or_blank(session.terminal.map(|size| format!("{size} at its start")))),
        ("Connection", or_blank(policy.and_then(|it| it.connection.as_ref()).map(|it| &it.name))),
        ("Role", or_blank(session.role.map(word))),
        ("Parent", or_blank(session.parent_id)),
        ("Folder", session.folder.display().to_string()),
        ("Project", session.project_id.to_string()),
        ("Created", format!("{} by {}", session.created_at, actor(&session.created_by))),
        ("Run", or_blank(Some(session.run).filter(|run| *run > 1))),
        ("Started", or_blank(session.started_at)),
        ("Told to stop", or_blank(stop)),
        ("Ended", or_blank(session.ended_at.zip(end).map(|(at, end)| format!("{at}: {}", explanation(end))))),
        ("Next step", or_blank(error.map(|error| &error.next_step))),
        ("Memory", or_blank(session.out_of_memory.as_ref())),
        (
            "Used",
            or_blank(
                end.filter(|end| end.usage != Default::default()).map(|end| resources::usage(&end.usage)),
            ),
        ),
        ("Revision", session.revision.to_string()),
        ("Profile", or_blank(policy.map(|policy| &policy.profile))),
        ("Profile digest", or_blank(session.profile_digest.as_ref())),
        ("Limits", limits(session)),
        ("Enforced by", or_blank(session.enforcement.as_ref().map(enforcement))),
    ];
    fields(
        rows.into_iter()
            .chain(session.agent.iter().flat_map(|it| super::agent::rows(it)))
            .chain(super::work::rows(session))
            .chain(policy.into_iter().flat_map(|policy| [grants(policy), network(session, policy)].concat())),
    )
}

fn network(session: &Session, Report { network, .. }: &Report) -> Vec<(&'static str, String)> {
    let planned = network.allow.iter().filter(|_| session.enforcement.is_none()).map(|it| it.rule.clone());
    let hosts = super::denials::hosts(session).chain(planned).map(|host| ("Network", host));
    let host_ports = network.host_ports.iter().map(|it| ("Host port", it.rule.clone()));
    let rows: Vec<_> = hosts
        .chain(host_ports)
        .chain(network.publish.iter().map(|it| ("Published", it.rule.clone())))
        .collect();
    if rows.is_empty() { vec![("Network", "its own loopback only".into())] } else { rows }
}

/// What is particular to it. `--json` has every rule.
pub(super) fn grants(policy: &Report) -> Vec<(&'static str, String)> {
    let sources = policy.sources.iter().map(|it| ("From", format!("{}, sha256 {}", it.file, it.digest)));
    let rules = policy.notable_files().map(|it| ("Files", format!("{} {}", word(it.access), it.path)));
    let scratch = policy
        .limits
        .iter()
        .filter(|limit| limit.name == "tmp")
        .map(|limit| ("Scratch space", limit.value.clone()));
    let rights = policy.terminal.iter().map(|it| ("Terminal may use", it.rule.clone()));
    sources.chain(rules).chain(scratch).chain(rights).collect()
}

/// The few lines that `maia top` has room for.
pub(crate) fn summary(session: &Session) -> String {
    let head = format!("{} {}", session.id, or_blank(session.title.as_ref()));
    fields([
        ("Session", head),
        ("State", state(session)),
        ("Because", because(session)),
        ("Memory", or_blank(session.out_of_memory.as_ref())),
        ("Command", command(session)),
        ("Folder", session.folder.display().to_string()),
        ("Limits", limits(session)),
    ])
}

pub(crate) fn updated(session: &Session) -> String {
    let is_live = session.enforcement.is_some() && !session.state.has_ended();
    line(
        &session.id.to_string(),
        &if is_live {
            format!("now has {}", limits(session))
        } else {
            "has those limits from its next run".into()
        },
    )
}

fn limits(session: &Session) -> String {
    or_blank(session.enforcement.as_ref().map(|enforcement| resources::limits(&enforcement.limits)))
}

/// Why it is queued or paused.
fn because(session: &Session) -> String {
    let paused = session.pause.as_ref().map(|pause| match (&pause.by, &pause.volume) {
        (Some(by), _) => format!("{} paused it at {}", actor(by), pause.at),
        (None, volume) => {
            format!("the disk of {} was about to fill", or_blank(volume.as_ref().map(|it| it.display())))
        }
    });
    or_blank(session.waiting_for.map(|gate| gate.to_string()).or(paused))
}

fn enforcement(Enforcement { landlock_abi, uid, control_groups, .. }: &Enforcement) -> String {
    let groups = if control_groups.is_empty() { "no control group" } else { "control groups" };
    format!("namespaces, seccomp, Landlock ABI {landlock_abi}, {groups}, uid {uid}")
}

fn state(session: &Session) -> String {
    let why = session.end.as_ref().map(|end| match end.reason {
        Reason::Exit | Reason::Signal => status(end),
        Reason::Stopped => "on request".into(),
        reason => word(reason).replace('_', " "),
    });
    let why = why.or(session.waiting_for.map(|gate| word(gate.name).replace('_', " ")));
    let why = why.or(session.pause.as_ref().and_then(|pause| pause.volume.as_ref()).map(|_| "disk".into()));
    let why = why.or(session.agent.as_ref().and_then(|it| it.activity).map(|it| word(it).replace('_', " ")));
    let notes: Vec<_> = why.into_iter().chain(session.archived_at.map(|_| "archived".into())).collect();
    if notes.is_empty() {
        word(session.state)
    } else {
        format!("{} ({})", word(session.state), notes.join(", "))
    }
}

fn status(end: &End) -> String {
    let name =
        |number| Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
    or_blank(end.exit_code.map(|code| format!("exit {code}")).or(end.signal.map(name)))
}

fn explanation(end: &End) -> String {
    let why = match (end.reason, &end.error) {
        (_, Some(error)) => &error.message,
        (Reason::Memory, _) => "it ran out of memory",
        (Reason::TimeLimit, _) => "it reached its time limit",
        (Reason::Stopped, _) => "it was stopped",
        (Reason::CallerGone, _) => "its caller went away",
        _ => "",
    };
    let parts = [why.to_owned(), status(end)];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ")
}

fn command(session: &Session) -> String {
    let joined = shlex::try_join(session.arguments.iter().map(String::as_str)).unwrap_or_default();
    if session.arguments_truncated { joined + "…" } else { joined }
}

pub(super) fn cut(text: &str) -> String {
    text.char_indices().nth(WIDEST_CELL).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
