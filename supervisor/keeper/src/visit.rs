//! The keeper's own socket. Keepers outlive Nodes, so the two ends may be of different versions.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use maia_channel::{Channel, peer_is};
use rustix::process::Uid;
use serde::{Deserialize, Serialize};

/// The keeper's first message.
const VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The connection closes when the Session has ended.
    Stop,
}

/// The Node's end.
pub struct Visit(Channel<Request, u32>);

impl Visit {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(Channel::new(stream)))
    }

    pub fn ask(&mut self, request: Request) -> io::Result<()> {
        match self.0.expect()? {
            VERSION => self.0.send(&request, &[]),
            other => Err(io::Error::other(format!("the keeper speaks protocol {other}"))),
        }
    }
}

impl AsFd for Visit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The keeper's end.
pub(crate) struct Door {
    listener: UnixListener,
    owner: Uid,
    waiting: Vec<Channel<u32, Request>>,
}

impl Door {
    pub(crate) fn new(listener: UnixListener, owner: Uid) -> Self {
        Self { listener, owner, waiting: Vec::new() }
    }

    pub(crate) fn answer(&mut self) -> Option<Request> {
        let (stream, _) = self.listener.accept().ok().filter(|(stream, _)| peer_is(stream, self.owner))?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        let mut visitor = Channel::new(stream);
        let request = visitor.send(&VERSION, &[]).and_then(|()| visitor.expect()).ok()?;
        self.waiting.push(visitor);
        Some(request)
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
