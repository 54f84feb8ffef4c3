//! Turns each command into calls on the Node, and prints the outcome.

mod agent;
mod confirm;
mod connection;
mod doctor;
mod follow;
mod foreground;
mod hints;
mod install;
mod login;
mod mcp;
mod node;
mod package;
mod policy;
mod records;
mod routine;
mod session;
mod terminal;
mod verify;

pub(crate) use self::login::offer_connection;
use maia_api::agent::{Skill, SkillText};
use maia_api::node::{Version, Versioned};
use maia_api::{Caller, CommandId, Operation, Request};
use serde_json::json;

use crate::arguments::{Changing, Command, FIRST_STEPS};
use crate::node::Client;
use crate::print::Printer;
use crate::{Result, describe};

#[derive(Clone, Copy)]
pub(crate) struct Console {
    pub(crate) printer: Printer,
    pub(crate) may_ask: bool,
}

/// Returns the exit status.
pub(crate) fn run(command: Option<Command>, console: Console) -> Result<u8> {
    let printer = console.printer;
    match command {
        None => printer.named("help", json!({ "text": FIRST_STEPS }), || FIRST_STEPS.into()),
        Some(Command::Help { command }) => describe::help(&command, printer),
        Some(Command::Version) => {
            let version = Versioned { version: env!("CARGO_PKG_VERSION").into() };
            printer.result::<Version>(&version, |it| format!("maia {}\n", it.version))
        }
        Some(Command::Completion { shell }) => package::print_completion(shell, printer),
        Some(Command::Package { folder }) => package::lay_out(&folder, printer),
        Some(Command::Exec(launch)) => return foreground::launch(launch, console),
        Some(Command::Doctor) => return doctor::run(printer),
        Some(Command::Verify { junit, policy }) => return verify::run((*policy).into(), junit, printer),
        Some(Command::Session(command)) => return session::run(command, console),
        Some(Command::Terminal(command)) => return terminal::run(command, console),
        Some(Command::Attach(asked)) => return terminal::attach_or_follow(asked, console),
        Some(Command::Ps(listing)) => session::list(listing, console),
        Some(Command::Why { session }) => session::denials(session, console),
        Some(Command::Top) => crate::top::run(printer),
        Some(Command::Routine(command)) => routine::run(command, console),
        Some(Command::Policy(command)) => policy::run(command, console),
        Some(Command::Login(command)) => return login::run(command, console),
        Some(Command::Connection(command)) => connection::run(command, console),
        Some(Command::Mcp(asked)) => mcp::serve(asked.worker, (*asked.policy).into()),
        Some(Command::Skill) => {
            printer.result::<Skill>(&SkillText { text: mcp::SKILL.into() }, |it| it.text.clone())
        }
        Some(Command::Project(command)) => records::project(command, console),
        Some(Command::Hold(command)) => records::hold(command, console),
        Some(Command::Receipt(command)) => records::receipt(command, console),
        Some(Command::Events(command)) => follow::events(command, printer),
        Some(Command::Node(command)) => node::run(command, console),
    }
    .map(|()| 0)
}

fn call<O: Operation>(request: Request<O>) -> Result<O::Output> {
    Client::default().call(|| request.clone())
}

fn change_request<O: Operation>(input: O, caller: Option<Caller>, changing: Changing) -> Request<O> {
    Request {
        command_id: Some(changing.command_id.unwrap_or_else(CommandId::random)),
        ..Request::new(input, caller)
    }
}

impl Console {
    fn read<O: Operation>(
        self,
        input: O,
        caller: Option<Caller>,
        view: impl FnOnce(&O::Output) -> String,
    ) -> Result<()> {
        self.printer.result::<O>(&call(Request::new(input, caller))?, view)
    }

    fn change<O: Operation>(
        self,
        input: O,
        caller: Option<Caller>,
        changing: Changing,
        view: impl FnOnce(&O::Output) -> String,
    ) -> Result<()> {
        self.printer.result::<O>(&call(change_request(input, caller, changing))?, view)
    }
}
