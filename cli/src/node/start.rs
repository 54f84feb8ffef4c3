//! Starts the Node, once, however many commands want it at the same time.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use maia_api::{Code, Error, Home};

use super::systemd::{self, UnitState};
use super::{Connection, TUNING, home_path, unusable_home};

const OWNER_ONLY: u32 = 0o700;
const STICKY: u32 = 0o1000;
/// `false` keeps the Node out of a service, for a caller whose mounts the service would not see.
const SERVICE_VARIABLE: &str = "MAIA_NODE_SERVICE";
/// For systemd to finish with a unit of the same name.
const PATIENCE: Duration = Duration::from_secs(15);
/// Of a service that ends with no word, before another way is taken.
const TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(20);

pub(super) fn start() -> Result<Connection, Error> {
    let home = make_home()?;
    let lock = private_file(&home.run().join("start.lock")).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.map_err(unusable_home)?;
    if let Some(connection) = Connection::to_running()? {
        return Ok(connection);
    }
    let mut variables: Vec<_> =
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MAIA_NODE_")).collect();
    let has_settings = !variables.is_empty();
    variables.push((Home::VARIABLE.into(), home.path().into()));
    variables.push((TUNING.0.into(), TUNING.1.into()));
    let starter = Starter { program: program()?, home, variables };
    let wants_service = env::var_os(SERVICE_VARIABLE).is_none_or(|value| value != "false");
    // Each way is for a host on which the one before cannot be had. With the last, the Node may get no control
    // group, and then refuses what needs one.
    let started =
        (wants_service && systemd::can_run_service()).then(|| starter.as_service(has_settings)).flatten();
    let started = started.or_else(|| {
        systemd::is_booted().then(|| starter.as_daemon(systemd::scope(&starter.program))).flatten()
    });
    // Root could make groups in a unit that is not delegated, where systemd may take their limits away at any time.
    let may_trespass = systemd::is_booted() && systemd::is_root();
    let started =
        started.or_else(|| (!may_trespass).then(|| starter.as_daemon(Command::new(&starter.program)))?);
    started.unwrap_or_else(|| Err(starter.did_not_start()))
}

pub(crate) fn program() -> Result<PathBuf, Error> {
    let program = env::current_exe().map_err(Error::during("find this program"))?.with_file_name("maia-node");
    let missing = || {
        Error::new(
            Code::Failed,
            format!("{} is missing", program.display()),
            "install maia-node in the same folder as maia",
        )
    };
    if program.exists() { Ok(program) } else { Err(missing()) }
}

pub(crate) fn make_home() -> Result<Home, Error> {
    make_home_at(&home_path()?).map_err(unusable_home)
}

fn make_home_at(path: &Path) -> io::Result<Home> {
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

struct Starter {
    home: Home,
    program: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

/// Each way gives `None` if it cannot be had.
impl Starter {
    fn as_service(&self, has_settings: bool) -> Option<Result<Connection, Error>> {
        let (mut unit, deadline) = (self.unit(), Instant::now() + PATIENCE);
        let mut failures = 0..TRIES;
        while Instant::now() < deadline {
            if let Some(started) = self.run(systemd::transient_service(&unit, &self.program, &self.variables))
            {
                return Some(started);
            }
            match systemd::state_of(&unit)? {
                // The installed unit would not have the caller's settings.
                UnitState::Installed if has_settings => unit.push_str("-once"),
                UnitState::Installed | UnitState::Busy { is_installed: true } => {
                    return self
                        .run(systemd::systemctl(&["start", &unit]))
                        .or(Some(Err(self.did_not_start())));
                }
                UnitState::Busy { .. } => std::thread::sleep(PAUSE),
                // It may just have gone, or have been killed as it started.
                UnitState::Absent if failures.next().is_none() => return None,
                UnitState::Absent => {}
            }
        }
        Some(Err(self.did_not_start()))
    }

    fn as_daemon(&self, mut command: Command) -> Option<Result<Connection, Error>> {
        if command.get_program() == self.program {
            command.env_clear();
        }
        command.envs(self.variables.iter().cloned());
        self.run(command)
    }

    /// The command's output closes when the Node is ready, or has failed.
    fn run(&self, mut command: Command) -> Option<Result<Connection, Error>> {
        let _ = fs::remove_file(self.home.start_failure());
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.stderr(private_file(&self.home.log()).ok()?).spawn().ok()?;
        let _ = io::copy(&mut child.stdout.take()?, &mut io::sink());
        // This fails only where the caller has SIGCHLD ignored, and then there is nothing to reap.
        let has_refused = child.wait().is_ok_and(|status| status.code().is_some_and(|code| code != 0));
        let failure = fs::read(self.home.start_failure())
            .ok()
            .and_then(|text| serde_json::from_slice::<Error>(&text).ok());
        if let Some(failure) = failure.filter(|failure| failure.code != Code::NodeAlreadyRunning) {
            return Some(Err(failure));
        }
        // One that was killed as it started says nothing against this way of starting it.
        let lost = || (!has_refused).then(|| self.did_not_start());
        Connection::to_running().transpose().or_else(|| lost().map(Err))
    }

    fn unit(&self) -> String {
        systemd::unit_for(&self.program, &self.home)
    }

    fn did_not_start(&self) -> Error {
        let journal = systemd::is_booted().then(|| format!(", and the journal of {}", self.unit()));
        let next_step = format!("see {}{}", self.home.log().display(), journal.unwrap_or_default());
        Error::new(Code::NodeUnavailable, "the Node did not start", next_step)
    }
}
