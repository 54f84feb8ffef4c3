//! The command line: parse, call, print.

mod arguments;
mod attach;
mod commands;
mod describe;
mod exec;
mod node;
mod print;
mod top;

use std::process::ExitCode;

use maia_api::{Code, Error};

use crate::arguments::session::SessionCommand;
use crate::arguments::{Arguments, Command};
use crate::commands::Console;
use crate::print::{Printer, status};

type Result<T, E = Error> = std::result::Result<T, E>;

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if let [_, flag, rest @ ..] = &words[..]
        && flag == maia_verify::FLAG
    {
        return maia_verify::play(rest)
            .inspect_err(|error| eprintln!("{error}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if let Some(status) = describe::schema_if_asked(&words) {
        return status.into();
    }
    let Arguments { json, no_input, command, .. } = match Arguments::read(&words) {
        Ok(arguments) => arguments,
        Err(error) => return arguments::refuse(&error, &words).into(),
    };
    let console = Console { printer: Printer::new(json), may_ask: !no_input };
    if !json && !matches!(command, Some(Command::Top | Command::Mcp(_))) {
        print::progress::allow();
    }
    let is_launch = matches!(command, Some(Command::Exec(_) | Command::Session(SessionCommand::Exec { .. })));
    let ran =
        commands::run(command, console).or_else(|error| match commands::offer_connection(&error, console)? {
            true => commands::run(Arguments::read(&words).expect("it was read before").command, console),
            false => Err(error),
        });
    let status = ran.unwrap_or_else(|mut error| {
        if error.code == Code::HostUserNamespacesRestricted && std::env::var_os("MAIA_SESSION").is_some() {
            error.next_step =
                "this is inside a Session, which cannot launch another: run the command as it is".into();
        }
        console.printer.error(&error);
        if is_launch { status::of_launch(error.code) } else { status::of(error.code) }
    });
    status.into()
}
