//! Whether one policy stays within another, for a Session that an agent starts.

use std::path::{Path, PathBuf};

use maia_plan::network::Rule;

use crate::limits::Limit;
use crate::report::{Effect, LimitReport, Report, SpelledRule};
use crate::tree::Access;

impl Report {
    /// To the host's file. `path` is free of links.
    pub fn access(&self, path: &Path) -> Access {
        // The rules are in order, so the last that covers it is the most specific.
        match self.filesystem.iter().rfind(|rule| path.starts_with(&rule.path)).map(|rule| rule.access) {
            Some(Effect::Write | Effect::Git) => Access::Write,
            Some(Effect::Read | Effect::Layered) => Access::Read,
            Some(Effect::Deny | Effect::Private) | None => Access::Deny,
        }
    }

    /// From the workspace's top.
    pub fn denied_in_workspace(&self) -> Vec<PathBuf> {
        let denied = self.filesystem.iter().filter(|rule| rule.access == Effect::Deny);
        denied.flat_map(|rule| Path::new(&rule.path).strip_prefix(&self.workspace)).map(Into::into).collect()
    }

    /// The first thing that it gives and `bound` does not, limits aside. `hosts` are the bound's as they are now.
    pub fn excess(&self, bound: &Self, hosts: &[&Rule]) -> Option<String> {
        let paths = self.filesystem.iter().chain(&bound.filesystem).map(|rule| Path::new(&rule.path));
        let files = paths.filter(|path| self.access(path) > bound.access(path));
        let files = files.map(|path| format!("{} {}", self.access(path).name(), path.display()));
        let is_within = |it: &&SpelledRule| it.rule.parse::<Rule>().is_ok_and(|rule| rule.is_within(hosts));
        let reached =
            self.network.allow.iter().filter(|it| !is_within(it)).map(|it| format!("connect to {}", it.rule));
        let lists = [
            ("reach the host's port", &self.network.host_ports, &bound.network.host_ports),
            ("publish", &self.network.publish, &bound.network.publish),
            ("use the terminal's", &self.terminal, &bound.terminal),
        ];
        let others = lists.into_iter().flat_map(|(verb, own, most)| {
            own.iter()
                .filter(|it| most.iter().all(|known| known.rule != it.rule))
                .map(move |it| format!("{verb} {}", it.rule))
        });
        // Those that Maia sets are nothing of the caller's.
        let variables = self.environment.iter().filter(|it| !it.origin.starts_with("built in"));
        let variables = variables.filter(|it| bound.environment.iter().all(|known| known.name != it.name));
        let connection =
            self.connection.iter().filter(|it| bound.connection.as_ref().is_none_or(|own| own.id != it.id));
        connection
            .map(|it| format!("use the Connection {}", it.name))
            .chain(files)
            .chain(reached)
            .chain(others)
            .chain(variables.map(|it| format!("have the variable {}", it.name)))
            .next()
    }
}

impl LimitReport {
    /// Whether `other` has the same limit, and lower.
    pub fn exceeds(&self, other: &Report) -> bool {
        let amount =
            |it: &Self| Limit::ALL.iter().find(|limit| limit.name() == it.name)?.parse(&it.value).ok();
        other.limits.iter().any(|it| it.name == self.name && amount(self) > amount(it))
    }
}
