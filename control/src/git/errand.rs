//! The Node's own git commands, each run in a sandbox.

use std::ffi::OsStr;

use maia_api::exec::End;
use maia_api::{Caller, Code, Error};
use maia_plan::Bytes;
use maia_policy_compiler::{Access, Errand};
use maia_supervisor_protocol::Work;

use crate::Result;
use crate::piped::{self, Piped};
use crate::service::Service;

const MOST_OUTPUT_BYTES: u64 = 256 << 20;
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
        match piped::start(service, caller, Work::Errand(errand), arguments)
            .await?
            .finish(&input, most_bytes)
            .await
        {
            Ok(Piped { end, output, complaint }) => {
                Ok(Ran { has_succeeded: end == End::Exited(0), output, complaint })
            }
            Err(error) if error.code == Code::CommandNotFound => {
                Err(Error::new(Code::GitFailed, error.message, "install git in /usr/bin or /usr/local/bin"))
            }
            Err(error) if error.code == Code::SessionLost => {
                Err(Error::new(Code::GitFailed, "the sandbox that git ran in was killed", "try again"))
            }
            Err(error) => Err(error),
        }
    }
}
