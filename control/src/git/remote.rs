//! Pushes. This alone runs git outside a sandbox, since it needs the user's credentials and network. It reads
//! objects that have been checked, and none of a Session's files.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use maia_api::{Caller, Code, Error};
use maia_plan::Bytes;
use maia_policy_compiler::without_credentials;
use maia_supervisor_protocol::{Place, Request};
use rustix::process::{Pid, Signal};

use super::errand::Ran;
use crate::Result;
use crate::service::Service;

const PATIENCE: Duration = Duration::from_mins(15);
/// They would have git work on another repository than the Session's.
const REDIRECTIONS: [&str; 5] =
    ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE"];

pub(crate) struct Remote<'a> {
    caller: &'a Caller,
    place: &'a Place,
    /// The caller's PATH, less each folder in which a Session could have put a `git` or an `ssh` of its own.
    path: OsString,
    pub(crate) name: String,
    /// Without any credentials.
    pub(crate) addresses: Vec<String>,
}

impl<'a> Remote<'a> {
    pub(crate) async fn find(
        service: &Service,
        caller: &'a Caller,
        place: &'a Place,
        wanted: Option<String>,
        branch: &str,
    ) -> Result<Self> {
        let folders = env::split_paths(caller.path("PATH").unwrap_or("".as_ref())).map(Bytes::from).collect();
        let folders: Vec<Bytes> = service.supervisor.ask(Request::Untouched(folders)).await?;
        // An empty one would mean the current folder.
        let path = env::join_paths(folders.iter().map(Bytes::as_path).chain(["/usr/bin".as_ref()]));
        let path = path.map_err(Error::during("use your PATH"))?;
        let mut remote = Self { caller, place, path, name: String::new(), addresses: Vec::new() };
        let all = remote
            .git(&["remote"])
            .await?
            .checked("list the remotes", "put that right, and try again")?
            .text();
        let (all, mut chosen) = (Vec::from_iter(all.lines()), wanted);
        for key in
            [&format!("branch.{branch}.pushRemote"), "remote.pushDefault", &format!("branch.{branch}.remote")]
        {
            if chosen.is_none() {
                chosen = Some(remote.git(&["config", "--get", key]).await?.text())
                    .filter(|name| all.contains(&&**name));
            }
        }
        remote.name = chosen.unwrap_or(if let [only] = all[..] { only } else { "origin" }.into());
        if !all.contains(&&*remote.name) {
            let next_step = if all.is_empty() {
                "add one with `git remote add`".into()
            } else {
                format!("give --remote with one of: {}", all.join(", "))
            };
            return Err(Error::new(
                Code::NotFound,
                format!("the repository has no remote named {:?}", remote.name),
                next_step,
            ));
        }
        let addresses =
            remote.git(&["remote", "get-url", "--push", "--all", "--", &remote.name]).await?.text();
        Ok(Self { addresses: addresses.lines().map(without_credentials).collect(), ..remote })
    }

    pub(crate) async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let pushed = self
            .git(&[
                "push",
                "--no-verify",
                "--no-follow-tags",
                "--recurse-submodules=no",
                "--",
                &self.name,
                &refspec,
            ])
            .await?;
        let next_step = format!(
            "Maia cannot ask for a password, and never forces. To push by hand: git push {} {refspec}",
            self.name
        );
        pushed.checked("push", &next_step).map(drop)
    }

    async fn git(&self, arguments: &[&str]) -> Result<Ran> {
        let environment =
            self.caller.environment.iter().filter(|(name, _)| !REDIRECTIONS.iter().any(|it| name.0 == *it));
        let mut command = Command::new("/bin/sh");
        // A hook may be a script in the work tree, or run one.
        command.args([
            "-c",
            r#"umask "$0" && exec git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@""#,
        ]);
        command
            .arg(format!("{:o}", self.caller.inherited.umask))
            .args(arguments)
            .current_dir(self.place.checkout.as_path());
        command
            .env_clear()
            .envs(environment.map(|(name, value)| (&name.0, &value.0)))
            .env("PATH", &self.path)
            .env("GIT_TERMINAL_PROMPT", "0");
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn();
        let child = child.map_err(Error::during("run git"))?;
        let group = Pid::from_child(&child);
        let Ok(Ok(output)) =
            tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(|| child.wait_with_output())).await
        else {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
            return Err(Error::new(Code::TimedOut, "git did not finish in 15 minutes", "push by hand"));
        };
        let output = output.map_err(Error::during("run git"))?;
        Ok(Ran { has_succeeded: output.status.success(), output: output.stdout, complaint: output.stderr })
    }
}
