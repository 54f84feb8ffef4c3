//! Moves bytes from one socket to another, as they come, and without copying them.

use std::cell::{Cell, OnceCell};
use std::io::{self, PipeReader, PipeWriter, Read};

use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

const LARGE_CHUNK: usize = 1 << 20;
const SMALL_CHUNK: usize = 16 << 10;
/// Once slow readers have this much waiting for them, chunks are small.
const BUDGET_BYTES: usize = 4 << 20;

/// One pipe serves every connection: it is empty again before any task yields.
#[derive(Default)]
pub(crate) struct Conduit {
    pipe: OnceCell<(PipeReader, PipeWriter)>,
    waiting_bytes: Cell<usize>,
    /// Rises whenever bytes go on.
    pub(crate) moves: Cell<u64>,
}

/// What a socket had no room for.
struct Remainder<'a> {
    bytes: Vec<u8>,
    total: &'a Cell<usize>,
}

impl Drop for Remainder<'_> {
    fn drop(&mut self) {
        self.total.update(|total| total - self.bytes.len());
    }
}

impl Conduit {
    /// Returns after `count` bytes, or at the stream's end.
    pub(crate) async fn carry(&self, from: &TcpStream, to: &TcpStream, mut count: u64) -> io::Result<()> {
        let (reader, writer) = self.pipe()?;
        while count > 0 {
            let take = || {
                let chunk = if self.waiting_bytes.get() < BUDGET_BYTES { LARGE_CHUNK } else { SMALL_CHUNK };
                Ok(splice(from, None, writer, None, count.min(chunk as u64) as usize, SpliceFlags::NONBLOCK)?)
            };
            let taken @ 1.. = from.async_io(Interest::READABLE, take).await? else { break };
            count -= taken as u64;
            self.moves.update(|moves| moves + 1);
            let given = splice(reader, None, to, None, taken, SpliceFlags::NONBLOCK);
            let mut rest =
                Remainder { bytes: vec![0; taken - given.unwrap_or(0)], total: &self.waiting_bytes };
            self.waiting_bytes.update(|total| total + rest.bytes.len());
            (&*reader).read_exact(&mut rest.bytes).expect("the pipe holds what was put in it");
            match given {
                Ok(_) | Err(Errno::AGAIN) => self.write_all(to, &rest.bytes).await?,
                Err(error) => return Err(error.into()),
            }
            // So that one stream cannot keep the others, or a revocation, waiting.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn pipe(&self) -> io::Result<&(PipeReader, PipeWriter)> {
        if let Some(pipe) = self.pipe.get() {
            return Ok(pipe);
        }
        let pipe = io::pipe()?;
        // A user whose pipes are many already keeps the usual size, which is only slower.
        let _ = rustix::pipe::fcntl_setpipe_size(&pipe.1, LARGE_CHUNK);
        Ok(self.pipe.get_or_init(|| pipe))
    }

    pub(crate) async fn write_all(&self, to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = || Ok(rustix::net::send(to, bytes, rustix::net::SendFlags::NOSIGNAL)?);
            bytes = &bytes[to.async_io(Interest::WRITABLE, write).await?..];
            self.moves.update(|moves| moves + 1);
        }
        Ok(())
    }
}
