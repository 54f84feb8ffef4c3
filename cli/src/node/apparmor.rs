//! The profile that the Node needs where AppArmor restricts user namespaces.

use std::fs;
use std::path::Path;

use maia_api::Error;

pub(crate) fn restricts() -> bool {
    fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|it| it.trim() == "1")
}

pub(crate) fn path_of(name: &str) -> String {
    format!("/etc/apparmor.d/{name}")
}

/// It confines nothing. Its being there is what lets the program make user namespaces.
pub(crate) fn profile(name: &str, program: &Path) -> Result<String, Error> {
    let is_plain = |text: &&str| text.chars().all(|it| it.is_alphanumeric() || " /._+-".contains(it));
    let odd = || {
        Error::invalid(
            format!("an AppArmor profile cannot name {}", program.display()),
            "move Maia to a plainer path",
        )
    };
    let path = program.to_str().filter(is_plain).ok_or_else(odd)?;
    Ok(format!("abi <abi/4.0>,\nprofile {name} \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"))
}
