//! One caller's connection: who it is, and its requests, one after another.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use maia_api::{Actor, Code, Error, Method, PROTOCOL_VERSION, Reply, Request, SessionId};
use maia_channel::{Channel, JsonLines};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Result;
use crate::delegation::{Principal, enter_as};
use crate::dispatch::{Answer, dispatch};
use crate::link::Link;
use crate::service::{Call, Service};

pub(crate) type Connection = Link<Reply<Box<RawValue>>, Box<RawValue>, JsonLines>;

/// For the rest of a request that has begun.
const PATIENCE: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(1);

pub(crate) async fn serve(service: &'static Service, stream: UnixStream) -> io::Result<()> {
    let peer = maia_channel::peer(&stream)?;
    if peer.uid != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    converse(service, Channel::new(stream), Peer::Owner(peer.pid)).await
}

#[derive(Clone, Copy)]
pub(crate) enum Peer {
    /// With the process, if the Node can see it.
    Owner(Option<i32>),
    Session(SessionId),
}

pub(crate) async fn converse(
    service: &'static Service,
    channel: Channel<Reply<Box<RawValue>>, Box<RawValue>, JsonLines>,
    peer: Peer,
) -> io::Result<()> {
    let (most_bytes, connection) = (channel.most_bytes, Link::new(channel));
    loop {
        let answer = match connection.receive_within(Some(PATIENCE)).await {
            Ok(Some(line)) => answer(service, &connection, peer, &line).await,
            Ok(None) => return Ok(()),
            // The line has been taken, and the next can still be read.
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(malformed(error)),
            Err(error) => {
                connection.send(&Reply(Err(unfinished(&error, most_bytes))), &[]).await?;
                return tokio::time::timeout(LINGER, connection.linger()).await?;
            }
        };
        connection.channel.borrow_mut().take_descriptors();
        match answer {
            Ok(Answer::Result(result)) => connection.send(&Reply(Ok(result)), &[]).await?,
            Ok(Answer::HandedOver) => return Ok(()),
            Ok(Answer::Last(result)) => {
                let _ = connection.channel.borrow().try_send(&Reply(Ok(result)), &[]);
                service.live.stopped.notify_one();
                return Ok(());
            }
            Err(error) => connection.send(&Reply(Err(error)), &[]).await?,
        }
        // A caller whose next request is always there already must not keep the others waiting.
        tokio::task::yield_now().await;
    }
}

async fn answer(
    service: &'static Service,
    connection: &Connection,
    peer: Peer,
    line: &RawValue,
) -> Result<Answer> {
    let (method, mut request) = read(line.get())?;
    let (principal, caller, pid, agent) = match (peer, request.coordinator.take()) {
        (Peer::Owner(pid), None) => (Principal::Operator, request.caller.take(), pid, None),
        (Peer::Owner(pid), Some(flags)) => {
            (Principal::Coordinator(flags), request.caller.take(), pid, Some("mcp".into()))
        }
        (Peer::Session(id), _) => {
            let (principal, caller) = enter_as(service, id)?;
            (principal, Some(caller), None, Some(id.to_string()))
        }
    };
    let actor = &Actor {
        uid: rustix::process::geteuid().as_raw(),
        pid,
        user: service.node.owner_name.clone(),
        agent,
    };
    dispatch(Call { service, connection: Some(connection), method, actor, principal, caller }, request).await
}

fn read(line: &str) -> Result<(Method, Request<&RawValue>)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let request = serde_json::from_str::<Request<&RawValue>>(line);
    let method = request.as_ref().ok().and_then(|request| Method::named(&request.method));
    let version = match &request {
        Ok(request) => request.version,
        Err(_) => serde_json::from_str(line).map_or(PROTOCOL_VERSION, |Versioned { version }| version),
    };
    if version != PROTOCOL_VERSION && !method.is_some_and(Method::suits_every_version) {
        let message =
            format!("the running Node speaks protocol {PROTOCOL_VERSION}, and the caller {version}");
        return Err(Error::new(
            Code::IncompatibleVersion,
            message,
            "run `maia node restart`; Sessions keep running",
        ));
    }
    let request = request.map_err(malformed)?;
    Ok((method.ok_or_else(|| unknown_method(&request.method))?, request))
}

pub(crate) fn unknown_method(name: &str) -> Error {
    let message = format!("the Node has no method {:?}", &name[..name.floor_char_boundary(100)]);
    Error::new(
        Code::UnknownMethod,
        message,
        "`maia help --json` lists them; after an upgrade, run `maia node restart`",
    )
}

pub(crate) fn malformed(error: impl ToString) -> Error {
    let error = error.to_string();
    let message = format!("the request is malformed: {}", &error[..error.floor_char_boundary(1000)]);
    Error::invalid(message, "send one request as a line of JSON; `--schema` gives each method's input")
}

fn unfinished(error: &io::Error, most_bytes: usize) -> Error {
    match error.kind() {
        ErrorKind::FileTooLarge => {
            let message =
                format!("the request is larger than {} MiB, or has too many descriptors", most_bytes >> 20);
            Error::new(Code::RequestTooLarge, message, "send less")
        }
        _ => Error::invalid(
            format!("only part of a request arrived: {error}"),
            "end each request with a newline",
        ),
    }
}
