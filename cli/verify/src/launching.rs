//! Starts the program that probes: through `maia exec`, or with no sandbox.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use maia_api::session::{Listed, Session};
use maia_api::verify::LABEL;
use maia_api::{Code, Error, Home, Reply};
use maia_policy_compiler::Flags;
use rustix::process::{Pid, Signal};
use serde::de::DeserializeOwned;

use crate::canaries::{Targets, VARIABLE, open_terminal};
use crate::probes::{CLIPBOARD_WRITE, LINGERER, Round};
use crate::running::{Outcome, VICTIM};
use crate::{FLAG, Result};

/// The status with which `maia exec` tells of a time limit.
const TIMED_OUT: i32 = 124;

#[derive(Clone)]
pub(crate) struct Maia {
    pub(crate) program: PathBuf,
    /// Where it runs, with the Node's home, which may have been named relative to another folder.
    pub(crate) elsewhere: Option<(PathBuf, Home)>,
}

impl Maia {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if let Some((folder, home)) = &self.elsewhere {
            command.current_dir(folder).env(Home::VARIABLE, home.path());
        }
        command
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, words: &[&str], flags: &Flags) -> Result<T> {
        let output = self.command().arg("--json").args(words).args(flags.words()).output();
        let output = output.map_err(Error::during("run maia"))?;
        let reply =
            serde_json::from_slice(if output.status.success() { &output.stdout } else { &output.stderr });
        reply.map_err(Error::during("read maia's answer")).and_then(|Reply(reply)| reply)
    }

    fn exec(&self, flags: &Flags, token: &str, program: &Path) -> Command {
        let mut command = self.command();
        command.args(["--json", "--no-input", "exec", "--label", &format!("{LABEL}={token}")]);
        command.args(flags.words()).arg("--").arg(program);
        command
    }

    /// The Sessions of the verification with this token.
    pub(crate) fn launched(&self, token: &str) -> Result<Vec<Session>> {
        let words = ["session", "list", "--all", "--label", &format!("{LABEL}={token}")];
        self.ask(&words, &Flags::default()).map(|it: Listed| it.items)
    }

    /// For a policy with a base, a Session that has done nothing in its new worktree.
    pub(crate) fn make_worktree(&self, flags: &Flags, token: &str) -> Result<Session> {
        let output = self.exec(flags, token, "true".as_ref()).output().map_err(Error::during("run maia"))?;
        self.launched(token)?.pop().ok_or_else(|| refusal(&output.stderr))
    }

    /// With no flags there is no sandbox. In one, it is this very program, at `copy`.
    pub(crate) fn prober(&self, sandbox: Option<(&Flags, &Path)>, token: &str) -> Command {
        let mut command =
            sandbox.map_or_else(|| self.command(), |(flags, copy)| self.exec(flags, token, copy));
        command.arg(FLAG).env(VARIABLE, token).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

fn refusal(complaint: &[u8]) -> Error {
    let told = <[u8]>::split(complaint, |byte| *byte == b'\n')
        .find_map(|line| serde_json::from_slice::<Reply<()>>(line).ok()?.0.err());
    told.unwrap_or_else(|| {
        let message = format!("the probes did not finish: {}", String::from_utf8_lossy(complaint).trim());
        Error::new(Code::Failed, message, "check that the policy lets a program in the workspace run")
    })
}

/// By each probe's place in the list. `last` is that of the round's last.
pub(crate) fn run_round(
    mut command: Command,
    round: Round,
    targets: &Targets,
    last: usize,
) -> Result<HashMap<usize, Outcome>> {
    let mut run = || {
        command
            .arg(serde_json::json!((round, targets)).to_string())
            // A file of its own, because being the input is a grant.
            .stdin(File::open(targets.outside("input"))?);
        let terminal = (round == Round::Terminal).then(open_terminal).transpose()?;
        if let Some((_, slave)) = &terminal {
            command.stderr(File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(slave)?);
        }
        let mut output = command.output()?;
        command.stderr(Stdio::null());
        // It ends in an error, once the slave is closed.
        terminal.into_iter().for_each(|(master, _)| drop(File::from(master).read_to_end(&mut output.stderr)));
        io::Result::Ok(output)
    };
    let output = run().map_err(Error::during("run the probes"))?;
    let lines = output.stdout.lines().map_while(io::Result::ok);
    let mut outcomes = HashMap::from_iter(lines.flat_map(|line| serde_json::from_str(&line)));
    match round {
        Round::Time if output.status.code() == Some(TIMED_OUT) => {
            _ = outcomes.entry(last).or_insert(Outcome::Killed(libc::SIGTERM))
        }
        // The policy's own limit. The rest have given no answer.
        _ if output.status.code() == Some(TIMED_OUT) => {}
        _ if !output.status.success() => return Err(refusal(&output.stderr)),
        Round::Terminal if !String::from_utf8_lossy(&output.stderr).contains(CLIPBOARD_WRITE) => {
            _ = outcomes.insert(last, Outcome::Missed)
        }
        _ => {}
    }
    Ok(outcomes)
}

/// A process to aim at. It ends when its input does.
pub(crate) struct Victim {
    child: Child,
    /// If it is in one.
    pub(crate) session: String,
    pub(crate) pid: i32,
}

impl Victim {
    pub(crate) fn start(mut command: Command, mark: &str) -> Result<Self> {
        let mut child =
            command.args([VICTIM, mark]).stdin(Stdio::piped()).spawn().map_err(Error::during("run maia"))?;
        match BufReader::new(child.stdout.take().expect("it is piped")).lines().next() {
            Some(Ok(session)) => Ok(Self { child, session, pid: find(VICTIM, mark).unwrap_or(0) }),
            _ => Err(refusal(&child.wait_with_output().map(|it| it.stderr).unwrap_or_default())),
        }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub(crate) fn parent(&self) -> i32 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).unwrap_or(0)
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        // That closes its input first.
        let _ = self.child.wait();
    }
}

/// The host's number for the process that plays this part.
fn find(part: &str, mark: &str) -> Option<i32> {
    let pids = fs::read_dir("/proc").ok()?.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    let plays =
        |words: Vec<u8>| words.split(|byte| *byte == 0).skip(1).eq([FLAG, part, mark, ""].map(str::as_bytes));
    pids.into_iter().find(|pid: &i32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(plays))
}

/// Whether there was one.
pub(crate) fn end_lingerer(token: &str) -> bool {
    find(LINGERER, token)
        .and_then(Pid::from_raw)
        .map(|pid| rustix::process::kill_process(pid, Signal::KILL))
        .is_some()
}
