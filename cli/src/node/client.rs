//! Calls that survive the Node's restart or crash. Every change has a command ID, so asking again is safe.

use std::io::{ErrorKind, PipeReader};
use std::os::fd::AsFd;
use std::thread::sleep;
use std::time::{Duration, Instant};

use maia_api::{Code, Error, Home, Request};
use rustix::event::PollFlags;
use serde::de::DeserializeOwned;

use super::{Connection, home_path, lost};
use crate::Result;
use crate::print::progress;

pub(crate) const ATTEMPTS: u32 = 6;
/// For a Node that was stopped on purpose to be started again, as by `node restart`.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Client {
    connection: Option<Connection>,
    is_following: bool,
    is_in_session: bool,
    /// When its other end is closed, the call is given up.
    leash: Option<PipeReader>,
}

impl Client {
    /// It ends the program when no one reads its output any more, as after `| grep -m1`.
    pub(crate) fn following() -> Self {
        Self { is_following: true, ..Self::default() }
    }

    pub(crate) fn leashed(leash: PipeReader, is_in_session: bool) -> Self {
        Self { is_in_session, leash: Some(leash), ..Self::default() }
    }

    /// `request` is made afresh for each attempt.
    pub(crate) fn call<O: serde::Serialize, T: DeserializeOwned>(
        &mut self,
        request: impl Fn() -> Request<O>,
    ) -> Result<T> {
        let mut was_sent = false;
        let mut attempt = |number| {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None if self.is_in_session => Connection::to_entrance()?,
                None if number == 0 => Connection::open()?,
                None => reopen(PAUSE * (number - 1))?,
            };
            was_sent = true;
            let request = request();
            connection.send(&request, &[])?;
            let is_closed_first = |other| {
                let wanted = [(connection.0.as_fd(), PollFlags::IN), (other, PollFlags::empty())];
                maia_channel::wait(&wanted, None).is_ok_and(|events| !events[1].is_empty())
            };
            if self.is_following && is_closed_first(rustix::stdio::stdout()) {
                std::process::exit(0);
            }
            if self.leash.as_ref().is_some_and(|leash| is_closed_first(leash.as_fd())) {
                return Err(Error::new(Code::Declined, "the call was given up", "make it again"));
            }
            let (reply, connection) =
                progress::during(&request.method.replace('.', " "), || connection.receive())?;
            self.connection = Some(connection).filter(|_| reply.is_ok());
            reply
        };
        let mut number = 0;
        let error = loop {
            match attempt(number) {
                Err(error)
                    if error.code == Code::NodeUnavailable && error.retryable && number + 1 < ATTEMPTS =>
                {
                    number += 1
                }
                Err(error) if error.code == Code::NodeUnavailable => break error,
                settled => return settled,
            }
        };
        Err(if was_sent { give_up(&request(), error) } else { error })
    }
}

/// For a request that was sent, and never answered.
pub(crate) fn give_up<O>(request: &Request<O>, error: Error) -> Error {
    let Some(id) = &request.command_id else { return Error { retryable: true, ..error } };
    let message = format!("the change may or may not have been made: {}", error.message);
    let next_step = format!("repeat the command with --command-id {id}, which never acts twice");
    Error::new(Code::OutcomeUnknown, message, next_step).about(id)
}

/// A Node that died has left its socket, and is replaced. One that was stopped is not.
fn reopen(pause: Duration) -> Result<Connection> {
    sleep(pause);
    let (socket, deadline) = (Home::new(home_path()?).run().join(Home::SOCKET), Instant::now() + PATIENCE);
    while !socket.exists() {
        if Instant::now() > deadline {
            let stopped = lost(std::io::Error::new(ErrorKind::NotFound, "it has been stopped"));
            return Err(Error { retryable: false, ..stopped });
        }
        sleep(PAUSE);
    }
    Connection::open()
}
