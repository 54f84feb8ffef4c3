//! What a person is told before they confirm a Routine.

use maia_api::routine::{Destination, Routine, State};
use maia_api::word;
use maia_policy_compiler::Report;

const SHOWN_BYTES: usize = 500;

pub(super) fn of_fire(routine: &Routine) -> Vec<String> {
    let Routine { arguments, executor, model, base, folder, time_limit, gate, push, on_failure, .. } =
        routine;
    let command = shlex::try_join(arguments.iter().map(String::as_str)).unwrap_or_default();
    let what = match executor {
        Some(executor) => {
            let model = model.as_ref().map(|it| format!(", with the model {it}")).unwrap_or_default();
            format!("Give its message to {} ({command}){model}", word(executor))
        }
        None => format!("Run {command}"),
    };
    let folder = folder.display();
    let site = base
        .as_ref()
        .map_or(format!("in {folder} itself"), |base| format!("in a new worktree of {folder}, from {base}"));
    let pushing = |Destination { remote, addresses }: &Destination| {
        let addresses = addresses.join(", ");
        format!(
            "Push its branch to {remote} ({addresses}) if it has commits: unseen, with your credentials, and with any that its base has"
        )
    };
    let lines = [
        gate.as_ref().map(|it| format!("First run this gate, and go on only if it prints something: {it}")),
        Some(format!("{what}, {site}, for at most {time_limit}")),
        push.as_ref().map(pushing),
        on_failure.as_ref().map(|it| format!("After a failure, run: {it}")),
    ];
    lines.into_iter().flatten().collect()
}

/// `stored` are the names of the variables whose values are kept for it.
pub(super) fn of_creation(
    routine: &Routine,
    message: Option<&str>,
    policy: &Report,
    asks: bool,
    stored: &[String],
) -> Vec<String> {
    let Routine { name, state, in_words, expression, timezone, executor, .. } = routine;
    let paused = if *state == State::Paused { ", paused" } else { "" };
    let mut lines =
        vec![format!("Create the Routine {name}{paused}. {in_words}, in {timezone} ({expression})")];
    lines.extend(of_fire(routine));
    lines.extend(message.map(|it| {
        let shown = &it[..it.floor_char_boundary(SHOWN_BYTES)];
        format!("Its message is: {shown}{}", if shown.len() < it.len() { "…" } else { "" })
    }));
    lines.extend(executor.map(|_| {
        if asks { "Its tool calls wait for a person" } else { "Its tool calls go ahead unasked" }.into()
    }));
    lines.push(format!("Fix its policy, {}, as it is now:", policy.profile));
    let Report { sources, network, connection, role, limits, .. } = policy;
    let ports = [
        ("connect to", &network.allow),
        ("reach the host's port", &network.host_ports),
        ("publish", &network.publish),
    ];
    let limits = Vec::from_iter(limits.iter().map(|it| format!("{} {}", it.name, it.value)));
    let rules = (sources.iter().map(|it| format!("from {}, sha256 {}", it.file, it.digest)))
        .chain(policy.notable_files().map(|it| format!("{} {}", word(it.access), it.path)))
        .chain(
            ports.into_iter().flat_map(|(verb, all)| all.iter().map(move |it| format!("{verb} {}", it.rule))),
        )
        .chain(connection.iter().map(|it| format!("use the Connection {}", it.name)))
        .chain(role.map(|it| format!("call the Node as {}", word(it))))
        .chain([limits.join(", ")]);
    lines.extend(rules.map(|it| format!("  {it}")));
    lines.extend(
        (!stored.is_empty())
            .then(|| format!("Store the values of {} until it is disabled", stored.join(", "))),
    );
    lines
}
