//! Starts the Node, once, however many commands want it at the same time.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use maia_api::{Code, Error, Home};

use super::{Connection, home_path, unusable_home};

const OWNER_ONLY: u32 = 0o700;
const STICKY: u32 = 0o1000;
/// How systemd-run finds the user's manager.
const BUS_VARIABLES: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

pub(super) fn start() -> Result<Connection, Error> {
    let home = make_home(&home_path()?).map_err(unusable_home)?;
    let lock = private_file(&home.run().join("start.lock")).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.map_err(unusable_home)?;
    if let Some(connection) = Connection::to_running()? {
        return Ok(connection);
    }
    let program = env::current_exe().map_err(Error::during("find this program"))?.with_file_name("maia-node");
    if !program.exists() {
        let next_step = "install maia-node in the same folder as maia";
        return Err(Error::new(Code::Failed, format!("{} is missing", program.display()), next_step));
    }
    // Without a scope the Node still starts, and refuses what needs a control group.
    let in_scope = Path::new("/run/systemd/system").exists().then(|| delegated_scope(&program));
    let answer = in_scope.into_iter().chain([Command::new(&program)]).find_map(|command| run(command, &home));
    let failed = || did_not_start(&home);
    answer.ok_or_else(failed)??;
    Connection::to_running()?.ok_or_else(failed)
}

fn make_home(path: &Path) -> io::Result<Home> {
    let make = |path: &Path| DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(path);
    make(path)?;
    let home = Home::new(fs::canonicalize(path)?);
    let metadata = fs::metadata(home.path())?;
    let holds_own_home = env::var_os("HOME")
        .and_then(|it| fs::canonicalize(it).ok())
        .is_some_and(|it| it.starts_with(home.path()));
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if metadata.mode() & STICKY != 0 || holds_own_home || home.path().parent().is_none() {
        return Err(io::Error::other("other programs use that folder"));
    }
    fs::set_permissions(home.path(), Permissions::from_mode(OWNER_ONLY))?;
    make(&home.run()).map(|()| home)
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// A scope lasts while any process is in it, so Sessions outlive the Node.
fn delegated_scope(program: &Path) -> Command {
    let mut command = Command::new("/usr/bin/systemd-run");
    command.args((!rustix::process::geteuid().is_root()).then_some("--user"));
    command.args(["--scope", "--quiet", "--collect", "--no-ask-password", "--description=Maia Node"]);
    command
        .arg(format!("--unit=maia-{}", std::process::id()))
        .args(["--property=Delegate=yes", "--"])
        .arg(program);
    command
}

/// Whether the Node started. `None` if `command` cannot start one.
fn run(mut command: Command, home: &Home) -> Option<Result<(), Error>> {
    let is_passed = |name: &str| name.starts_with("MAIA_NODE_") || BUS_VARIABLES.contains(&name);
    command.env_clear().envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)));
    command.env(Home::VARIABLE, home.path()).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.stderr(private_file(&home.log()).ok()?).spawn().ok()?;
    let answer = serde_json::from_reader(io::BufReader::new(child.stdout.take()?));
    // This fails only where the caller has SIGCHLD ignored, and then there is nothing to reap.
    let has_refused = child.wait().is_ok_and(|status| status.code().is_some_and(|code| code != 0));
    // One that was killed as it started says nothing against this way of starting it.
    answer.ok().or_else(|| (!has_refused).then(|| Err(did_not_start(home))))
}

fn did_not_start(home: &Home) -> Error {
    Error::new(Code::NodeUnavailable, "the Node did not start", format!("see {}", home.log().display()))
}
