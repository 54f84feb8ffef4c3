//! A channel that can be awaited.

use std::io;
use std::os::fd::AsFd;

use maia_channel::{Channel, Format, Ready};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;

pub(crate) struct Link<Out, In, F> {
    pub(crate) channel: Channel<Out, In, F>,
    /// The same socket, as the runtime knows it. The runtime cannot pass descriptors.
    stream: UnixStream,
}

impl<Out: Serialize, In: DeserializeOwned, F: Format> Link<Out, In, F> {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        Ok(Self { channel: Channel::new(stream.as_fd().try_clone_to_owned()?), stream })
    }

    pub(crate) async fn receive(&mut self) -> io::Result<In> {
        let Self { channel, stream } = self;
        let mut attempt = || match channel.receive_ready()? {
            Ready::Message(message) => io::Result::Ok(message),
            Ready::Closed => Err(io::ErrorKind::UnexpectedEof.into()),
            Ready::Nothing => Err(io::ErrorKind::WouldBlock.into()),
        };
        // It has often arrived already, and the runtime would take a turn to notice.
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                stream.async_io(Interest::READABLE, attempt).await
            }
            received => received,
        }
    }

    /// A peer that does not read holds up no other.
    pub(crate) async fn write(&mut self, message: &Out) -> io::Result<()> {
        self.stream.write_all(&F::encode(message)?).await
    }
}

/// Another handle on `socket`, for the runtime.
pub(crate) fn register(socket: impl AsFd) -> io::Result<UnixStream> {
    let stream = std::os::unix::net::UnixStream::from(socket.as_fd().try_clone_to_owned()?);
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
