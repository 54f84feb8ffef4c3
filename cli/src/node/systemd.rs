//! The Node as a systemd service: a transient one unless `node install` has made it lasting.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use maia_api::{Error, Home};

use super::{PACKAGED_NAME, PACKAGED_PROGRAM, TUNING};

/// How systemd's programs find the user's manager.
const BUS_VARIABLES: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/// Of both kinds of service. Sessions are in a scope of their own, so none of this touches them.
const PROPERTIES: [&str; 7] = [
    "Type=notify",
    "Delegate=yes",
    "OOMPolicy=continue",
    // The supervisor alone gets SIGTERM, and has control close the store.
    "KillMode=mixed",
    "CPUWeight=1000",
    "TasksMax=infinity",
    "SyslogIdentifier=maia",
];

pub(crate) fn is_booted() -> bool {
    Path::new("/run/systemd/system").exists()
}

/// The Node keeps Sessions apart from its service only in the unified hierarchy.
pub(crate) fn can_run_service() -> bool {
    is_booted() && Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// With nothing of the caller's but the way to its manager.
fn tool(name: &str) -> Command {
    let mut command = Command::new(Path::new("/usr/bin").join(name));
    command.env_clear().envs(BUS_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.args((!is_root()).then_some("--user")).args(["--quiet", "--no-ask-password"]);
    command
}

pub(crate) fn systemctl(arguments: &[&str]) -> Command {
    let mut command = tool("systemctl");
    command.args(arguments);
    command
}

pub(super) fn transient_service(unit: &str, program: &Path, variables: &[(OsString, OsString)]) -> Command {
    let mut command = tool("systemd-run");
    command.args(["--collect", "--description=Maia Node", "--unit", unit]);
    command.args(PROPERTIES.map(|property| format!("--property={property}")));
    for (name, value) in variables {
        // Any user can read arguments, and a proxy's address can hold a password. Given only the name, systemd-run
        // takes its own value, but not before version 250.
        if name == "MAIA_NODE_UPSTREAM_PROXY" {
            command.env(name, value).arg("--setenv").arg(name);
        } else {
            command.arg("--setenv").arg([&**name, value].join("=".as_ref()));
        }
    }
    command.arg("--").arg(program).arg(Home::SERVICE_FLAG);
    command
}

/// Unlike a service it keeps the caller's namespaces. It lasts while any process is in it.
pub(super) fn scope(program: &Path) -> Command {
    let mut command = tool("systemd-run");
    command.args(["--scope", "--collect", "--description=Maia Node", "--property=Delegate=yes"]);
    command.arg(format!("--unit=maia-{}", std::process::id())).arg("--").arg(program);
    command
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnitState {
    Absent,
    /// Starting, running or stopping.
    Busy {
        is_installed: bool,
    },
    Installed,
}

/// `None` if the manager cannot be reached.
pub(crate) fn state_of(unit: &str) -> Option<UnitState> {
    let shown = systemctl(&["show", "--property=LoadState,ActiveState,Transient", unit]).output().ok()?;
    let text = String::from_utf8_lossy(&shown.stdout);
    let has = |line| text.lines().any(|it| it == line);
    let is_installed = has("LoadState=loaded") && has("Transient=no");
    shown.status.success().then_some(match has("ActiveState=inactive") || has("ActiveState=failed") {
        false => UnitState::Busy { is_installed },
        true if is_installed => UnitState::Installed,
        true => UnitState::Absent,
    })
}

/// Without its suffix: the package's unit where that runs this program in this home, or else the home's own.
pub(crate) fn unit_for(program: &Path, home: &Home) -> String {
    let packaged_home = || {
        let shown = systemctl(&["show", "--value", "--property=Environment", PACKAGED_NAME]).output().ok()?;
        let variables = shlex::split(&String::from_utf8_lossy(&shown.stdout))?;
        let path = variables.iter().find_map(|it| it.strip_prefix(Home::VARIABLE)?.strip_prefix('='))?;
        std::fs::canonicalize(path).ok()
    };
    let is_packaged = program == PACKAGED_PROGRAM && packaged_home().is_some_and(|it| it == home.path());
    if is_packaged { PACKAGED_NAME.into() } else { home.unit_name() }
}

#[derive(Clone, Copy)]
pub(crate) enum Manager {
    System,
    User,
}

pub(crate) fn unit_file(program: &Path, home: &Home) -> Result<String, Error> {
    let manager = if is_root() { Manager::System } else { Manager::User };
    Ok(unit_text(&literal(program)?, &literal(home.path())?, manager))
}

pub(crate) fn packaged_unit_file(manager: Manager) -> String {
    unit_text(PACKAGED_PROGRAM, "%h/.maia", manager)
}

fn unit_text(program: &str, home: &str, manager: Manager) -> String {
    let (properties, flag, variable) = (PROPERTIES.join("\n"), Home::SERVICE_FLAG, Home::VARIABLE);
    let tuning = [TUNING.0, TUNING.1].join("=");
    let target = match manager {
        Manager::System => "multi-user",
        Manager::User => "default",
    };
    format!(
        "[Unit]\nDescription=Maia Node\nRequiresMountsFor=\"{home}\"\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=:\"{program}\" {flag}\nEnvironment=\"{variable}={home}\" {tuning}\n{properties}\n\
         DelegateSubgroup=node\nRestart=on-failure\nRestartSec=1\nRestartPreventExitStatus=78\n\n\
         [Install]\nWantedBy={target}.target\n"
    )
}

/// For between a unit file's quotes, so that nothing in it is expanded.
fn literal(path: &Path) -> Result<String, Error> {
    let odd =
        || Error::invalid(format!("a unit file cannot name {}", path.display()), "use a path of plain text");
    let text = path.to_str().filter(|text| !text.contains(|it: char| it.is_control() || "\\\"".contains(it)));
    Ok(text.ok_or_else(odd)?.replace('%', "%%"))
}
