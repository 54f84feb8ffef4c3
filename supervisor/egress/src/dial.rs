//! Finds the addresses that a rule lets a host have, and connects to one of them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::Duration;

use maia_api::denial::Cause;
use maia_api::network::Allowance;
use maia_plan::agent::BaseUrl;
use maia_plan::network::{AddressKind, Host, Proxy};
use maia_sandbox::sockets::Family;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::connection::tune;
use crate::gate::Gate;
use crate::names::Unresolved;
use crate::refusals;

/// Before the next address is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(60);
const NO_ANSWER: &str = "it is allowed, but the host could not reach it either";
const MOST_ADDRESSES: usize = 8;
/// A host that has a proxy may have no resolver that answers.
const LOOKUP_BESIDE_PROXY: Duration = Duration::from_secs(2);
const LONGEST_PROXY_ANSWER: usize = 8 << 10;

pub(crate) enum Route {
    /// They have been checked, and are not looked up again.
    Direct(Vec<IpAddr>),
    Proxy(&'static Proxy),
}

pub(crate) enum Unreachable {
    /// And that has been told.
    Refused,
    Unresolved(Unresolved),
}

/// `port` is only for telling of a refusal.
pub(crate) async fn route(
    gate: &'static Gate,
    host: &Host,
    port: Option<u16>,
    by: &Allowance,
) -> Result<Route, Unreachable> {
    let found = match (by.rule.pin, host) {
        (Some(pin), _) => return Ok(Route::Direct(vec![pin])),
        (None, Host::Address(address)) => {
            let kind = gate.names.borrow_mut().classify(*address).map_err(|_| Unresolved::TryAgain);
            kind.map(|kind| [(*address, kind)].into())
        }
        (None, Host::Name(name)) => {
            let is_optional = gate.proxy.is_some();
            let (lookup, name) = (gate.names.borrow_mut().lookup(host, is_optional), name.clone());
            let left =
                LOOKUP_BESIDE_PROXY.saturating_sub(lookup.begun.elapsed()).max(Duration::from_millis(1));
            // A task of its own, so that its answer is kept even if no one is waiting by then.
            let found = tokio::task::spawn_local(async move { lookup.resolve(&name, is_optional).await });
            let found = timeout(if is_optional { left } else { Duration::MAX }, found).await;
            found.ok().and_then(Result::ok).unwrap_or(Err(Unresolved::TryAgain))
        }
    };
    let found = match (found, &gate.proxy) {
        (Err(_), Some(proxy)) if matches!(host, Host::Name(_)) => return Ok(Route::Proxy(proxy)),
        (found, _) => found.map_err(Unreachable::Unresolved)?,
    };
    let public = found.iter().filter(|(_, kind)| *kind == AddressKind::Public).map(|(address, _)| *address);
    let public: Vec<_> = public.collect();
    match (found.iter().find(|(_, kind)| *kind != AddressKind::Public), &gate.proxy) {
        // The proxy could choose any of them.
        (Some(&(address, kind)), proxy) if public.is_empty() || proxy.is_some() => {
            gate.refuse(refusals::address(host, port, by, address, kind));
            Err(Unreachable::Refused)
        }
        (_, Some(proxy)) => Ok(Route::Proxy(proxy)),
        (_, None) => Ok(Route::Direct(public)),
    }
}

/// The client has been accepted and sees only a reset, so why it failed is told.
pub(crate) async fn outside(
    gate: &'static Gate,
    host: &Host,
    port: u16,
    by: &Allowance,
) -> Option<TcpStream> {
    let in_time = |dialled: Result<_, _>| dialled.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    let (dialled, cause, lead) = match route(gate, host, Some(port), by).await {
        Err(Unreachable::Refused) => return None,
        Err(Unreachable::Unresolved(_)) => {
            (Err(io::Error::other("its name was not found")), Cause::Unreachable, NO_ANSWER)
        }
        Ok(Route::Direct(addresses)) => (
            in_time(timeout(PATIENCE, first_of(addresses, port, Family::stream)).await),
            Cause::Unreachable,
            NO_ANSWER,
        ),
        Ok(Route::Proxy(proxy)) => (
            in_time(timeout(PATIENCE, tunnel(proxy, host, port)).await),
            Cause::Proxy,
            "the Node's upstream proxy",
        ),
    };
    let tell = |error| {
        gate.refuse(refusals::without_remedy(cause, format!("{host}:{port}"), format!("{lead}: {error}")))
    };
    dialled.map_err(tell).ok()
}

/// To a server that the operator has named, whatever its kind of address.
pub(crate) async fn named(gate: &Gate, url: &BaseUrl) -> io::Result<TcpStream> {
    let dial = async {
        if let Some(proxy) = gate.proxy.as_ref().filter(|_| !url.is_loopback()) {
            return tunnel(
                proxy,
                &url.host.parse().map_or(Host::Name(url.host.clone()), Host::Address),
                url.port,
            )
            .await;
        }
        let addresses = tokio::net::lookup_host((&*url.host, url.port)).await?.map(|it| it.ip()).collect();
        first_of(addresses, url.port, Family::stream).await
    };
    timeout(PATIENCE, dial).await?
}

/// Takes the families in turn, so that one which is broken costs little.
pub(crate) async fn first_of(
    addresses: Vec<IpAddr>,
    port: u16,
    socket: impl Fn(Family) -> io::Result<OwnedFd>,
) -> io::Result<TcpStream> {
    let mut seen = [0, 0];
    let ranked = addresses.into_iter().map(|address| {
        let rank = &mut seen[usize::from(address.is_ipv4())];
        *rank += 1;
        (*rank, SocketAddr::new(address, port))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut waiting = ranked.into_iter().take(MOST_ADDRESSES).map(|(_, address)| address).peekable();
    let (mut attempts, mut failure) = (JoinSet::new(), io::ErrorKind::NotFound.into());
    loop {
        if let Some(address) = waiting.next() {
            let socket = socket(Family::of(address));
            attempts.spawn_local(async move {
                let socket =
                    socket.and_then(|socket| tune(&socket, address.ip().is_loopback()).map(|()| socket))?;
                TcpSocket::from_std_stream(socket.into()).connect(address).await
            });
        }
        let ended = match waiting.peek() {
            Some(_) => timeout(HEAD_START, attempts.join_next()).await,
            None => Ok(attempts.join_next().await),
        };
        match ended {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// It is given the name, because that is what its own rules are about.
async fn tunnel(proxy: &Proxy, host: &Host, port: u16) -> io::Result<TcpStream> {
    let addresses = tokio::net::lookup_host((&*proxy.host, proxy.port)).await?.map(|it| it.ip()).collect();
    let mut stream = first_of(addresses, proxy.port, Family::stream).await?;
    let account =
        proxy.authorization.as_ref().map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
    let request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n{account}\r\n");
    stream.write_all(request.as_bytes()).await?;
    // A byte at a time, since what follows may be the server's greeting.
    let mut answer = Vec::new();
    while !(answer.ends_with(b"\n\r\n") || answer.ends_with(b"\n\n") || answer.len() == LONGEST_PROXY_ANSWER)
    {
        answer.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match (response.parse(&answer), response.code) {
        (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(stream),
        (Ok(httparse::Status::Complete(_)), Some(code)) => {
            Err(io::Error::other(format!("it answered {code}")))
        }
        _ => Err(io::Error::other("its answer is not HTTP")),
    }
}
