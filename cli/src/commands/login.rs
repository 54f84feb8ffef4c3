//! `maia login`, and the offer to log in that a launch makes when it lacks a Connection.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read};
use std::process::Command;

use maia_api::connection::{
    LoginClaude, LoginCodex, LoginGateway, Prepared, Remove, SetGrant, SignIn, Target,
};
use maia_api::{Changed, Code, Confirmation, Error, Operation, Request};
use maia_plan::agent::Vendor;
use nix::sys::signal::{SigSet, Signal};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::{Console, call};
use crate::Result;
use crate::arguments::connection::{self, LoginCommand, Terms};
use crate::arguments::{Changing, Confirming, Consent};
use crate::node::caller;
use crate::print::{Printer, notice, views};

/// More than the Node takes, so that it refuses the whole.
const MOST_READ_BYTES: u64 = 2 << 20;
const CONTROL_C: u8 = 3;

/// Returns the exit status.
pub(super) fn run(command: LoginCommand, console: Console) -> Result<u8> {
    match command {
        LoginCommand::Gateway { name, base_url, api_key_stdin, ca_file, vendor, terms } => {
            let Terms { max_sessions, project, confirming } = terms;
            let authorities = ca_file.map(|path| {
                let read = File::open(&path).and_then(|file| io::read_to_string(file.take(MOST_READ_BYTES)));
                read.map_err(|error| {
                    Error::invalid(format!("{}: {error}", path.display()), "name a file in PEM")
                })
            });
            let (authorities, api_key) = (authorities.transpose()?, read_key(api_key_stdin, console)?);
            let input = LoginGateway { name, base_url, api_key, authorities, vendor, max_sessions, project };
            console
                .confirmed(Some(input), caller().ok(), confirming, |it| {
                    views::connection::stored(&it.result.connection)
                })
                .map(|()| 0)
        }
        LoginCommand::Claude(asked) => sign_in(asked, LoginClaude, console),
        LoginCommand::Codex(asked) => sign_in(asked, LoginCodex, console),
    }
}

fn read_key(is_on_input: bool, console: Console) -> Result<String> {
    let unreadable = |error: io::Error| {
        Error::invalid(format!("the key cannot be read: {error}"), "give it as plain text")
    };
    if !io::stdin().is_terminal() && is_on_input {
        let key = io::read_to_string(io::stdin().take(MOST_READ_BYTES)).map_err(unreadable)?;
        // For the question that follows.
        File::open("/dev/tty").iter().for_each(|terminal| _ = rustix::stdio::dup2_stdin(terminal));
        return Ok(key);
    }
    let missing = || Error::invalid("there is no key", "pipe it in, with --api-key-stdin and --yes");
    let modes = tcgetattr(io::stdin()).ok().filter(|_| console.can_ask()).ok_or_else(missing)?;
    let (mut hidden, mut key) = (modes.clone(), String::new());
    // Ctrl-C ends the line, as it must not end the program with the echo off.
    hidden.local_modes = (modes.local_modes - LocalModes::ECHO - LocalModes::ISIG) | LocalModes::ECHONL;
    hidden.special_codes[rustix::termios::SpecialCodeIndex::VEOL] = CONTROL_C;
    tcsetattr(io::stdin(), OptionalActions::Flush, &hidden).map_err(|error| unreadable(error.into()))?;
    eprint!("API key: ");
    let read = io::stdin().lock().fill_buf().map(|line| key = String::from_utf8_lossy(line).into());
    io::stdin().lock().consume(key.len());
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &modes);
    read.map_err(unreadable)?;
    if key.contains(char::from(CONTROL_C)) {
        Err(Error::new(Code::Declined, "nothing has been changed", "give a key"))
    } else {
        Ok(key)
    }
}

fn sign_in<O: Operation<Output = Changed<Prepared>>>(
    asked: connection::SignIn,
    wrap: fn(SignIn) -> O,
    console: Console,
) -> Result<u8> {
    let connection::SignIn { name, terms: Terms { max_sessions, project, confirming } } = asked;
    let input = (!confirming.consent.confirm_stdin).then(|| wrap(SignIn { name, max_sessions, project }));
    let Some(prepared) = console.confirm(input, caller().ok(), confirming)? else { return Ok(0) };
    let Prepared { connection, folder, arguments } = &prepared.result;
    let mut command = Command::new(std::env::current_exe().map_err(Error::during("find maia"))?);
    command
        .args(["exec", "--connection", &connection.name, "--"])
        .args(arguments)
        .current_dir(folder.as_path());
    if console.printer == Printer::Json {
        command.stdout(io::stderr());
    }
    let mut child = command.spawn().map_err(Error::during("run the sign-in"))?;
    // They reach the sign-in, and this program tidies up after it.
    let _ = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP]).thread_block();
    if !child.wait().map_err(Error::during("run the sign-in"))?.success() {
        // An empty one would be picked in place of one that works.
        if connection.revision == 1 {
            let input = Remove(Target { connection: connection.id.to_string(), expected_revision: Some(1) });
            let _ = call(Request { confirmation: Some(Confirmation::Yes), ..Request::new(input, None) });
        }
        let message = format!("`{}` did not succeed", arguments.join(" "));
        return Err(Error::new(
            Code::Failed,
            message,
            "try again, or use an API key with `maia login gateway`",
        ));
    }
    console.printer.result::<O>(&prepared, |it| views::connection::stored(&it.result.connection)).map(|()| 0)
}

/// Returns whether the launch that gave `error` should be tried again.
pub(crate) fn offer_connection(error: &Error, console: Console) -> Result<bool> {
    let vendor = Vendor::ALL.into_iter().find(|it| error.ids.first().is_some_and(|id| id == it.program()));
    let Some(vendor) = vendor.filter(|_| {
        error.code == Code::ConnectionRequired && console.can_ask() && console.printer == Printer::Text
    }) else {
        return Ok(false);
    };
    // A `maia exec` has blocked them, to pass them on.
    let _ = SigSet::all().thread_unblock();
    notice(&error.message);
    let consent = Consent { yes: false, dry_run: false, confirm_stdin: false };
    let confirming = Confirming { consent, changing: Changing { command_id: None } };
    let done = match error.ids.get(1).cloned() {
        Some(connection) => {
            let input = SetGrant { connection, project: None, revoke: false, expected_revision: None };
            console.confirm(Some(input), Some(caller()?), confirming).map(drop)
        }
        None => {
            notice("you can sign in now, or answer n and use an API key with `maia login gateway`");
            let asked = connection::SignIn {
                name: None,
                terms: Terms { max_sessions: None, project: Some(".".into()), confirming },
            };
            run(
                if vendor == Vendor::Claude {
                    LoginCommand::Claude(asked)
                } else {
                    LoginCommand::Codex(asked)
                },
                console,
            )
            .map(drop)
        }
    };
    done.map(|()| true).or_else(|error| if error.code == Code::Declined { Ok(false) } else { Err(error) })
}
