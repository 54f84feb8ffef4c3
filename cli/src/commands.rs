//! Turns each command into calls on the Node, and prints the outcome.

use maia_api::{Error, NodeStopped, Operation, Outcome};
use serde_json::json;

use crate::arguments::{Command, FIRST_STEPS, NodeCommand, Policy, PolicyCommand};
use crate::node::{self, Connection, caller};
use crate::print::{Printer, views};
use crate::{doctor, exec};

/// Returns the exit status.
pub(crate) fn run(command: Option<Command>, printer: Printer) -> Result<u8, Error> {
    let version = env!("CARGO_PKG_VERSION");
    match command {
        None => printer.result("help", json!({ "text": FIRST_STEPS }), FIRST_STEPS),
        Some(Command::Version) => {
            printer.result("version", json!({ "version": version }), format!("maia {version}\n"))
        }
        Some(Command::Exec(launch)) if launch.explain => show("exec", launch.policy, printer),
        Some(Command::Exec(launch)) => return exec::run(launch.policy.into(), launch.command),
        Some(Command::Doctor) => return doctor::run(printer),
        Some(Command::Policy(command)) => policy(command, printer),
        Some(Command::Node(command)) => node(command, printer),
    }
    .map(|()| 0)
}

fn show(name: &str, policy: Policy, printer: Printer) -> Result<(), Error> {
    let operation = Operation::PolicyShow { caller: caller()?, flags: policy.into() };
    let Outcome::Policy(report) = node::call(operation)? else { return Err(node::unexpected()) };
    printer.result(name, &report, views::policy(&report))
}

fn policy(command: PolicyCommand, printer: Printer) -> Result<(), Error> {
    let operation = match command {
        PolicyCommand::Schema => {
            let schema = maia_policy_compiler::schema();
            return printer.result("policy.schema", json!({ "schema": schema }), format!("{schema:#}\n"));
        }
        PolicyCommand::Show(policy) => return show("policy.show", policy, printer),
        PolicyCommand::List => Operation::PolicyList { caller: caller()? },
        PolicyCommand::Init { name } => Operation::PolicyInit { caller: caller()?, name },
        PolicyCommand::Check { file } => Operation::PolicyCheck { caller: caller()?, profile: file.into() },
        PolicyCommand::Explain { operation, path, policy } => Operation::PolicyExplain {
            caller: caller()?,
            flags: policy.into(),
            operation: operation.into(),
            path: path.into(),
        },
    };
    match node::call(operation)? {
        Outcome::Profiles(profiles) => {
            printer.result("policy.list", json!({ "profiles": profiles }), views::profiles(&profiles))
        }
        Outcome::Created(path) => {
            printer.result("policy.init", json!({ "path": path }), views::line("Wrote", &path))
        }
        Outcome::Policy(report) => {
            let result = json!({ "profile": report.profile, "valid": true });
            printer.result("policy.check", result, views::line("No errors in", &report.profile))
        }
        Outcome::Explanation(explanation) => {
            printer.result("policy.explain", &explanation, views::explanation(&explanation))
        }
        _ => Err(node::unexpected()),
    }
}

fn node(command: NodeCommand, printer: Printer) -> Result<(), Error> {
    let (name, connection) = match command {
        NodeCommand::Status => ("node.status", Connection::to_running()?),
        NodeCommand::Start => ("node.start", Some(Connection::open()?)),
        NodeCommand::Restart => ("node.restart", Some(stop(false).and_then(|_| Connection::open())?)),
        NodeCommand::Stop { sessions } => {
            let stopped = stop(sessions)?;
            let text = views::stopped(stopped.as_ref());
            let mut result = json!(stopped.as_ref().unwrap_or(&NodeStopped::default()));
            result["wasRunning"] = stopped.is_some().into();
            return printer.result("node.stop", result, text);
        }
    };
    let status = match connection.map(|mut connection| connection.call(Operation::NodeStatus)).transpose()? {
        Some(Outcome::Status(status)) => Some(status),
        Some(_) => return Err(node::unexpected()),
        None => None,
    };
    let home = node::home_path()?.display().to_string();
    let mut result = json!(status);
    (result["running"], result["home"]) = (status.is_some().into(), home.as_str().into());
    printer.result(name, result, views::status(status.as_ref(), &home))
}

/// `None` if there was nothing to stop.
fn stop(sessions: bool) -> Result<Option<NodeStopped>, Error> {
    let connection = match Connection::to_running()? {
        // Sessions outlive their Node, and it takes one to end them.
        None if sessions && node::has_keepers()? => Some(Connection::open()?),
        connection => connection,
    };
    let Some(mut connection) = connection else { return Ok(None) };
    let Outcome::Stopped(stopped) = connection.call(Operation::NodeStop { sessions })? else {
        return Err(node::unexpected());
    };
    connection.wait_until_closed();
    Ok(Some(stopped))
}
