//! Waiting on descriptors, for every relay.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Result;

/// Waits until one of `wanted` has an event, or until `deadline`, and returns each one's events.
pub(super) fn wait(wanted: &[(BorrowedFd, PollFlags)], deadline: Option<Instant>) -> Result<Vec<PollFlags>> {
    let mut polled: Vec<_> =
        wanted.iter().map(|(descriptor, events)| PollFd::new(descriptor, *events)).collect();
    let remaining =
        deadline.and_then(|it| Timespec::try_from(it.saturating_duration_since(Instant::now())).ok());
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, remaining.as_ref()))?;
    Ok(polled.iter().map(PollFd::revents).collect())
}

/// The events that `descriptor` has now. An error or a hang-up is reported whatever is `wanted`.
pub(super) fn pending(descriptor: BorrowedFd, wanted: PollFlags) -> PollFlags {
    wait(&[(descriptor, wanted)], Some(Instant::now())).map_or(PollFlags::empty(), |events| events[0])
}
