use maia_api::policy::{Explanation, ListedProfile, Report};
use maia_api::{List, word};
use maia_policy_compiler::NetworkReport;

use super::{fields, line, listing, table};

pub(crate) fn report(report: &Report) -> String {
    let sources = report.sources.iter().map(|it| ("From", format!("{}, sha256 {}", it.file, it.digest)));
    let head = [("Profile", report.profile.clone())]
        .into_iter()
        .chain(sources)
        .chain([("Workspace", report.workspace.clone())])
        .chain(report.base.as_ref().map(|base| ("Base", format!("{base}: the rules move to a new worktree"))))
        .chain(
            report.connection.as_ref().map(|it| ("Connection", format!("{}, from {}", it.name, it.origin))),
        )
        .chain(report.permission.map(|it| ("Permission", word(it))))
        .chain(report.role.map(|it| ("Role", word(it))))
        .chain(report.snapshot.then(|| ("Snapshot", "taken first".into())));
    let files = report
        .filesystem
        .iter()
        .map(|it| [format!("  {}", word(it.access)), it.path.clone(), it.origin.clone()]);
    let variables = report.environment.iter().map(|it| [format!("  {}", it.name), it.origin.clone()]);
    let limits =
        report.limits.iter().map(|it| [format!("  {}", it.name), it.value.clone(), it.origin.clone()]);
    let NetworkReport { allow, host_ports, publish } = &report.network;
    let network = [("net", allow), ("host-port", host_ports), ("publish", publish)].into_iter();
    let network = table(network.flat_map(|(kind, rules)| {
        rules.iter().map(move |it| [format!("  {kind}"), it.rule.clone(), it.origin.clone()])
    }));
    let terminal = table(report.terminal.iter().map(|it| [format!("  {}", it.rule), it.origin.clone()]));
    format!(
        "{}\nFiles\n{}\nEnvironment\n{}\nLimits\n{}\nNetwork\n{}{}",
        fields(head),
        table(files),
        table(variables),
        table(limits),
        if network.is_empty() { "  its own loopback only\n" } else { &network },
        if terminal.is_empty() { terminal } else { format!("\nTerminal\n{terminal}") }
    )
}

pub(crate) fn profiles(profiles: &List<ListedProfile>) -> String {
    let rows = profiles.items.iter().map(|profile| {
        let source = profile.file.clone().unwrap_or("built in".into());
        [profile.name.clone(), source, profile.description.clone().unwrap_or_default()]
    });
    listing(["NAME", "FROM", "DESCRIPTION"], rows, &profiles.next_cursor)
}

pub(crate) fn explanation(explanation: &Explanation) -> String {
    let Explanation { operation, path, verdict, rule, origin } = explanation;
    let rule = rule.as_ref().map(|rule| line("  rule:", rule)).unwrap_or_default();
    line(&format!("{}: {}", word(verdict), word(operation)), path) + &rule + &line("  from:", origin)
}
