//! What the kernel rations apart from control groups.

use std::{fs, io};

use rustix::process::{Resource, Rlimit};

use crate::removal::Layer;

/// For init, in the sandbox's user namespace.
pub(super) fn set() -> io::Result<()> {
    // No weight or limit on processors applies to a real-time thread.
    rustix::process::setrlimit(Resource::Rtprio, Rlimit { current: Some(0), maximum: Some(0) })?;
    if Layer::User.is_removed() {
        // The rest would be the host's own settings.
        return Ok(());
    }
    fs::write("/proc/sys/user/max_user_namespaces", "0")?;
    // These are charged to whoever made the namespace too, and a quarter of that user's stays for their own programs.
    for kind in ["instances", "watches"] {
        let host = fs::read_to_string(format!("/proc/sys/fs/inotify/max_user_{kind}"))?;
        let host: u32 = host.trim().parse().map_err(io::Error::other)?;
        fs::write(format!("/proc/sys/user/max_inotify_{kind}"), (host - host / 4).to_string())?;
    }
    Ok(())
}
