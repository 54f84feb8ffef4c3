//! Runs one command in a sandbox, by the path that every Session takes.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use maia_api::exec::{End, Event, Input, Instruction, Output, Streams};
use maia_api::{Caller, Code, Error, Reply, SessionId};
use maia_channel::{Channel, JsonLines, shareable_pipe};
use maia_plan::Bytes;
use maia_policy_compiler::{Access, Errand};
use maia_supervisor_protocol::{Holder, Launch, Outcome, Request, Work};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::Result;
use crate::link::Link;
use crate::service::Service;

const MOST_OUTPUT_BYTES: u64 = 256 << 20;
const MOST_COMPLAINT_BYTES: u64 = 64 << 10;
/// The command's own folder, unless it is given a work tree.
const NOWHERE: &str = "/tmp";

pub(super) struct Command<'a> {
    service: &'a Service,
    caller: &'a Caller,
    errand: Errand,
    arguments: Vec<Bytes>,
    input: Vec<u8>,
    settings: usize,
    most_bytes: u64,
}

pub(super) struct Ran {
    pub(super) has_succeeded: bool,
    pub(super) output: Vec<u8>,
    pub(super) complaint: Vec<u8>,
}

impl Ran {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).trim().into()
    }

    /// Its output, or an error in git's own words.
    pub(super) fn checked(self, step: &str, next_step: &str) -> Result<Self> {
        if self.has_succeeded {
            return Ok(self);
        }
        let complaint = String::from_utf8_lossy(&self.complaint);
        let lines = complaint.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("hint:"));
        let said = Vec::from_iter(lines.take(6)).join("; ");
        Err(Error::new(Code::GitFailed, format!("cannot {step}: {said}"), next_step))
    }
}

impl<'a> Command<'a> {
    /// `caller` is in the workspace, and has the user's own git settings.
    pub(super) fn new(service: &'a Service, caller: &'a Caller, program: &str) -> Self {
        let errand = Errand { reach: Vec::new(), folder: NOWHERE.into(), environment: Vec::new() };
        let (arguments, input, most_bytes) = (vec![program.into()], Vec::new(), MOST_OUTPUT_BYTES);
        Self { service, caller, errand, arguments, input, settings: 0, most_bytes }
            .setting("core.hooksPath", "/dev/null")
            .setting("core.fsmonitor", "false")
            .variable("GIT_OPTIONAL_LOCKS", "0")
    }

    pub(super) fn reach(mut self, path: impl Into<Bytes>, access: Access) -> Self {
        self.errand.reach.push((path.into(), access));
        self
    }

    pub(super) fn folder(mut self, folder: impl Into<Bytes>) -> Self {
        self.errand.folder = folder.into();
        self
    }

    pub(super) fn variable(mut self, name: &str, value: impl Into<Bytes>) -> Self {
        self.errand.environment.push((name.into(), value.into()));
        self
    }

    /// It outranks every file of git's settings.
    pub(super) fn setting(mut self, key: impl Into<Bytes>, value: &str) -> Self {
        let number = self.settings;
        self.settings += 1;
        self.variable(&format!("GIT_CONFIG_KEY_{number}"), key)
            .variable(&format!("GIT_CONFIG_VALUE_{number}"), value)
    }

    pub(super) fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|it| Bytes::from(it.as_ref())));
        self
    }

    pub(super) fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// It is ended once it has written this much.
    pub(super) fn at_most(self, most_bytes: u64) -> Self {
        Self { most_bytes, ..self }
    }

    pub(super) async fn must(self, step: &str) -> Result<Ran> {
        self.run().await?.checked(step, "put that right, and try again")
    }

    /// For a question that may have no answer.
    pub(super) async fn answer(self) -> Result<Option<String>> {
        Ok(Some(self.run().await?).filter(|ran| ran.has_succeeded).map(|ran| ran.text()))
    }

    pub(super) async fn run(self) -> Result<Ran> {
        let count = self.settings.to_string();
        let Self { service, caller, errand, arguments, input, most_bytes, .. } =
            self.variable("GIT_CONFIG_COUNT", count);
        let (ends, passed) = Ends::new().map_err(Error::during("make pipes for git"))?;
        let streams = Streams { input: Input::Pipe, outputs: [Output::Pipe; 2] };
        let launch = Launch {
            session: SessionId::random(),
            // With none, a later Node that finds the keeper makes no record of it.
            note: String::new(),
            caller: caller.clone(),
            work: Work::Errand(errand),
            arguments,
            holder: Holder::Caller { streams, watches_files: false },
        };
        service.supervisor.turn().await.ask::<Outcome>(Request::Launch(launch.into()), passed).await?;

        let Ends { keeper, input: mut sender, output, complaint } = ends;
        // Git need not read all of it.
        let feed = async move { drop(sender.write_all(&input).await) };
        let (_, output, complaint, end) = tokio::join!(
            feed,
            drain(output, most_bytes),
            drain(complaint, MOST_COMPLAINT_BYTES),
            end_of(keeper)
        );
        let failed = || Error::during("read git's answer");
        Ok(Ran {
            has_succeeded: end? == End::Exited(0),
            output: output.map_err(failed())?,
            complaint: complaint.map_err(failed())?,
        })
    }
}

struct Ends {
    keeper: Link<Instruction, Reply<Event>, JsonLines>,
    input: Sender,
    output: Receiver,
    complaint: Receiver,
}

impl Ends {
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

async fn drain(pipe: Receiver, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(most_bytes).read_to_end(&mut bytes).await.map(|_| bytes)
}

async fn end_of(keeper: Link<Instruction, Reply<Event>, JsonLines>) -> Result<End> {
    while let Ok(Some(Reply(event))) = keeper.receive().await {
        match event {
            Ok(Event::Ended(end)) => return Ok(end),
            Err(error) if error.code == Code::CommandNotFound => {
                return Err(Error::new(
                    Code::GitFailed,
                    error.message,
                    "install git in /usr/bin or /usr/local/bin",
                ));
            }
            other => drop(other?),
        }
    }
    Err(Error::new(Code::GitFailed, "the sandbox that git ran in was killed", "try again"))
}
