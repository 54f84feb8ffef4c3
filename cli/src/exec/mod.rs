//! `maia exec`: stands in for the command, towards the caller's pipes, files, terminal and signals.
//!
//! The Session never gets a descriptor of the caller's, so all that passes is relayed here.

mod attend;
mod input;
mod output;
mod signals;
mod streams;
mod terminal;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::AsFd;

use maia_api::denial::Denied;
use maia_api::exec::{End, Enter, Event, Exec, Input, Output};
use maia_api::{Error, Operation, Request};
use maia_plan::Bytes;
use maia_plan::watched::Miss;
use maia_policy_compiler::Flags;
use nix::sys::signal::Signal;

pub(crate) use self::output::write_all;
use self::signals::{Reach, Signals};
use self::streams::Streams;
use crate::node::{self, Connection};
use crate::print::status;

/// What the keeper says of a command as it ends.
#[derive(Default)]
pub(crate) struct Aftermath {
    pub(crate) denied: Option<Denied>,
    pub(crate) missed: Vec<Miss>,
    pub(crate) is_cut_short: bool,
    pub(crate) review: Option<maia_api::SessionId>,
    interrupt: Option<(Signals, Reach)>,
}

impl Aftermath {
    /// If the command died of Ctrl-C, so does this process. It comes last, after all that there is to say.
    pub(crate) fn pass_on_interrupt(self) {
        self.interrupt.into_iter().for_each(|(signals, reach)| signals.suffer(Signal::SIGINT, reach));
    }
}

/// Returns the exit status.
pub(crate) fn launch(
    policy: Flags,
    explain: bool,
    labels: BTreeMap<String, String>,
    command: &[OsString],
    aftermath: &mut Aftermath,
) -> Result<u8, Error> {
    run(command, aftermath, |arguments, streams| Exec { arguments, policy, explain, labels, streams })
}

/// In a running Session. Returns the exit status.
pub(crate) fn enter(session: String, command: &[OsString], aftermath: &mut Aftermath) -> Result<u8, Error> {
    run(command, aftermath, |arguments, streams| Enter { session, arguments, streams })
}

fn run<O: Operation>(
    command: &[OsString],
    aftermath: &mut Aftermath,
    input: impl FnOnce(Vec<Bytes>, maia_api::exec::Streams) -> O,
) -> Result<u8, Error> {
    let connection = Connection::open()?;
    let (streams, passed) =
        Streams::survey().map_err(Error::during("prepare the command's input and output"))?;
    let kinds = maia_api::exec::Streams { input: streams.input_kind, outputs: streams.output_kinds };
    let request =
        Request::new(input(command.iter().map(Bytes::from).collect(), kinds), Some(node::caller()?));
    let signals = Signals::catch().map_err(Error::during("catch signals"))?;
    connection.send(&request, &Vec::from_iter(passed.iter().map(AsFd::as_fd)))?;
    drop(passed);
    let mut channel = connection.0.into_stage();
    let rights = attend::wait_for_start(&mut channel, &signals)?;
    status::of_end(attend::attend(channel, streams, signals, rights, aftermath)?)
}

/// With no input and no output.
pub(crate) fn run_silently(
    mut connection: Connection,
    policy: Flags,
    command: [&str; 3],
) -> Result<End, Error> {
    let streams = maia_api::exec::Streams { input: Input::Null, outputs: [Output::Null; 2] };
    let exec = Exec {
        arguments: command.map(Bytes::from).into(),
        policy,
        explain: false,
        labels: BTreeMap::new(),
        streams,
    };
    connection.send(&Request::new(exec, Some(node::caller()?)), &[])?;
    loop {
        let (event, same) = connection.receive()?;
        if let Event::Ended(end) = event? {
            return Ok(end);
        }
        connection = same;
    }
}
