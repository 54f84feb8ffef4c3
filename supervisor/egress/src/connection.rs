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
use maia_plan::network::{Host, LOOPBACKS};
use maia_sandbox::sockets::{Family, UNPACED};
use rustix::net::{SocketFlags, sockopt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use crate::gate::Gate;
use crate::inspect::{Fault, Inspector};
use crate::{dial, refusals};

const MOST_CONNECTIONS: usize = 1536;
const DIAL_PATIENCE: Duration = Duration::from_secs(60);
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

/// Is reset when dropped, unless it has ended in order. So a peer never takes a cut stream for a whole one.
struct Side {
    stream: TcpStream,
    is_whole: bool,
}

impl Drop for Side {
    fn drop(&mut self) {
        if !self.is_whole {
            let _ = sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO));
        }
    }
}

impl From<TcpStream> for Side {
    fn from(stream: TcpStream) -> Self {
        Self { stream, is_whole: false }
    }
}

pub(crate) fn tune(socket: &impl AsFd, is_local: bool) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    if is_local {
        let _ = socket.set_tcp_congestion(UNPACED.as_bytes());
    }
    // The sender has grouped its bytes already.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(MOST_UNSENT_BYTES)?;
    socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEP_ALIVE))
}

fn accept(listener: impl AsFd) -> io::Result<(Side, SocketAddr)> {
    let socket = rustix::net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    let side = Side::from(TcpStream::from_std(socket.into())?);
    side.stream.local_addr().map(|dialled| (side, dialled))
}

/// The address that was dialled tells what for.
pub(crate) fn accept_inside(gate: &'static Gate, listener: impl AsFd) -> io::Result<()> {
    let (inner, dialled) = accept(listener)?;
    let port = dialled.port();
    if LOOPBACKS.contains(&dialled.ip()) && gate.ports.host_ports.contains(&port) {
        let carry = async move {
            let outer = dial::first_of(LOOPBACKS.into(), port, Family::stream).await.ok()?;
            join(gate, inner, outer.into(), None).await
        };
        gate.connections.start(gate, format_args!("localhost:{port}"), None, carry);
        return Ok(());
    }
    let Some(host) = gate.names.borrow().host_at(dialled.ip()) else { return Ok(()) };
    let Some(by) = gate.decide(&host, Some(port)) else {
        gate.refuse(refusals::no_rule(gate, &host, Some(port)));
        return Ok(());
    };
    let permit = Rc::new(Permit { host, port, by });
    let own = permit.clone();
    let carry = async move {
        let Permit { host, by, .. } = &*own;
        let dial = async {
            let route = dial::route(gate, host, Some(port), by).await.ok()?;
            dial::outside(gate, route, host, port).await.ok()
        };
        // Boxed, or each connection would keep the room for it.
        let outer = Box::pin(timeout(DIAL_PATIENCE, dial)).await.ok()??;
        join(gate, inner, outer.into(), Some(&own)).await
    };
    gate.connections.start(gate, format_args!("{}:{port}", permit.host), Some(permit.clone()), carry);
    Ok(())
}

/// `port` is the sandbox's.
pub(crate) fn accept_outside(gate: &'static Gate, listener: impl AsFd, port: u16) -> io::Result<()> {
    let (outer, dialled) = accept(listener)?;
    let carry = async move {
        let inner = dial::first_of(LOOPBACKS.into(), port, |family| gate.socket_inside(family)).await.ok()?;
        join(gate, inner.into(), outer, None).await
    };
    gate.connections.start(gate, format_args!("published port {}", dialled.port()), None, carry);
    Ok(())
}

/// Each direction ends by itself, so a side that has closed its half still gets all that it is sent.
async fn join(gate: &Gate, mut inner: Side, mut outer: Side, permit: Option<&Permit>) -> Option<()> {
    {
        let (from, to) = (&inner.stream, &outer.stream);
        let mut out = pin!(async {
            if let Some(permit) = permit {
                inspect(gate, from, to, permit).await?;
            }
            gate.conduit.carry_to_end(from, to).await
        });
        let mut back = pin!(gate.conduit.carry_to_end(to, from));
        tokio::select! {
            sent = &mut out => match sent {
                Ok(()) => tokio::select! {
                    received = back => received.ok()?,
                    () = broken(from) => return None,
                    () = gate.connections.sandbox_end(gate) => {}
                },
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return None,
                Err(_) => return timeout(LAST_WORDS, back).await.ok().and(None),
            },
            received = &mut back => match received {
                Ok(()) => out.await.ok()?,
                Err(_) => return timeout(LAST_WORDS, out).await.ok().and(None),
            },
        }
    }
    (inner.is_whole, outer.is_whole) = (true, true);
    Some(())
}

async fn broken(stream: &TcpStream) {
    let _ = stream.ready(tokio::io::Interest::ERROR).await;
}

async fn inspect(
    gate: &Gate,
    from: &TcpStream,
    to: &TcpStream,
    Permit { host, port, by }: &Permit,
) -> io::Result<()> {
    let is_allowed = |named: &Host| by.rule.hosts.include(named);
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

    /// One stays only if it would be allowed now, to the same address and with the same names.
    pub(crate) async fn close_forbidden(&self, gate: &Gate) {
        let is_forbidden = |Permit { host, port, by }: &Permit| {
            gate.decide(host, Some(*port)).is_none_or(|now| now.rule.pin != by.rule.pin)
                || !gate.rules.borrow().iter().any(|it| it.rule.hosts.cover(&by.rule.hosts))
        };
        let is_doomed = |_: &u64, open: &mut Open| open.permit.as_deref().is_some_and(is_forbidden);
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

    /// The sandbox has ended.
    pub(crate) async fn finish(&self) {
        self.sandbox_ended.notify_waiters();
        while !self.open.borrow().is_empty() {
            self.closed.notified().await;
        }
    }
}
