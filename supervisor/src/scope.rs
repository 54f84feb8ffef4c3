//! Under systemd, Sessions live in a delegated scope apart from the Node's service. A scope lasts while any process
//! is in it, so restarting the service ends no Session, and the next Node finds them under the same parent group.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use maia_api::Home;
use maia_sandbox::cgroups::{UNIFIED_ROOT, move_to_leaf};

/// A process that keeps the scope alive until the spawner is in it. It ends when this is dropped.
pub(crate) struct Scope {
    pub(crate) group: PathBuf,
    _holder: Holder,
}

struct Holder(Child);

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Scope {
    /// The scope of the Sessions that are running, or else a new one. `parent` is the name of their parent group.
    pub(crate) fn open(home: &Home, parent: &str) -> io::Result<Self> {
        let note = home.run().join("scope");
        let join = |group: PathBuf, holder: Holder| {
            move_to_leaf(&group.join(parent), holder.0.id()).map(|()| Self { group, _holder: holder })
        };
        let is_alive = |group: &PathBuf| {
            fs::read_to_string(group.join("cgroup.events")).is_ok_and(|it| it.contains("populated 1"))
        };
        let has_keepers = fs::read_dir(home.keepers()).is_ok_and(|mut sockets| sockets.next().is_some());
        if let Some(known) = fs::read_link(&note).ok().filter(|group| has_keepers && is_alive(group))
            && let Ok(scope) = join(known, hold(Command::new("/bin/cat"))?)
        {
            return Ok(scope);
        }
        let mut command = Command::new("/usr/bin/systemd-run");
        command.args((!rustix::process::geteuid().is_root()).then_some("--user"));
        command.args(["--scope", "--quiet", "--collect", "--no-ask-password", "--description=Maia Sessions"]);
        command.arg(format!("--unit={}-sessions-{}", home.unit_name(), std::process::id()));
        // Beside the Node, so that the limits of a slice that it was put in are theirs too.
        let own = fs::read_to_string("/proc/self/cgroup")?;
        command.args(
            own.trim()
                .rsplit('/')
                .find(|group| group.ends_with(".slice"))
                .map(|slice| format!("--slice={slice}")),
        );
        // With Delegate, a kill for memory does not stop the unit. The parent group has its own bound on tasks.
        command.args(["--property=Delegate=yes", "--property=TasksMax=infinity", "/bin/cat"]);
        let holder = hold(command)?;
        let membership = fs::read_to_string(format!("/proc/{}/cgroup", holder.0.id()))?;
        let group =
            membership.lines().find_map(|line| line.strip_prefix("0::/")).ok_or(io::ErrorKind::NotFound)?;
        let scope = join(Path::new(UNIFIED_ROOT).join(group), holder)?;
        // Without the note, as on a full disk, a later Node makes a scope of its own.
        let _ = fs::remove_file(&note);
        let _ = std::os::unix::fs::symlink(&scope.group, note);
        Ok(scope)
    }
}

/// Returns once `command` has become `cat`.
fn hold(mut command: Command) -> io::Result<Holder> {
    let mut holder =
        Holder(command.env_remove("NOTIFY_SOCKET").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let (input, output) = holder.0.stdin.as_mut().zip(holder.0.stdout.as_mut()).expect("both are piped");
    input.write_all(b"\n").and_then(|()| output.read_exact(&mut [0])).map(|()| holder)
}
