//! What a policy gives beyond the default, whether or not a probe goes there.

use std::path::Path;

use maia_plan::agent::Permission;
use maia_policy_compiler::{Effect, Report};

/// `usual` is the default profile's policy, unless the ceiling refuses that.
pub(crate) fn widenings(policy: &Report, usual: Option<&Report>, has_limits: bool) -> Vec<String> {
    let is_given = |origin: &str| !origin.starts_with("built in");
    // In the workspace, a rule can open what is guarded.
    let is_usual = |path: &Path| {
        path.starts_with(&policy.workspace) && usual.is_some_and(|it| it.access(path) >= policy.access(path))
    };
    let files = policy.filesystem.iter().filter(|it| is_given(&it.origin) && !is_usual(it.path.as_ref()));
    let limits =
        policy.limits.iter().filter(|it| is_given(&it.origin) && usual.is_none_or(|usual| it.exceeds(usual)));
    let files = files.filter(|it| matches!(it.access, Effect::Read | Effect::Write | Effect::Git));
    let lists = [
        ("connect to", &policy.network.allow),
        ("reach the host's port", &policy.network.host_ports),
        ("publish", &policy.network.publish),
        ("use the terminal's", &policy.terminal),
    ];
    (files.map(|it| format!("{} {}", maia_api::word(it.access), it.path)))
        .chain(
            lists
                .into_iter()
                .flat_map(|(verb, rules)| rules.iter().map(move |it| format!("{verb} {}", it.rule))),
        )
        .chain(
            policy
                .environment
                .iter()
                .filter(|it| is_given(&it.origin))
                .map(|it| format!("have the variable {}", it.name)),
        )
        .chain(policy.connection.iter().map(|it| format!("use the Connection {}", it.name)))
        .chain(policy.role.map(|it| format!("call the Node as {}", maia_api::word(it))))
        .chain(
            (policy.permission == Some(Permission::Allow))
                .then(|| "use an agent's tools without asking".into()),
        )
        .chain(limits.map(|it| format!("{} up to {}", it.name, it.value)))
        .chain((!has_limits).then(|| "run with no limits".into()))
        .collect()
}
