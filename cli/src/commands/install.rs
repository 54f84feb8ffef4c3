//! `node install` and `uninstall`. They are `maia`'s own work, because the Node may not be able to start yet, and
//! cannot ask for a password.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use maia_api::node::{Install, Installed, Uninstall};
use maia_api::{Code, Error, Home, Operation, Preview, check_claims, claim_effects};

use super::Console;
use super::confirm::{ask_person, read_preview};
use crate::Result;
use crate::arguments::{Changing, Consent};
use crate::node::systemd::{self, UnitState};
use crate::node::{self, Connection, PACKAGED_NAME, PACKAGED_PROGRAM, apparmor};
use crate::print::{notice, views};

enum Step {
    Write(PathBuf, String),
    Remove(PathBuf),
    /// With its standard input.
    Run(Command, String),
    StopNode,
}

fn run(command: Command) -> Step {
    Step::Run(command, String::new())
}

fn as_root(words: &[&str]) -> Command {
    let mut command = Command::new(if systemd::is_root() { "env" } else { "sudo" });
    command.args(words);
    command
}

struct Site {
    home: Home,
    program: PathBuf,
    /// `None` if systemd's manager for this user cannot be used.
    state: Option<UnitState>,
    unit: String,
    /// A user's is kept in the home, and systemd links to it. The package's is not Maia's to write or remove.
    file: Option<PathBuf>,
    apparmor: String,
}

impl Site {
    fn find() -> Result<Self> {
        let (home, program) = (node::make_home()?, node::program()?);
        let name = systemd::unit_for(&program, &home);
        let unit = format!("{name}.service");
        let folder = if systemd::is_root() { Path::new("/etc/systemd/system") } else { home.path() };
        Ok(Self {
            file: (name != PACKAGED_NAME).then(|| folder.join(&unit)),
            apparmor: apparmor::path_of(&home.unit_name()),
            state: systemd::can_run_service().then(|| systemd::state_of(&unit)).flatten(),
            program,
            unit,
            home,
        })
    }
}

pub(super) fn install(consent: Consent, console: Console) -> Result<()> {
    let Site { home, program, unit, file, apparmor, state } = Site::find()?;
    let mut steps = Vec::new();
    let has_profile =
        program == Path::new(PACKAGED_PROGRAM) && Path::new(&apparmor::path_of(PACKAGED_NAME)).exists();
    if !systemd::is_root() && apparmor::restricts() && !has_profile {
        steps.push(Step::Run(as_root(&["tee", &apparmor]), apparmor::profile(&home.unit_name(), &program)?));
        steps.push(run(as_root(&["apparmor_parser", "--replace", &apparmor])));
    }
    if state.is_none() && steps.is_empty() {
        let next_step =
            "log in as this user on a host with systemd and cgroup v2; elsewhere any command starts the Node";
        return Err(Error::new(
            Code::CgroupDelegationUnavailable,
            "systemd's manager for this user cannot be used",
            next_step,
        ));
    } else if state.is_none() {
        notice("systemd's manager for this user cannot be used, so this installs only the AppArmor profile");
        steps.push(Step::StopNode);
        return console.carry_out(Install {}, unit, steps, consent);
    }
    if !systemd::is_root() {
        let mut linger = Command::new("loginctl");
        linger.args(["enable-linger", &rustix::process::geteuid().to_string()]);
        steps.push(run(linger));
    }
    let mut enable = systemd::systemctl(&["enable"]);
    enable.arg(file.as_deref().unwrap_or(unit.as_ref()));
    steps.push(Step::StopNode);
    if let Some(file) = file {
        steps.push(Step::Write(file, systemd::unit_file(&program, &home)?));
    }
    steps.extend([run(enable), run(systemd::systemctl(&["start", &unit]))]);
    console.carry_out(Install {}, unit, steps, consent)
}

/// Lingering stays on, because other services may have come to depend on it.
pub(super) fn uninstall(consent: Consent, console: Console) -> Result<()> {
    let Site { unit, file, apparmor, state, .. } = Site::find()?;
    let mut steps = Vec::new();
    let is_installed = match file {
        Some(_) => matches!(state, Some(UnitState::Installed | UnitState::Busy { is_installed: true })),
        None => systemd::systemctl(&["is-enabled", &unit]).status().is_ok_and(|it| it.success()),
    };
    if is_installed {
        steps.extend([
            Step::StopNode,
            run(systemd::systemctl(&["stop", &unit])),
            run(systemd::systemctl(&["disable", &unit])),
        ]);
    }
    if let Some(file) = file.filter(|it| it.exists()) {
        steps.extend([Step::Remove(file), run(systemd::systemctl(&["daemon-reload"]))]);
    }
    if Path::new(&apparmor).exists() {
        // It may not be loaded.
        steps.push(run(as_root(&["sh", "-c", r#"apparmor_parser --remove "$0"; rm "$0""#, &apparmor])));
    }
    console.carry_out(Uninstall {}, unit, steps, consent)
}

impl Step {
    /// What it does, then any text that it writes.
    fn describe(&self) -> (String, &str) {
        match self {
            Self::Write(path, text) => (format!("Write {}", path.display()), text),
            Self::Remove(path) => (format!("Remove {}", path.display()), ""),
            Self::StopNode => ("Stop the Node, if it is running. Sessions keep running".into(), ""),
            Self::Run(command, input) => {
                let words: Vec<_> = [command.get_program()]
                    .into_iter()
                    .chain(command.get_args())
                    .map(|it| it.to_string_lossy())
                    .collect();
                (
                    format!("Run {}", shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()),
                    input,
                )
            }
        }
    }

    fn take(self, unit: &str) -> Result<()> {
        let failed = Error::during(format!("do this: {}", self.describe().0));
        match self {
            Self::Write(path, text) => fs::write(path, text).map_err(failed),
            Self::Remove(path) => fs::remove_file(path).map_err(failed),
            Self::StopNode => {
                Connection::to_running()?
                    .map(|_| super::node::stop(false, Changing { command_id: None }))
                    .transpose()?;
                // A transient unit of the same name must have gone before a lasting one can be loaded.
                let _ = systemd::systemctl(&["stop", unit]).stderr(Stdio::null()).status();
                Ok(())
            }
            Self::Run(mut command, input) => {
                let ran =
                    command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().and_then(|mut child| {
                        child.stdin.take().expect("it is piped").write_all(input.as_bytes())?;
                        let status = child.wait()?;
                        if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
                    });
                ran.map_err(failed)
            }
        }
    }
}

impl Console {
    fn carry_out<O: Operation<Output = Installed>>(
        self,
        input: O,
        unit: String,
        steps: Vec<Step>,
        consent: Consent,
    ) -> Result<()> {
        let described: Vec<_> = steps.iter().map(Step::describe).collect();
        let lines = |(line, text): &(String, &str)| {
            Vec::from_iter([line.clone()].into_iter().chain(text.lines().map(|it| format!("    {it}"))))
        };
        let effects: Vec<_> = described.iter().flat_map(lines).collect();
        let done = Installed { steps: described.into_iter().map(|(line, _)| line).collect(), unit };
        let (confirmation, expires_at) = claim_effects(&effects);
        let preview = Preview {
            input,
            effects,
            sessions: Vec::new(),
            next_fires: Vec::new(),
            confirmation,
            expires_at,
        };
        if consent.dry_run {
            return self.show_preview::<O>(&preview);
        } else if consent.confirm_stdin {
            let (_, token) = read_preview::<O>()?;
            check_claims(&token, &preview.effects)?;
        } else if !consent.yes && !steps.is_empty() {
            if !self.can_ask() {
                return Err(Error::unconfirmed(O::METHOD.name()));
            }
            ask_person(&views::preview(&preview))?;
        }

        steps.into_iter().try_for_each(|step| step.take(&done.unit))?;
        self.printer.result::<O>(&done, |done| match &done.steps[..] {
            [] => "Nothing was installed\n".into(),
            steps => steps.iter().map(|step| views::line("Done:", step)).collect(),
        })
    }
}
