//! What the Node finds of each thing that a launch needs, whether or not the others are there.

use maia_api::node::Finding;
use maia_keeper::to_error;
use maia_sandbox::{mount_fuse, wall};

use crate::launch::{Launches, control_groups};

pub(crate) fn run(launches: &Launches) -> Vec<Finding> {
    let namespaces = launches.authority.clone().and_then(|authority| {
        authority.try_user_namespace().map_err(to_error)?;
        let user = if authority.is_root() { "an unused user for each workspace" } else { "you" };
        Ok(format!("Sessions run as {user}"))
    });
    let findings = [
        ("namespaces", namespaces),
        // Sessions run without it, so its lack is no failure.
        (
            "git",
            Ok(mount_fuse().map_or_else(
                |error| {
                    format!("read-only in Sessions, which cannot commit: /dev/fuse cannot be used: {error}")
                },
                |_| "live in Sessions, through FUSE".into(),
            )),
        ),
        ("landlock", wall::abi().map(|abi| format!("ABI {abi}")).map_err(to_error)),
        (
            "cgroups",
            launches.tree.as_ref().map(control_groups).map_err(Clone::clone).map(|groups| groups.join(", ")),
        ),
    ];
    findings.map(|(name, finding)| Finding::new(name, finding)).into()
}
