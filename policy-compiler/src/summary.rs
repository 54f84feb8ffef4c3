//! A policy in a few words: for a person, and for an agent inside the Session.

use crate::report::{Effect, Report, RuleReport, SpelledRule};

/// A policy can have thousands of rules, and its reader pays for each word.
const LONGEST_LIST: usize = 24;

const HEAD: &str = "\
This is a Maia sandbox. What it is not granted stays refused however it is tried, so ask the person who started it.
They can add a host at once, with `maia session grant REF --net HOST`; its REF is in MAIA_SESSION.
A path needs a new start, with --read PATH or --write PATH. The rules that it started with are in /.maia/policy.json.
";

impl Report {
    /// Less the system's and the toolchains'.
    pub fn notable_files(&self) -> impl Iterator<Item = &RuleReport> {
        self.filesystem.iter().filter(|rule| {
            matches!(rule.access, Effect::Write | Effect::Git)
                || rule.path == self.workspace
                || !rule.origin.starts_with("built in")
        })
    }

    pub(crate) fn summary(&self) -> String {
        let paths = |effects: &[Effect]| {
            let rules = self.filesystem.iter().filter(|rule| effects.contains(&rule.access));
            rules.map(|rule| rule.path.escape_debug().to_string()).collect()
        };
        let ports = |rules: &[SpelledRule]| rules.iter().map(|it| it.rule.clone()).collect();
        let lists: [(_, Vec<String>); 8] = [
            ("It can write", paths(&[Effect::Write])),
            (
                "Git works in these, but what it sets there stays private, and it can add no submodule",
                paths(&[Effect::Git]),
            ),
            ("These are its own, not the host's", paths(&[Effect::Private])),
            ("It can only read", paths(&[Effect::Read, Effect::Layered])),
            ("Hidden, like all that is not listed", paths(&[Effect::Deny])),
            ("Limits", self.limits.iter().map(|it| format!("{} {}", it.name, it.value)).collect()),
            ("Ports of localhost that lead to the host's", ports(&self.network.host_ports)),
            ("Published on the host's loopback, as HOSTPORT:PORT", ports(&self.network.publish)),
        ];
        let mut text = format!("{HEAD}\n");
        for (lead, mut items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            if let more @ 1.. = items.len().saturating_sub(LONGEST_LIST) {
                items.splice(LONGEST_LIST.., [format!("and {more} more")]);
            }
            text += &format!("{lead}: {}\n", items.join(", "));
        }
        text
    }
}
