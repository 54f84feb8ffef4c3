//! Notice of changes in a folder.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::process::check;

/// From linux/fcntl.h. A rename counts as a deletion in one folder and a creation in the other.
const DN_CREATE: u32 = 0x4;
const DN_DELETE: u32 = 0x8;
const DN_MULTISHOT: u32 = 0x8000_0000;

/// Sends this process SIGIO whenever a name in `folder` comes or goes, until the descriptor is closed.
///
/// This is dnotify. A user has only 128 inotify instances by default, and closing one takes milliseconds.
pub fn watch_folder(folder: impl AsFd) -> io::Result<()> {
    let events = DN_CREATE | DN_DELETE | DN_MULTISHOT;
    // SAFETY: F_NOTIFY takes a number, and changes nothing that an owner of the descriptor relies on.
    check(unsafe { libc::fcntl(folder.as_fd().as_raw_fd(), libc::F_NOTIFY, events) }).map(drop)
}
