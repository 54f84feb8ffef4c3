//! `maia exec`: stands in for the command, towards the caller's pipes, files, terminal and signals.
//!
//! The Session never gets a descriptor of the caller's, so all that passes is relayed here.

mod attend;
mod events;
mod inherited;
mod input;
mod output;
mod signals;
mod streams;
mod terminal;

use std::ffi::OsString;

use maia_api::{Code, Error, Exec, ExecEnd, ExecEvent, Input, Operation, Outcome, Output};
use maia_plan::Bytes;
use maia_policy_compiler::Flags;

use self::signals::Signals;
use self::streams::Streams;
use crate::node::{self, Connection};

/// Returns the exit status.
pub(crate) fn run(flags: Flags, command: Vec<OsString>) -> Result<u8, Error> {
    let connection = Connection::open()?;
    let (streams, passed) =
        Streams::survey().map_err(Error::during("prepare the command's input and output"))?;
    let exec = request(flags, command, streams.input_kind, streams.output_kinds)?;
    let signals = Signals::catch().map_err(Error::during("catch signals"))?;
    connection
        .send(Operation::Exec(exec), &passed.iter().map(std::os::fd::AsFd::as_fd).collect::<Vec<_>>())?;
    drop(passed);
    match attend::attend(connection.0.into_stage(), streams, signals)? {
        ExecEnd::Exited(status) => Ok(status),
        ExecEnd::Signalled(signal) => Ok(128 + signal as u8),
        ExecEnd::TimedOut => Err(Error::new(
            Code::TimedOut,
            "the command reached its time limit",
            "allow longer with --timeout",
        )),
    }
}

/// With no input and no output.
pub(crate) fn run_silently(
    mut connection: Connection,
    flags: Flags,
    command: [&str; 3],
) -> Result<ExecEnd, Error> {
    let exec = request(flags, command.map(OsString::from).into(), Input::Null, [Output::Null; 2])?;
    connection.send(Operation::Exec(exec), &[])?;
    loop {
        if let Outcome::Exec(ExecEvent::Ended(end)) = connection.0.expect().map_err(node::lost)?? {
            return Ok(end);
        }
    }
}

fn request(flags: Flags, command: Vec<OsString>, input: Input, outputs: [Output; 2]) -> Result<Exec, Error> {
    let arguments = command.into_iter().map(Bytes).collect();
    Ok(Exec { caller: node::caller()?, flags, arguments, inherited: inherited::read(), input, outputs })
}
