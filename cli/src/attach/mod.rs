//! `maia attach`: lends this terminal to a keeper to draw on, passes on the keys, and puts the terminal back.

mod device;
mod line;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use maia_api::terminal::{Attach, Event, Role};
use maia_api::{Error, Request};
use maia_terminal::Key;
use rustix::stdio::{stdin, stdout};

pub(crate) use self::device::size_of;
use self::device::{Raw, open_device};
use self::line::{Line, Parting, catch_signals};
use crate::Result;
use crate::node::{self, Connection, whereabouts};
use crate::print::{Printer, notice, plain, status};

/// A person at a terminal.
pub(crate) struct Seat {
    key: Key,
    key_name: String,
}

impl Seat {
    pub(crate) fn take(key_name: String, printer: Printer) -> Result<Self> {
        let key: Key = key_name.parse()?;
        if key.is_ordinary() {
            return Err(Error::invalid(
                format!("other keys could pass for {key_name:?}"),
                "detach with a key such as C-] or F12",
            ));
        }
        if !(stdin().is_terminal() && stdout().is_terminal()) || printer == Printer::Json {
            let next_step = "a script can use `maia terminal read`, `wait` and `input write`";
            return Err(Error::invalid(
                "attaching needs a terminal for input and output, and no --json",
                next_step,
            ));
        }
        Ok(Self { key, key_name })
    }

    /// Returns the exit status.
    pub(crate) fn attach(self, terminal: String, role: Role) -> Result<u8> {
        let failed = || Error::during::<io::Error>("use the terminal");
        // In the background this stops the job, before anything is drawn.
        rustix::termios::tcdrain(stdin()).map_err(io::Error::from).map_err(failed())?;
        let (connection, device) = (Connection::open()?, open_device().map_err(failed())?);
        let signals = catch_signals().map_err(Error::during("catch signals"))?;
        let modes = rustix::termios::tcgetattr(stdin()).map_err(io::Error::from).map_err(failed())?;
        let input =
            Attach { terminal: terminal.clone(), role, size: size_of(stdout()), detach_key: self.key_name };
        connection.send(&Request::new(input, whereabouts()), &[device.as_fd()])?;
        let channel = match connection.receive()? {
            (Ok(Event::Attached), connection) => connection.0.into_stage(),
            (refused, _) => return refused.and(Err(node::unexpected())),
        };
        let mut raw = Raw::enter(modes).map_err(failed())?;
        let parting = Line::new(channel, signals, self.key).carry(&mut raw);
        drop(raw);
        match parting? {
            Parting::Detached => {
                let name = shlex::try_quote(&terminal).map_or(terminal.clone(), Into::into);
                notice(&plain(&format!("detached; to come back: maia attach {name}")));
                Ok(0)
            }
            Parting::Signalled(signal) => Ok(status::of_signal(signal as i32)),
            Parting::Ended(end) => status::of_end(end),
        }
    }
}
