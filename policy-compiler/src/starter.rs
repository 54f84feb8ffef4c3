//! The profiles that `maia policy init` writes.

use std::path::PathBuf;

use maia_plan::Origin;

use crate::chain::{BuiltInProfile, DEFAULT_PROFILE, REPOSITORY_PROFILES, USER_PROFILES};
use crate::diagnostic::{Diagnostics, Problem};
use crate::host::{Facts, Host};
use crate::resolve::Context;

const FOR_REPOSITORY: &str = r#"// Applies to every Session in this repository. It can only narrow what the user's profile gives.
{
  "extends": "workspace-write",
  "filesystem": {
    // Relative to the workspace. "read" makes a part read-only, and "deny" hides it.
    "read": [],
    "deny": [],
  },
  // "limits": { "memory": "4GiB", "cpus": 2, "processes": 512, "tmp": "1GiB", "timeout": "2h" },
}
"#;

const FOR_USER: &str = r#"// Use it with `maia exec -x NAME`, and see what it gives with `maia policy show -x NAME`.
{
  "extends": "workspace-write",
  "filesystem": {
    // Absolute, beneath ~/, or relative to the workspace. The most specific path wins.
    "read": [],
    "write": [],
    "deny": [],
  },
  "network": { "allow": [], "hostPorts": [], "publish": [] },
  "environment": { "pass": [], "set": {} },
  // "limits": { "memory": "4GiB", "cpus": 2, "processes": 512, "tmp": "1GiB", "timeout": "2h" },
}
"#;

/// The path and text of a new profile: the user's own with that `name`, or else the repository's default.
pub fn starter_profile(
    host: &dyn Host,
    facts: &Facts,
    name: Option<&str>,
) -> Result<(PathBuf, &'static str), Diagnostics> {
    let placed = match name {
        None => Ok((facts.workspace.root.join(REPOSITORY_PROFILES).join(DEFAULT_PROFILE), FOR_REPOSITORY)),
        Some(name) => check_name(name)
            .map(|()| (facts.state.join(USER_PROFILES).join(format!("{name}.jsonc")), FOR_USER)),
    };
    let resolved =
        placed.and_then(|(path, text)| Ok((Context { host, facts }.resolve_trusted(&path)?.path, text)));
    let mut diagnostics = Diagnostics::default();
    diagnostics.keep(&Origin::BuiltIn("a new profile"), resolved).ok_or(diagnostics)
}

fn check_name(name: &str) -> Result<(), Problem> {
    if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter)) {
        return Err(Problem::new(format!("{name:?} cannot name a profile"), "use letters, digits, - and _"));
    }
    if BuiltInProfile::named(name.as_ref()).is_some() {
        return Err(Problem::new(format!("{name:?} is the name of a built-in profile"), "choose another"));
    }
    Ok(())
}
