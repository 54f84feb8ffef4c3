//! What processes that pass descriptors need to do with them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::Mode;

/// Waits until one of `wanted` has an event, or until `deadline`, and returns each one's events.
pub fn wait(
    wanted: &[(BorrowedFd, PollFlags)],
    deadline: Option<Instant>,
) -> rustix::io::Result<Vec<PollFlags>> {
    let mut polled: Vec<_> =
        wanted.iter().map(|(descriptor, events)| PollFd::new(descriptor, *events)).collect();
    let remaining =
        || deadline.and_then(|it| Timespec::try_from(it.saturating_duration_since(Instant::now())).ok());
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, remaining().as_ref()))?;
    Ok(polled.iter().map(PollFd::revents).collect())
}

/// The events that `descriptor` has now. An error or a hang-up is reported whatever is `wanted`.
pub fn pending(descriptor: BorrowedFd, wanted: PollFlags) -> PollFlags {
    wait(&[(descriptor, wanted)], Some(Instant::now())).map_or(PollFlags::empty(), |events| events[0])
}

/// A reader and a writer. `mode` lets a Session under another uid open its end again, as /dev/stdin or
/// /dev/stdout.
pub fn shareable_pipe(mode: u32) -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    rustix::fs::fchmod(&reader, Mode::from(mode))?;
    Ok((reader.into(), writer.into()))
}

/// A short path to what `descriptor` names. A socket's address holds only 107 bytes.
pub fn descriptor_path(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

/// Connects to the socket `name` in `folder`, however long the folder's path is.
pub fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(folder.join(name)).or_else(|error| match error.kind() {
        io::ErrorKind::InvalidInput => UnixStream::connect(descriptor_path(&File::open(folder)?).join(name)),
        _ => Err(error),
    })
}

/// The process at the other end of a socket, as it was when it connected.
pub struct Peer {
    pub uid: u32,
    /// None if it is in a PID namespace that this process cannot see.
    pub pid: Option<i32>,
}

pub fn peer(socket: impl AsFd) -> io::Result<Peer> {
    let credentials = getsockopt(&socket, sockopt::PeerCredentials)?;
    Ok(Peer { uid: credentials.uid(), pid: Some(credentials.pid()).filter(|pid| *pid > 0) })
}

pub fn peer_is(socket: impl AsFd, user: rustix::process::Uid) -> bool {
    peer(socket).is_ok_and(|peer| peer.uid == user.as_raw())
}
