use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, io};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};
use tempfile::TempDir;

use crate::delegation::{self, Delegation};

/// Long enough under emulation. No test passes by reaching it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
const ORDINARY_ID: u32 = 64_123;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    /// Whoever runs the tests.
    Invoker,
    /// Someone without privilege, whose Node works in quite another way than root's.
    Ordinary,
}

impl User {
    pub fn all() -> Vec<Self> {
        static HAS_BOTH: LazyLock<bool> = LazyLock::new(|| {
            let has_both = delegation::own_groups().is_some();
            if !has_both {
                let notice =
                    "NOTE: only this user's Node is tested. Run the tests as root and as an ordinary user.";
                // The test harness would capture eprintln.
                io::stderr().write_all(format!("{notice}\n").as_bytes()).unwrap();
            }
            has_both
        });
        [Self::Invoker].into_iter().chain(HAS_BOTH.then_some(Self::Ordinary)).collect()
    }

    pub fn has_fuse(self) -> bool {
        match self {
            Self::Invoker => File::options().read(true).write(true).open("/dev/fuse").is_ok(),
            Self::Ordinary => fs::metadata("/dev/fuse").is_ok_and(|device| device.mode() & 0o006 == 0o006),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confinement {
    Maia,
    None,
}

/// The `maia` that MAIA_PROGRAM names, or else the one that the README builds.
pub fn program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("MAIA_PROGRAM").map(PathBuf::from).unwrap_or_else(|| {
            let mut build = Command::new(env!("CARGO"));
            build.args(["build", "--release", "--package", "maia"]).current_dir(env!("CARGO_MANIFEST_DIR"));
            assert!(build.status().unwrap().success(), "maia does not build");
            env::current_exe().unwrap().ancestors().nth(3).unwrap().join("release/maia")
        })
    });
    &PROGRAM
}

#[derive(Debug)]
pub struct Ran {
    pub stdout: String,
    pub stderr: String,
}

pub struct World {
    user: User,
    confinement: Confinement,
    folder: TempDir,
    groups: Delegation,
    pub patience: Duration,
}

impl World {
    pub fn new(user: User, confinement: Confinement) -> Self {
        let folder = tempfile::Builder::new().prefix("maia-test-").tempdir_in("/var/tmp").unwrap();
        let launcher = match confinement {
            Confinement::Maia => r#"case $1 in -*) ;; *) set -- -- "$@" ;; esac; exec maia exec "$@""#,
            Confinement::None => {
                r#"case $1 in -*) while [ "$1" != -- ]; do shift; done; shift ;; esac; exec "$@""#
            }
        };
        // A child writes the programs: a file that this process had open could not be run while it forks.
        let fill = r#"set -e; cd "$1"; mkdir bin home outside work; echo breach >outside/canary
            printf '#!/bin/sh\n%s\n' "$2" >bin/box; chmod 755 . bin/box; chown -R "$4" .
            cp -l "$3" "$3-node" bin 2>/dev/null || cp "$3" "$3-node" bin"#;
        let owner = match user {
            User::Invoker => rustix::process::geteuid().to_string(),
            User::Ordinary => format!("{ORDINARY_ID}:{ORDINARY_ID}"),
        };
        let mut filler = Command::new("sh");
        filler.args(["-c", fill, "sh"]).arg(folder.path()).arg(launcher).arg(program()).arg(owner);
        assert!(filler.status().unwrap().success());
        let groups = match user {
            User::Invoker => Delegation::default(),
            User::Ordinary => {
                Delegation::to(ORDINARY_ID, folder.path().file_name().unwrap().to_str().unwrap())
            }
        };
        Self { user, confinement, folder, groups, patience: PATIENCE }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn command(&self, script: &str) -> Command {
        // Started in the background, the tests would have SIGINT ignored.
        let mut command = Command::new("/usr/bin/env");
        command.arg("--default-signal");
        if self.user == User::Ordinary {
            // On v2 only root can move a process into the groups.
            let join = r#"while [ "$1" != -- ]; do echo 0 >"$1"; shift; done; shift; exec "$@""#;
            command.args(["/bin/sh", "-c", join, "sh"]).args(self.groups.doors()).args([
                "--",
                "setpriv",
                "--clear-groups",
            ]);
            command.args(["reuid", "regid"].map(|id| format!("--{id}={ORDINARY_ID}")));
        }
        command.args(["/bin/bash", "-c"]).arg(format!("{}{script}", include_str!("prelude.bash")));
        command.current_dir(self.path("work")).env_clear();
        command
            .envs([("LANG", "C.UTF-8"), ("TERM", "xterm")])
            .envs(env::var("XDG_RUNTIME_DIR").map(|it| ("XDG_RUNTIME_DIR", it)));
        command.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin", self.path("bin").display()));
        let places =
            [("HOME", "home"), ("MAIA_HOME", "maia"), ("OUTSIDE", "outside"), ("CANARY", "outside/canary")];
        command.envs(places.map(|(name, path)| (name, self.path(path))));
        // The tests themselves load the host.
        command.envs([("MAIA_NODE_HEADROOM_ENABLED", "false"), ("MAIA_NODE_MAX_ACTIVE_SESSIONS", "1024")]);
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        self.run_command(&mut self.command(script))
    }

    pub fn run_command(&self, command: &mut Command) -> Ran {
        // Files, because a process that is left behind would hold a pipe open.
        let files = ["stdout", "stderr"].map(|name| self.path(name));
        let [stdout, stderr] = files.each_ref().map(|path| {
            File::create(path).unwrap();
            File::options().append(true).open(path).unwrap()
        });
        let mut child =
            command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).process_group(0).spawn().unwrap();
        let stuck = (!ends_within(&child, self.patience)).then(|| list_group(&child));
        finish(&mut child);
        let [stdout, stderr] =
            files.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).trim().to_owned());
        let ran = Ran { stdout, stderr };
        if let Some(stuck) = stuck {
            panic!(
                "as {:?}, the script hung after:\n{:.2000}\n{:.2000}\n{stuck}",
                self.user, ran.stdout, ran.stderr
            );
        }
        ran
    }

    #[track_caller]
    pub fn assert_prints(&self, script: &str, expected: &str) {
        let Ran { stdout, stderr } = self.run(script);
        assert_eq!(
            stdout, expected,
            "as {:?} under {:?}, with this on stderr:\n{stderr}",
            self.user, self.confinement
        );
    }
}

fn ends_within(child: &Child, patience: Duration) -> bool {
    let handle = rustix::process::pidfd_open(Pid::from_child(child), PidfdFlags::empty()).unwrap();
    let patience = Timespec::try_from(patience).unwrap();
    rustix::event::poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&patience)) == Ok(1)
}

/// What each process in the group of `child` is waiting for.
fn list_group(child: &Child) -> String {
    let list = "ps -o pid,ppid,etimes,stat,wchan:20,args -p $(pgrep -d, -g $0) | cut -c-200";
    let listed = Command::new("sh").args(["-c", list, &child.id().to_string()]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).into()
}

/// Kills `child` and what is left of its group.
pub(crate) fn finish(child: &mut Child) {
    let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
    child.wait().unwrap();
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command("timeout 60 maia node stop --sessions").current_dir("/").output();
    }
}
