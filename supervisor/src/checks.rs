//! What the Node finds of each thing that a launch needs, whether or not the others are there.

use maia_api::node::Finding;
use maia_keeper::to_error;
use maia_sandbox::wall;

use crate::launch::{Launches, control_groups};

pub(crate) fn run(launches: &Launches) -> Vec<Finding> {
    let namespaces = launches.authority.clone().and_then(|authority| {
        authority.try_user_namespace().map_err(to_error)?;
        let user = if authority.is_root() { "an unused user for each workspace" } else { "you" };
        Ok(format!("Sessions run as {user}"))
    });
    let findings = [
        ("namespaces", namespaces),
        ("landlock", wall::abi().map(|abi| format!("ABI {abi}")).map_err(to_error)),
        (
            "cgroups",
            launches.tree.as_ref().map(control_groups).map_err(Clone::clone).map(|groups| groups.join(", ")),
        ),
    ];
    findings.map(|(name, finding)| Finding::new(name, finding)).into()
}
