use std::io::ErrorKind;

use maia_api::node::{Check, Restart, Start, State, Status, Stop, Stopped};
use maia_api::resources::{Exposition, Metrics, Read};
use maia_api::{Changed, Code, Request};

use super::{Console, call, change_request, install};
use crate::Result;
use crate::arguments::{Changing, NodeCommand};
use crate::node::{self, Connection};
use crate::print::{metrics, progress, views};

pub(super) fn run(command: NodeCommand, console: Console) -> Result<()> {
    let (printer, status) = (console.printer, Request::new(Status {}, None));
    match command {
        NodeCommand::Start => printer.result::<Start>(&call(status)?, views::node::state),
        NodeCommand::Restart(changing) => {
            stop(false, changing)?;
            printer.result::<Restart>(&call(status)?, views::node::state)
        }
        NodeCommand::Stop { sessions, changing } => {
            printer.result::<Stop>(&stop(sessions, changing)?, |it| views::node::stopped(&it.result))
        }
        NodeCommand::Resources => console.read(Read {}, None, views::resources::resources),
        NodeCommand::Metrics => {
            let text = metrics::render(&call(Request::new(Read {}, None))?);
            printer.result::<Metrics>(&Exposition { text }, |it| it.text.clone())
        }
        NodeCommand::Install(consent) => install::install(consent, console),
        NodeCommand::Uninstall(consent) => install::uninstall(consent, console),
        NodeCommand::Check => console.read(Check {}, None, |it| views::node::findings(&it.checks)),
        NodeCommand::Status => {
            let ask =
                |connection: Connection| connection.send(&status, &[]).and_then(|()| connection.receive()?.0);
            // One that goes away as it is asked is not running either.
            let answer = Connection::to_running()?
                .map(ask)
                .filter(|it| !it.as_ref().is_err_and(|it| it.code == Code::NodeUnavailable));
            let absent = State { running: false, home: node::home_path()?.display().to_string(), node: None };
            let state = answer.unwrap_or(Ok(absent))?;
            printer.result::<Status>(&state, views::node::state)
        }
    }
}

pub(super) fn stop(sessions: bool, changing: Changing) -> Result<Changed<Stopped>> {
    let request = change_request(Stop { sessions }, None, changing);
    let mut attempts = (0..node::ATTEMPTS).map(|_| try_to_stop(&request, sessions));
    let is_settled = |it: &Result<_>| !it.as_ref().is_err_and(|error| error.code == Code::NodeUnavailable);
    attempts
        .find(is_settled)
        .unwrap_or_else(|| Err(node::give_up(&request, node::lost(ErrorKind::UnexpectedEof.into()))))
}

fn try_to_stop(request: &Request<Stop>, sessions: bool) -> Result<Changed<Stopped>> {
    let connection = match Connection::to_running()? {
        // Sessions outlive their Node, and it takes one to end them.
        None if sessions && node::has_keepers()? => Some(Connection::open()?),
        connection => connection,
    };
    let Some(connection) = connection else {
        return Ok(Changed {
            result: Stopped { was_running: false, sessions_ended: 0, sessions_left: 0 },
            receipt: None,
        });
    };
    connection.send(request, &[])?;
    let (stopped, connection) = progress::during("node stop", || connection.receive())?;
    stopped.inspect(|_| connection.wait_until_closed())
}
