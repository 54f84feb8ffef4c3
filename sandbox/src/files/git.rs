//! The mount behind a git view, and what its server needs.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use maia_plan::{Bytes, OwnBranch};
use serde::{Deserialize, Serialize};

use super::mount;

/// The sandbox waits at its first use of the mount until this is served.
pub struct GitView {
    pub device: OwnedFd,
    /// The host's git folder, and the private one, as detached mounts.
    pub shared: OwnedFd,
    pub private: OwnedFd,
    pub terms: ViewTerms,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ViewTerms {
    pub path: Bytes,
    pub branch: Option<OwnBranch>,
    /// The unused id to serve it as, under root.
    pub user: Option<u32>,
    /// The uid and gid that `user` stands in for.
    pub owner: [u32; 2],
}

/// Returns a detached mount and its device.
pub fn mount_fuse() -> io::Result<(OwnedFd, OwnedFd)> {
    // The kernel takes only a device that was opened in the user namespace that mounts it.
    let device = File::options().read(true).write(true).open("/dev/fuse")?;
    let (user, group) = (rustix::process::geteuid().to_string(), rustix::process::getegid().to_string());
    let number = device.as_raw_fd().to_string();
    let options = [
        ("fd", &*number),
        ("rootmode", "40000"),
        ("user_id", &user),
        ("group_id", &group),
        ("allow_other", ""),
    ];
    Ok((mount::create("fuse", &options, mount::WRITABLE)?, device.into()))
}
