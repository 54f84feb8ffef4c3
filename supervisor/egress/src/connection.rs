//! One connection across the sandbox's boundary, from its acceptance to its end.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use maia_api::denial::Cause;
use maia_api::network::Allowance;
use maia_plan::agent::GATEWAY;
use maia_plan::network::{Host, LOOPBACKS, Rule};
use maia_sandbox::sockets::{Family, UNPACED};
use rustix::net::{SocketFlags, sockopt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use crate::gate::Gate;
use crate::inspect::{Fault, Inspector};
use crate::pump::Conduit;
use crate::{dial, refusals};

const MOST_CONNECTIONS: usize = 1536;
const STANDSTILL: Duration = Duration::from_secs(30);
/// When one side has gone, for what it said last to reach the other.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Keeps a reader that has stalled from filling the kernel's memory, which the sandbox's limit does not count here.
const MOST_UNSENT_BYTES: u32 = 256 << 10;
/// Finds a peer that has gone without a word.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// What a connection to a host was allowed by.
struct Permit {
    host: Host,
    port: u16,
    by: Allowance,
    /// The server that the client last asked for.
    named: RefCell<Option<Host>>,
}

impl Permit {
    /// It may if one rule gives both names the address that was dialled.
    fn may_name(&self, gate: &Gate, named: &Host) -> bool {
        let Self { host, port, by, .. } = self;
        let is_pinned_here =
            |rule: &Rule| by.rule.pin.is_none() && rule.pin.map(Host::Address).as_ref() == Some(host);
        let allows = |rule: &Rule| {
            rule.hosts.include(named)
                && rule.ports().contains(port)
                && ((rule.hosts.include(host) && rule.pin == by.rule.pin) || is_pinned_here(rule))
        };
        named == host || gate.rules.borrow().iter().any(|it| it.is_in_force() && allows(&it.rule))
    }

    fn still_holds(&self, gate: &Gate) -> bool {
        gate.decide(&self.host, Some(self.port)).is_some_and(|now| now.rule.pin == self.by.rule.pin)
            && self.named.borrow().iter().all(|named| self.may_name(gate, named))
    }
}

#[derive(Default)]
pub(crate) struct Connections {
    open: RefCell<HashMap<u64, Open>>,
    accepted: Cell<u64>,
    closed: Notify,
    sandbox_ended: Notify,
}

struct Open {
    permit: Option<Rc<Permit>>,
    task: JoinHandle<()>,
}

pub(crate) fn tune(socket: &impl AsFd, is_local: bool) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    if is_local {
        let _ = socket.set_tcp_congestion(UNPACED.as_bytes());
    }
    // However the keeper ends, a peer must not take a cut stream for a whole one. So closing resets, until `join` is done.
    socket.set_linger(Some(Duration::ZERO))?;
    // The sender has grouped its bytes already.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(MOST_UNSENT_BYTES)?;
    socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEP_ALIVE))
}

fn accept(listener: impl AsFd) -> io::Result<(TcpStream, SocketAddr)> {
    let socket = rustix::net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    // Not by way of the listener: a connection can be queued before this thread has started.
    tune(&socket, true)?;
    let stream = TcpStream::from_std(socket.into())?;
    stream.local_addr().map(|dialled| (stream, dialled))
}

/// The address that was dialled tells what for.
pub(crate) fn accept_inside(gate: &'static Gate, listener: impl AsFd) -> io::Result<()> {
    let (inner, dialled) = accept(listener)?;
    let port = dialled.port();
    if let Some(gateway) = gate.gateway.as_ref().filter(|_| dialled == GATEWAY) {
        let carry = async move {
            tokio::select! {
                served = Box::pin(gateway.serve(gate, inner)) => served,
                () = gate.connections.sandbox_end(gate) => None,
            }
        };
        gate.connections.start(gate, format_args!("{GATEWAY}"), None, carry);
        return Ok(());
    }
    if LOOPBACKS.contains(&dialled.ip()) && gate.ports.host_ports.contains(&port) {
        let carry = async move {
            let tell = |error| {
                let rule = format!("it leads to the host's loopback, which did not answer: {error}");
                gate.refuse(refusals::without_remedy(
                    Cause::Unreachable,
                    format_args!("localhost:{port}"),
                    rule,
                ));
            };
            let outer = dial::first_of(LOOPBACKS.into(), port, Family::stream).await.map_err(tell).ok()?;
            gate.observer.reached(format!("localhost:{port}"));
            join(gate, inner, outer, None).await;
            Some(())
        };
        gate.connections.start(gate, format_args!("localhost:{port}"), None, carry);
        return Ok(());
    }
    let Some(host) = gate.names.borrow().host_at(dialled.ip()) else { return Ok(()) };
    let Some(by) = gate.decide(&host, Some(port)) else {
        gate.refuse(refusals::no_rule(gate, &host, Some(port)));
        return Ok(());
    };
    let permit = Rc::new(Permit { host, port, by, named: None.into() });
    let own = permit.clone();
    let carry = async move {
        let Permit { host, by, .. } = &*own;
        // Boxed, or each connection would keep the room for it.
        let outer = Box::pin(dial::outside(gate, host, port, by)).await?;
        gate.observer.reached(format!("{host}:{port}"));
        join(gate, inner, outer, Some(&own)).await;
        Some(())
    };
    gate.connections.start(gate, format_args!("{}:{port}", permit.host), Some(permit.clone()), carry);
    Ok(())
}

/// `port` is the sandbox's.
pub(crate) fn accept_outside(gate: &'static Gate, listener: impl AsFd, port: u16) -> io::Result<()> {
    let (outer, dialled) = accept(listener)?;
    let carry = async move {
        let inner = dial::first_of(LOOPBACKS.into(), port, |family| gate.socket_inside(family)).await.ok()?;
        join(gate, inner, outer, None).await;
        Some(())
    };
    gate.connections.start(gate, format_args!("published port {}", dialled.port()), None, carry);
    Ok(())
}

/// Each direction ends by itself, so a side that has closed its half still gets all that it is sent.
async fn join(gate: &Gate, inner: TcpStream, outer: TcpStream, permit: Option<&Permit>) {
    let was_reset = Cell::new(false);
    let carry = async |from, to, permit: Option<&Permit>| {
        let carried = async {
            if let Some(permit) = permit {
                inspect(gate, from, to, permit).await?;
            }
            gate.conduit.carry(from, to, u64::MAX).await
        };
        match carried.await {
            // A socket reports a reset once. If the other direction has taken that, this end is no true one.
            Ok(()) if was_reset.get() => Err(io::ErrorKind::ConnectionReset.into()),
            Ok(()) => Ok(rustix::net::shutdown(to, rustix::net::Shutdown::Write)?),
            Err(error) => {
                was_reset.set(error.kind() == io::ErrorKind::ConnectionReset);
                Err(error)
            }
        }
    };
    let (mut out, mut back) = (pin!(carry(&inner, &outer, permit)), pin!(carry(&outer, &inner, None)));
    let is_refusal = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let (is_sent, is_received) = tokio::select! {
        sent = &mut out => match sent {
            Ok(()) => tokio::select! {
                received = back => (true, received.is_ok()),
                () = broken(&inner) => (true, false),
                () = gate.connections.sandbox_end(gate) => (true, false),
            },
            Err(error) if is_refusal(&error) => (false, false),
            Err(_) => (false, timeout(LAST_WORDS, back).await.is_ok_and(|it| it.is_ok())),
        },
        received = &mut back => match received {
            Ok(()) => out.await.map_or_else(|error| (false, !is_refusal(&error)), |()| (true, true)),
            Err(_) => (timeout(LAST_WORDS, out).await.is_ok_and(|it| it.is_ok()), false),
        },
    };
    // A socket that has been given all of its stream sends the rest after it is closed.
    for (socket, _) in
        [(&outer, is_sent), (&inner, is_received)].into_iter().filter(|(_, is_whole)| *is_whole)
    {
        let _ = sockopt::set_socket_linger(socket, None);
    }
}

async fn broken(stream: &TcpStream) {
    let _ = stream.ready(tokio::io::Interest::ERROR).await;
}

async fn inspect(gate: &Gate, from: &TcpStream, to: &TcpStream, permit: &Permit) -> io::Result<()> {
    let Permit { host, port, by, .. } = permit;
    let is_allowed = |named: &Host| permit.may_name(gate, permit.named.borrow_mut().insert(named.clone()));
    let refusal = match Inspector::new(&gate.conduit, from, to, &is_allowed).run().await {
        Ok(()) => return Ok(()),
        Err(Fault::Io(error)) => return Err(error),
        Err(Fault::Named(named)) => refusals::other_server(host, *port, by, named.as_ref()),
        Err(Fault::BadInput(why)) => {
            refusals::without_remedy(Cause::BadInput, format_args!("{host}:{port}"), why)
        }
    };
    gate.refuse(refusal);
    Err(io::ErrorKind::PermissionDenied.into())
}

impl Connections {
    fn start(
        &'static self,
        gate: &Gate,
        target: std::fmt::Arguments,
        permit: Option<Rc<Permit>>,
        carry: impl Future<Output = Option<()>> + 'static,
    ) {
        if self.open.borrow().len() >= MOST_CONNECTIONS {
            let rule = format!("a Session can have {MOST_CONNECTIONS} connections open");
            return gate.refuse(refusals::without_remedy(Cause::TooManyConnections, target, rule));
        }
        let number = self.accepted.replace(self.accepted.get() + 1);
        let task = spawn_local(async move {
            carry.await;
            self.open.borrow_mut().remove(&number);
            self.closed.notify_one();
        });
        self.open.borrow_mut().insert(number, Open { permit, task });
    }

    pub(crate) async fn close_forbidden(&self, gate: &Gate) {
        let is_doomed =
            |_: &u64, open: &mut Open| open.permit.as_ref().is_some_and(|it| !it.still_holds(gate));
        let doomed: Vec<_> =
            self.open.borrow_mut().extract_if(is_doomed).map(|(_, open)| open.task).collect();
        doomed.iter().for_each(JoinHandle::abort);
        for task in doomed {
            let _ = task.await;
        }
    }

    async fn sandbox_end(&self, gate: &Gate) {
        if !gate.has_ended.get() {
            self.sandbox_ended.notified().await;
        }
    }

    /// The sandbox has ended. Returns when all that it sent has gone on, or none has for a while.
    pub(crate) async fn finish(&self, conduit: &Conduit) {
        self.sandbox_ended.notify_waiters();
        while !self.open.borrow().is_empty() {
            let before = conduit.moves.get();
            if timeout(STANDSTILL, self.closed.notified()).await.is_err() && conduit.moves.get() == before {
                return;
            }
        }
    }
}
