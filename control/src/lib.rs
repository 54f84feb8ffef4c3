//! Serves the Node's socket: checks who is calling and what they ask, and hands it to the supervisor.
#![forbid(unsafe_code)]

mod link;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::time::Duration;

use maia_api::{Code, Error, Operation, Outcome, PROTOCOL_VERSION, Reply, Request};
use maia_channel::{Channel, JsonLines, Postcard, peer_is};
use serde_json::value::RawValue;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::{Mutex, Notify};

use crate::link::Link;

/// Each operation goes with the caller's connection, then the caller's descriptors. No reply means that a
/// keeper has taken over the connection.
pub type SupervisorChannel = Channel<Operation, Option<Reply>>;

/// The operation is read once the version is known.
type Connection = Link<Reply, Request<Box<RawValue>>, JsonLines>;

/// Out of descriptors, `accept` fails at once for as long as a caller waits.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

struct Service {
    supervisor: Mutex<Link<Operation, Option<Reply>, Postcard>>,
    stopped: Notify,
}

/// Returns when the Node has been stopped, or the supervisor has gone.
pub fn serve(listener: UnixListener, supervisor: SupervisorChannel) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let hang_up = link::register(&supervisor)?;
        let supervisor = Mutex::new(Link::new(link::register(supervisor)?)?);
        let service = Rc::new(Service { supervisor, stopped: Notify::new() });
        let owner = rustix::process::geteuid();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) if peer_is(&stream, owner) => {
                        tokio::task::spawn_local(service.clone().answer(stream));
                    }
                    Ok(_) => {}
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
                },
                // A Unix socket has no priority data, so only its closing ends this wait.
                _ = hang_up.ready(Interest::PRIORITY) => return Ok(()),
                () = service.stopped.notified() => return Ok(()),
            }
        }
    })
}

impl Service {
    async fn answer(self: Rc<Self>, stream: UnixStream) -> io::Result<()> {
        let mut connection = Connection::new(stream)?;
        let operation = connection.receive().await.map_err(malformed).and_then(read_operation);
        let reply = match operation {
            Ok(operation) => self.ask_supervisor(&operation, &mut connection).await?,
            Err(error) => Some(Err(error)),
        };
        let Some(reply) = reply else { return Ok(()) };
        let written = connection.write(&reply).await;
        if matches!(reply, Ok(Outcome::Stopped(_))) {
            self.stopped.notify_one();
        }
        written
    }

    async fn ask_supervisor(
        &self,
        operation: &Operation,
        connection: &mut Connection,
    ) -> io::Result<Option<Reply>> {
        let mut supervisor = self.supervisor.lock().await;
        {
            // Closed before the wait: a copy of a pipe kept here would hide its end from the caller.
            let passed: Vec<OwnedFd> = connection.channel.take_descriptors();
            let descriptors: Vec<_> =
                [connection.channel.as_fd()].into_iter().chain(passed.iter().map(AsFd::as_fd)).collect();
            supervisor.channel.send(operation, &descriptors)?;
        }
        supervisor.receive().await
    }
}

fn read_operation(request: Request<Box<RawValue>>) -> Result<Operation, Error> {
    match serde_json::from_str::<Operation>(request.operation.get()) {
        Ok(operation) if operation.suits_every_version() => Ok(operation),
        read if request.version == PROTOCOL_VERSION => read.map_err(malformed),
        _ => Err(Error::new(
            Code::IncompatibleVersion,
            format!(
                "the running Node speaks protocol {PROTOCOL_VERSION}, and the caller {}",
                request.version
            ),
            "run `maia node restart`; Sessions keep running",
        )),
    }
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the request is malformed: {error}"),
        "send one request as a line of JSON",
    )
}
