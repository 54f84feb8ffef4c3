//! The Node as a systemd service: a transient one unless `node install` has made it lasting.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use maia_api::{Error, Home};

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

pub(crate) fn unit_file(program: &Path, home: &Home) -> Result<String, Error> {
    let (program, variable) = (quote(program, "")?, quote(home.path(), &format!("{}=", Home::VARIABLE))?);
    let (properties, flag) = (PROPERTIES.join("\n"), Home::SERVICE_FLAG);
    let (mount, target) = (quote(home.path(), "")?, if is_root() { "multi-user" } else { "default" });
    Ok(format!(
        "[Unit]\nDescription=Maia Node\nRequiresMountsFor={mount}\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=:{program} {flag}\nEnvironment={variable}\n{properties}\nDelegateSubgroup=node\n\
         Restart=on-failure\nRestartSec=1\nRestartPreventExitStatus=78\n\n\
         [Install]\nWantedBy={target}.target\n"
    ))
}

/// One word of a unit file, in which nothing is expanded.
fn quote(path: &Path, lead: &str) -> Result<String, Error> {
    let odd =
        || Error::invalid(format!("a unit file cannot name {}", path.display()), "use a path of plain text");
    let text = path
        .to_str()
        .filter(|text| !text.contains(|it: char| it.is_control() || "\\\"".contains(it)))
        .ok_or_else(odd)?;
    Ok(format!("\"{lead}{}\"", text.replace('%', "%%")))
}
