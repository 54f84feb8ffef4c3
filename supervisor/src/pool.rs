//! Sandboxes that are prepared ahead of their launch. Each is used once.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use maia_api::Error;
use maia_channel::{Channel, Ready};
use maia_git::ViewChannel;
use maia_keeper::{KeeperChannel, to_error};
use maia_sandbox::process::wait_for;
use maia_sandbox::{GitView, SetupChannel};
use maia_supervisor_protocol::SandboxId;

use crate::spawner::{Kind, Request, SpawnerChannel};

pub(crate) struct Spare {
    pub(crate) id: SandboxId,
    kind: Kind,
    pub(crate) setup: SetupChannel,
    pub(crate) keeper: KeeperChannel,
}

/// For channels whose other end is waiting and has nothing to say, so that one that is readable has closed.
pub(crate) fn are_open<const N: usize>(channels: [BorrowedFd; N]) -> bool {
    wait_for(channels, Some(Instant::now())).is_ok_and(|readable| !readable.contains(&true))
}

pub(crate) struct Pool {
    spawner: SpawnerChannel,
    /// The kind that is kept in stock.
    usual: Kind,
    ordered: VecDeque<(SandboxId, Kind)>,
    ready: Vec<Spare>,
}

impl Pool {
    pub(crate) fn new(spawner: SpawnerChannel, usual: Kind) -> Self {
        Self { spawner, usual, ordered: VecDeque::new(), ready: Vec::new() }
    }

    pub(crate) fn hurry(&self, within: Duration) {
        drop(self.spawner.send(&Request::Hurry(within), &[]));
    }

    /// Has the spawner start a server for `view`.
    pub(crate) fn serve(
        &self,
        id: SandboxId,
        GitView { device, shared, private, terms }: GitView,
    ) -> Result<ViewChannel, Error> {
        let (ours, theirs) = ViewChannel::pair().map_err(Error::during("make a socket"))?;
        let descriptors = [device.as_fd(), shared.as_fd(), private.as_fd(), theirs.as_fd()];
        self.spawner.send(&Request::Serve(id, terms), &descriptors).map(|()| ours).map_err(lost)
    }

    pub(crate) fn restock(&mut self, count: usize) {
        while self.ordered.len() + self.ready.len() < count {
            self.order(self.usual);
        }
    }

    fn order(&mut self, kind: Kind) {
        let id = SandboxId::random();
        // A spawner that has gone is noticed by reading.
        drop(self.spawner.send(&Request::Prepare(id, kind), &[]));
        self.ordered.push_back((id, kind));
    }

    /// Takes in what has been delivered. Returns whether the spawner is still there.
    pub(crate) fn collect(&mut self) -> bool {
        loop {
            match self.spawner.receive_ready() {
                // A failure is met again, and reported, by the launch that needs the sandbox.
                Ok(Ready::Message(answer)) => {
                    let spare = self.accept(answer);
                    self.ready.extend(spare);
                }
                Ok(Ready::Nothing) => return true,
                Ok(Ready::Closed) | Err(_) => return false,
            }
        }
    }

    fn accept(&mut self, answer: maia_sandbox::Result<()>) -> Result<Spare, Error> {
        let (id, kind) = self.ordered.pop_front().expect("the spawner answers only what was ordered");
        answer.map_err(to_error)?;
        let mut next = || self.spawner.take_descriptor().map_err(lost);
        Ok(Spare { id, kind, setup: Channel::new(next()?), keeper: Channel::new(next()?) })
    }

    pub(crate) fn take_ready(&mut self, kind: Kind) -> Option<Spare> {
        let mut matching = self.ready.extract_if(.., |spare| spare.kind == kind);
        matching.find(|spare| are_open([spare.setup.as_fd(), spare.keeper.as_fd()]))
    }

    /// Waits for one if none is ready.
    pub(crate) fn take(&mut self, kind: Kind) -> Result<Spare, Error> {
        if let Some(spare) = self.take_ready(kind) {
            return Ok(spare);
        }
        if self.ordered.iter().all(|(_, ordered)| *ordered != kind) {
            self.order(kind);
        }
        self.hurry(Duration::ZERO);
        loop {
            let is_wanted = self.ordered.front().is_some_and(|(_, ordered)| *ordered == kind);
            let answer = self.spawner.expect().map_err(lost)?;
            // A fresh one is used even if its init has failed, so that its keeper tells the caller why.
            match self.accept(answer) {
                spare if is_wanted => return spare,
                spare => self.ready.extend(spare),
            }
        }
    }

    /// Whether the spawner has heard, and so will remove the control groups.
    pub(crate) fn finish(self, running: Vec<SandboxId>, stopper: Option<BorrowedFd>) -> bool {
        self.spawner.send(&Request::Finish(running), stopper.as_slice()).is_ok()
    }
}

impl AsFd for Pool {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.spawner.as_fd()
    }
}

fn lost(error: io::Error) -> Error {
    Error::new(maia_api::Code::NodeUnavailable, format!("the Node's spawner is gone: {error}"), "try again")
}
