//! Typed messages with descriptors, over a Unix stream socket.
#![forbid(unsafe_code)]

mod descriptors;
mod format;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use descriptors::{Peer, connect, descriptor_path, peer, peer_is, pending, shareable_pipe, wait};
pub use format::{Format, JsonLines, Postcard};

/// The most descriptors in one message.
pub const MAX_DESCRIPTORS: usize = 80;
/// Holds the largest argument list that Linux runs, even spelled out as JSON.
pub const MAX_MESSAGE_BYTES: usize = 48 << 20;
const FIRST_READ_BYTES: usize = 4096;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// One end of a connection, which sends `Out` and receives `In`.
pub struct Channel<Out, In, F = Postcard> {
    socket: OwnedFd,
    buffer: Vec<u8>,
    /// How much of `buffer` is known to hold no whole message.
    searched: usize,
    /// In one message that it receives.
    pub most_bytes: usize,
    descriptors: VecDeque<OwnedFd>,
    types: PhantomData<fn(Out, F) -> In>,
}

/// A message on its way out.
pub struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
}

/// What [`Channel::receive_ready`] found.
pub enum Ready<T> {
    Message(T),
    Nothing,
    Closed,
}

impl<Out, In, F> Channel<Out, In, F> {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        let (buffer, descriptors) = Default::default();
        Self {
            socket: socket.into(),
            buffer,
            searched: 0,
            most_bytes: MAX_MESSAGE_BYTES,
            descriptors,
            types: PhantomData,
        }
    }

    pub fn pair() -> io::Result<(Self, Channel<In, Out, F>)> {
        let (near, far) = UnixStream::pair()?;
        Ok((Self::new(near), Channel::new(far)))
    }

    /// The same connection, in the next stage of its protocol.
    pub fn into_stage<NextOut, NextIn>(self) -> Channel<NextOut, NextIn, F> {
        let Self { socket, buffer, searched, most_bytes, descriptors, .. } = self;
        Channel { socket, buffer, searched, most_bytes, descriptors, types: PhantomData }
    }

    /// The next descriptor, in the order of sending. A message's descriptors arrive no later than it does.
    pub fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop_front().ok_or_else(|| invalid("a message came without its descriptor"))
    }

    /// Whether bytes have arrived that were not yet given out as a message.
    pub fn has_unread(&self) -> bool {
        !self.buffer.is_empty()
    }

    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors).into()
    }
}

impl<Out: Serialize, In: DeserializeOwned, F: Format> Channel<Out, In, F> {
    /// Waits until all of it is sent, even on a non-blocking socket.
    pub fn send(&self, message: &Out, descriptors: &[BorrowedFd]) -> io::Result<()> {
        self.send_other(message, descriptors)
    }

    /// For a connection whose messages name their own types.
    pub fn send_other(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut outgoing = Outgoing { bytes: F::encode(message)?, sent: 0 };
        while !self.send_ready(&mut outgoing, descriptors)? {
            wait(&[(self.as_fd(), PollFlags::OUT)], None)?;
        }
        Ok(())
    }

    /// Waits for room no longer than `patience`. After an error the channel is of no more use.
    pub fn send_within(&self, message: &Out, patience: Duration) -> io::Result<()> {
        let (mut outgoing, deadline) = (self.spell(message)?, Instant::now() + patience);
        while !self.send_ready(&mut outgoing, &[])? {
            if wait(&[(self.as_fd(), PollFlags::OUT)], Some(deadline))?[0].is_empty() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        Ok(())
    }

    /// Never waits. After an error the channel is of no more use.
    pub fn try_send(&self, message: &Out, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let is_sent = self.send_ready(&mut self.spell(message)?, descriptors)?;
        if is_sent { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    pub fn spell(&self, message: &Out) -> io::Result<Outgoing> {
        Ok(Outgoing { bytes: F::encode(message)?, sent: 0 })
    }

    /// Sends as much as the socket takes now, and tells whether that was all.
    pub fn send_ready(&self, outgoing: &mut Outgoing, descriptors: &[BorrowedFd]) -> io::Result<bool> {
        while outgoing.sent < outgoing.bytes.len() {
            let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            let has_descriptors = outgoing.sent == 0 && !descriptors.is_empty();
            if has_descriptors && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
                return Err(invalid("too many descriptors for one message"));
            }
            let slices = [IoSlice::new(&outgoing.bytes[outgoing.sent..])];
            let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
            match rustix::net::sendmsg(&self.socket, &slices, &mut ancillary, flags) {
                Err(Errno::AGAIN) => return Ok(false),
                sent => outgoing.sent += sent?,
            }
        }
        Ok(true)
    }

    /// Waits for the next message. `None` means that the other end has closed.
    pub fn receive(&mut self) -> io::Result<Option<In>> {
        match self.receive_with(RecvFlags::empty())? {
            Ready::Message(message) => Ok(Some(message)),
            Ready::Nothing => Err(ErrorKind::TimedOut.into()),
            Ready::Closed => Ok(None),
        }
    }

    /// Waits for a message that must come.
    pub fn expect(&mut self) -> io::Result<In> {
        self.receive()?.ok_or_else(|| io::Error::new(ErrorKind::UnexpectedEof, "the other process ended"))
    }

    /// Never waits. Messages are buffered, so call it until [`Ready::Nothing`] before polling the socket.
    pub fn receive_ready(&mut self) -> io::Result<Ready<In>> {
        self.receive_with(RecvFlags::DONTWAIT)
    }

    fn receive_with(&mut self, flags: RecvFlags) -> io::Result<Ready<In>> {
        loop {
            if let Some(length) = F::first_length(&self.buffer, self.searched) {
                let message = F::decode(&self.buffer[..length]);
                self.buffer.drain(..length);
                self.searched = 0;
                return message.map(Ready::Message);
            }
            self.searched = self.buffer.len();
            if self.searched > self.most_bytes || self.descriptors.len() > 2 * MAX_DESCRIPTORS {
                return Err(io::Error::new(ErrorKind::FileTooLarge, "the message is too large"));
            }
            match self.read(flags) {
                Ok(0) | Err(Errno::CONNRESET) => return Ok(Ready::Closed),
                Ok(_) | Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return Ok(Ready::Nothing),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn read(&mut self, flags: RecvFlags) -> Result<usize, Errno> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let held = self.buffer.len();
        self.buffer.resize(held + held.clamp(FIRST_READ_BYTES, 64 * FIRST_READ_BYTES), 0);
        let slices = &mut [IoSliceMut::new(&mut self.buffer[held..])];
        let received =
            rustix::net::recvmsg(&self.socket, slices, &mut ancillary, flags | RecvFlags::CMSG_CLOEXEC);
        self.buffer.truncate(held + received.as_ref().map_or(0, |received| received.bytes));
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        let received = received?;
        // With one dropped, every later descriptor would be taken for another.
        if received.flags.contains(ReturnFlags::CTRUNC) { Err(Errno::MFILE) } else { Ok(received.bytes) }
    }
}

impl<Out, In, F> AsFd for Channel<Out, In, F> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl<Out, In, F> From<Channel<Out, In, F>> for OwnedFd {
    fn from(channel: Channel<Out, In, F>) -> Self {
        channel.socket
    }
}

impl<Out, In, F> AsRawFd for Channel<Out, In, F> {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

fn invalid(error: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error.to_string())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{Read, Write};

    use super::*;

    fn large_and_small_messages_keep_their_order<F: Format + 'static>() {
        let (near, mut far) = Channel::<String, String, F>::pair().unwrap();
        let messages = ["a\nb".to_owned(), "x".repeat(3 << 20), String::new()];
        let sent = messages.clone();
        std::thread::spawn(move || sent.iter().for_each(|message| near.send(message, &[]).unwrap()));
        let received: Vec<_> = std::iter::from_fn(|| far.receive().unwrap()).collect();
        assert!(received == messages);
    }

    #[test]
    fn both_formats_frame_messages() {
        large_and_small_messages_keep_their_order::<Postcard>();
        large_and_small_messages_keep_their_order::<JsonLines>();
    }

    #[test]
    fn a_descriptor_arrives_with_its_message() {
        let (near, mut far) = Channel::<u8, u8>::pair().unwrap();
        assert!(matches!(far.receive_ready().unwrap(), Ready::Nothing));
        let (reader, mut writer) = io::pipe().unwrap();
        near.send(&7, &[reader.as_fd()]).unwrap();
        writer.write_all(b"x").unwrap();
        assert_eq!(far.expect().unwrap(), 7);
        let mut byte = [0];
        File::from(far.take_descriptor().unwrap()).read_exact(&mut byte).unwrap();
        assert_eq!(&byte, b"x");
        assert!(far.take_descriptor().is_err());
    }

    #[test]
    fn an_endless_line_is_refused() {
        let (mut near, far) = UnixStream::pair().unwrap();
        std::thread::spawn(move || io::copy(&mut io::repeat(b' '), &mut near));
        let error = Channel::<u8, u8, JsonLines>::new(far).receive().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::FileTooLarge);
    }
}
