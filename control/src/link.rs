//! A channel that can be awaited.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use maia_channel::{Channel, Format, Ready};
use rustix::net::Shutdown;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout_at};

pub(crate) struct Link<Out, In, F> {
    /// The same socket, as the runtime knows it. The runtime cannot pass descriptors. It is made at the first
    /// wait, which many connections never have.
    stream: OnceCell<UnixStream>,
    pub(crate) channel: RefCell<Channel<Out, In, F>>,
}

impl<Out: Serialize, In: DeserializeOwned, F: Format> Link<Out, In, F> {
    pub(crate) fn new(channel: Channel<Out, In, F>) -> Self {
        Self { stream: OnceCell::new(), channel: channel.into() }
    }

    fn stream(&self) -> io::Result<&UnixStream> {
        if let Some(stream) = self.stream.get() {
            return Ok(stream);
        }
        let stream = std::os::unix::net::UnixStream::from(self.share()?);
        let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))?;
        Ok(self.stream.get_or_init(|| stream))
    }

    /// Waits for an event, and takes it as seen.
    async fn next_event(&self, interest: Interest) -> io::Result<tokio::io::Ready> {
        let (stream, ready) = (self.stream()?, self.stream()?.ready(interest).await?);
        let _ = stream.try_io(interest, || Err::<(), _>(ErrorKind::WouldBlock.into()));
        Ok(ready)
    }

    /// `None` once the other end has closed.
    pub(crate) async fn receive(&self) -> io::Result<Option<In>> {
        self.receive_within(None).await
    }

    /// A message that has begun must be whole within `patience`.
    pub(crate) async fn receive_within(&self, patience: Option<Duration>) -> io::Result<Option<In>> {
        let mut deadline = None;
        loop {
            let (ready, has_begun) = {
                let mut channel = self.channel.borrow_mut();
                (channel.receive_ready()?, channel.has_unread())
            };
            match ready {
                Ready::Message(message) => return Ok(Some(message)),
                Ready::Closed if has_begun => return Err(ErrorKind::UnexpectedEof.into()),
                Ready::Closed => return Ok(None),
                Ready::Nothing => {}
            }
            let readable = self.next_event(Interest::READABLE);
            match patience.filter(|_| has_begun) {
                Some(patience) => {
                    timeout_at(*deadline.get_or_insert(Instant::now() + patience), readable).await??
                }
                None => readable.await?,
            };
        }
    }

    /// A peer that does not read holds up no other.
    pub(crate) async fn send(&self, message: &Out, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut outgoing = self.channel.borrow().spell(message)?;
        while !self.channel.borrow().send_ready(&mut outgoing, descriptors)? {
            self.next_event(Interest::WRITABLE).await?;
        }
        Ok(())
    }

    /// Returns when the other end has closed for good, not when it has only finished sending.
    pub(crate) async fn hang_up(&self) -> io::Result<()> {
        while !self.next_event(Interest::WRITABLE).await?.is_write_closed() {}
        Ok(())
    }

    /// Returns when the other end has finished sending.
    pub(crate) async fn closed(&self) -> io::Result<()> {
        // A Unix socket has no priority data, so only its closing ends this wait.
        self.stream()?.ready(Interest::PRIORITY).await.map(drop)
    }

    /// Throws away what the other end is still sending, so that it gets to read why it was refused.
    pub(crate) async fn linger(&self) -> io::Result<()> {
        let mut stream = self.stream().and_then(|_| UnixStream::from_std(self.share()?.into()))?;
        rustix::net::shutdown(&stream, Shutdown::Write)?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
    }

    /// Another descriptor for the same connection.
    pub(crate) fn share(&self) -> io::Result<OwnedFd> {
        self.channel.borrow().as_fd().try_clone_to_owned()
    }
}
