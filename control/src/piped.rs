//! Runs one command in a sandbox, by the path that every Session takes, and collects what it writes. It leaves no
//! record, and ends if the Node does.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use maia_api::exec::{End, Event, Input, Instruction, Output, Streams};
use maia_api::{Caller, Code, Error, Reply, SessionId};
use maia_channel::{Channel, JsonLines, shareable_pipe};
use maia_plan::Bytes;
use maia_supervisor_protocol::{Holder, Launch, Outcome, Request, Work};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::Result;
use crate::link::Link;
use crate::service::Service;

const MOST_COMPLAINT_BYTES: u64 = 64 << 10;

pub(crate) struct Piped {
    pub(crate) end: End,
    pub(crate) output: Vec<u8>,
    /// Its errors, or the last of them.
    pub(crate) complaint: Vec<u8>,
}

pub(crate) async fn start(
    service: &Service,
    caller: &Caller,
    work: Work,
    arguments: Vec<Bytes>,
) -> Result<Ends> {
    let (ends, passed) = Ends::new().map_err(Error::during("make pipes"))?;
    let streams = Streams { input: Input::Pipe, outputs: [Output::Pipe; 2] };
    let launch = Launch {
        session: SessionId::random(),
        // With none, a later Node that finds the keeper makes no record of it.
        note: String::new(),
        caller: caller.clone(),
        work,
        arguments,
        holder: Holder::Caller { streams, watches_files: false },
    };
    let turn = service.supervisor.turn().await;
    let outcome = turn.ask(Request::Launch(launch.into()), passed).await?;
    drop((turn.descriptors(), turn));
    let Outcome::Launched(_) = outcome else {
        return Err(Error::new(
            Code::Failed,
            "the policy changed while the command was starting",
            "try again",
        ));
    };

    Ok(ends)
}

/// To drop them is to end the command.
pub(crate) struct Ends {
    keeper: Link<Instruction, Reply<Event>, JsonLines>,
    input: Sender,
    output: Receiver,
    complaint: Receiver,
}

impl Ends {
    /// Its output is closed after `most_bytes`.
    pub(crate) async fn finish(self, input: &[u8], most_bytes: u64) -> Result<Piped> {
        let Self { keeper, input: mut sender, mut output, complaint: mut errors } = self;
        // It need not read all of it.
        let feed = async move { drop(sender.write_all(input).await) };
        let output = async move { read(&mut output, most_bytes).await };
        let complaint = read_end(&mut errors);
        let (_, output, complaint, end) = tokio::join!(feed, output, complaint, end_of(keeper));
        let failed = || Error::during("read a command's output");
        Ok(Piped { end: end?, output: output.map_err(failed())?, complaint: complaint.map_err(failed())? })
    }

    /// Also returns the other ends, in the order in which a launch takes them.
    fn new() -> io::Result<(Self, Vec<OwnedFd>)> {
        let ((_, visit), (keeper, caller)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (input, output, complaint) =
            (shareable_pipe(0o666)?, shareable_pipe(0o666)?, shareable_pipe(0o666)?);
        let ends = Self {
            keeper: Link::new(Channel::new(keeper)),
            input: Sender::from_owned_fd(input.1)?,
            output: Receiver::from_owned_fd(output.0)?,
            complaint: Receiver::from_owned_fd(complaint.0)?,
        };
        Ok((ends, vec![visit.into(), caller.into(), input.0, output.1, complaint.1]))
    }
}

async fn read(pipe: &mut Receiver, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(most_bytes).read_to_end(&mut bytes).await.map(|_| bytes)
}

async fn read_end(pipe: &mut Receiver) -> io::Result<Vec<u8>> {
    let (mut earlier, mut last) = (Vec::new(), Vec::new());
    while let piece @ [_, ..] = &read(pipe, MOST_COMPLAINT_BYTES / 2).await?[..] {
        earlier = std::mem::replace(&mut last, piece.into());
    }
    Ok([earlier, last].concat())
}

async fn end_of(keeper: Link<Instruction, Reply<Event>, JsonLines>) -> Result<End> {
    while let Ok(Some(Reply(event))) = keeper.receive().await {
        if let Event::Ended(end) = event? {
            return Ok(end);
        }
    }
    Err(Error::new(Code::SessionLost, "its sandbox was killed", "try again"))
}
