//! What the Node finds of each thing that a launch needs, whether or not the others are there.

use maia_api::Check;
use maia_keeper::to_error;
use maia_sandbox::wall;

use crate::launch::Launches;

pub(crate) fn run(launches: &Launches) -> Vec<Check> {
    let namespaces = launches.authority.clone().and_then(|authority| {
        authority.try_user_namespace().map_err(to_error)?;
        let user = if authority.is_root() { "an unused user for each workspace" } else { "you" };
        Ok(format!("Sessions run as {user}"))
    });
    let findings = [
        ("namespaces", namespaces),
        ("landlock", wall::abi().map(|abi| format!("ABI {abi}")).map_err(to_error)),
        ("cgroups", launches.control_groups().map(|groups| groups.join(", "))),
    ];
    findings.map(|(name, finding)| Check { name: name.into(), finding }).into()
}
