//! The command line: parse, call, print.

mod arguments;
mod commands;
mod doctor;
mod exec;
mod node;
mod print;

use std::process::ExitCode;

use maia_api::Code;

use crate::arguments::{Arguments, Command};
use crate::print::Printer;

fn main() -> ExitCode {
    let arguments = match Arguments::read() {
        Ok(arguments) => arguments,
        Err(error) => return arguments::refuse(&error).into(),
    };
    let printer = Printer::new(arguments.json);
    let is_launch = matches!(arguments.command, Some(Command::Exec(_)));
    let status = commands::run(arguments.command, printer).unwrap_or_else(|mut error| {
        if error.code == Code::HostUserNamespacesRestricted && std::env::var_os("MAIA_SESSION").is_some() {
            error.next_step =
                "this is inside a Session, which cannot launch another: run the command as it is".into();
        }
        printer.error(&error);
        if is_launch { print::status::of_launch(error.code) } else { print::status::of(error.code) }
    });
    status.into()
}
