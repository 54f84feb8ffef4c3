//! The sandbox's own terminal.

use std::io;
use std::os::fd::OwnedFd;

use rustix::pty::OpenptFlags;

/// Opens a terminal and makes it control a new session, led by this process. Returns the master and the slave.
///
/// Only children forked afterwards share it, so every sandbox has one, before it is known to be wanted.
pub(super) fn lead_session() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    rustix::process::setsid()?;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&slave)?;
    Ok((master, slave))
}

/// Leaves this process with no controlling terminal, so that a prompt on /dev/tty fails and does not hang.
pub(super) fn disown(slave: &OwnedFd) -> io::Result<()> {
    // SAFETY: TIOCNOTTY takes no argument.
    crate::process::check(unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(slave), libc::TIOCNOTTY) })
        .map(drop)
}
