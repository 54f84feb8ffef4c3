//! What the thread's tasks share, and its loop. There is one thread, so between two awaits nothing else changes it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use maia_api::Time;
use maia_api::denial::Refusal;
use maia_api::network::Allowance;
use maia_plan::network::{Host, Ports, Proxy, decide};
use maia_sandbox::Pace;
use maia_sandbox::sockets::{Family, PorterChannel, listen_inside, unless_without_ipv6};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, sleep_until, timeout};

use crate::connection::{self, Connections};
use crate::names::Names;
use crate::pump::Conduit;
use crate::{Gateway, Input, Observer, Role, Setup, dns, refusals, sniffer};

/// Timers stand still while the host sleeps, and a grant's time does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// After a failure such as a lack of descriptors, which would only come again.
const RESPITE: Duration = Duration::from_millis(50);

pub(crate) struct Gate {
    pub(crate) rules: RefCell<Vec<Allowance>>,
    pub(crate) ports: Ports,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) gateway: Option<Gateway>,
    pub(crate) names: RefCell<Names>,
    pub(crate) connections: Connections,
    pub(crate) conduit: Conduit,
    pub(crate) has_ended: Cell<bool>,
    porter: RefCell<PorterChannel>,
    pub(crate) observer: Box<dyn Observer>,
    pace: RefCell<Pace>,
    /// In the sandbox.
    listeners: RefCell<HashMap<SocketAddr, Post>>,
}

/// Any non-blocking socket. Of tokio's type only the waiting is used.
pub(crate) type Watched = UdpSocket;

/// A socket, and the task that serves it.
struct Post {
    role: Role,
    socket: Rc<Watched>,
    task: JoinHandle<()>,
}

impl Post {
    /// Returns once the task has let go of the socket.
    async fn dismiss(&mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) async fn run(setup: Setup, mut inputs: UnboundedReceiver<Input>) {
    let Setup { porter, rules, ports, proxy, gateway, observer } = setup;
    let (names, connections, conduit, has_ended, pace, listeners) = Default::default();
    let (rules, porter) = (rules.into(), porter.into());
    let gate = Gate {
        rules,
        ports,
        proxy,
        gateway,
        names,
        connections,
        conduit,
        has_ended,
        porter,
        observer,
        pace,
        listeners,
    };
    let (gate, mut posts): (&Gate, Vec<Post>) = (Box::leak(gate.into()), Vec::new());
    let done = loop {
        let expiry = gate.rules.borrow().iter().filter_map(|rule| rule.expires_at).min();
        let remaining = expiry.map(|at| Duration::from_millis(at.0.saturating_sub(Time::now().0)));
        let input = match remaining {
            Some(remaining) => timeout(remaining.min(LONGEST_SLEEP), inputs.recv()).await,
            None => Ok(inputs.recv().await),
        };
        match input {
            Err(_) => gate.enforce().await,
            Ok(Some(Input::Socket(role, socket))) => posts.extend(gate.take_on(role, socket).ok().flatten()),
            Ok(Some(Input::Rules(rules, _done))) => {
                gate.rules.replace(rules);
                gate.enforce().await;
            }
            Ok(Some(Input::Close(done))) => break done,
            Ok(None) => return,
        }
    };
    gate.has_ended.set(true);
    for mut post in posts.into_iter().chain(gate.listeners.take().into_values()) {
        post.dismiss().await;
        if matches!(post.role, Role::Sniffer(_) | Role::Listener(_)) {
            while gate.serve_one(post.role, &post.socket).is_ok() {}
        }
    }
    // A connection that was only just accepted gets the chance to be refused.
    tokio::task::yield_now().await;
    drop(done);
    gate.connections.finish(&gate.conduit).await;
}

impl Gate {
    /// The rule that allows `host` on `port`, or on any port if none is given.
    pub(crate) fn decide(&self, host: &Host, port: Option<u16>) -> Option<Allowance> {
        decide(self.rules.borrow().iter().filter(|rule| rule.is_in_force()), host, port).cloned()
    }

    pub(crate) fn refuse(&self, refusal: Refusal) {
        self.count();
        self.observer.refused(refusal);
    }

    /// For work that carries nothing, so that a flood of it is slowed.
    pub(crate) fn count(&self) {
        self.pace.borrow_mut().count();
    }

    /// Brings the listeners and the connections into line with the rules.
    async fn enforce(&'static self) {
        self.rules.borrow_mut().retain(Allowance::is_in_force);
        self.observer.allowed(&self.rules.borrow());
        let mut wanted = self.ports.standing_listeners(self.rules.borrow().iter().map(|it| &it.rule));
        for (address, host) in self.names.borrow().iter() {
            wanted.extend(self.ports_of(host).into_iter().map(|port| SocketAddr::from((address, port))));
        }
        let wanted = std::collections::HashSet::<_>::from_iter(wanted);
        let unwanted: Vec<_> = self.listeners.borrow_mut().extract_if(|it, _| !wanted.contains(it)).collect();
        for (_, mut post) in unwanted {
            post.dismiss().await;
        }
        // Those for every address come first, because they make the others needless.
        let (wide, narrow): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|it| it.ip().is_unspecified());
        wide.into_iter().chain(narrow).for_each(|address| drop(self.listen(address)));
        self.connections.close_forbidden(self).await;
    }

    pub(crate) fn ports_of(&self, host: &Host) -> Vec<u16> {
        let rules = self.rules.borrow();
        let own = rules.iter().filter(|it| it.is_in_force() && it.rule.hosts.include(host));
        std::collections::BTreeSet::from_iter(own.flat_map(|it| it.rule.ports()).copied())
            .into_iter()
            .collect()
    }

    /// A new TCP socket in the sandbox. Init answers at once, so this does not yield.
    pub(crate) fn socket_inside(&self, family: Family) -> io::Result<OwnedFd> {
        let mut porter = self.porter.borrow_mut();
        porter.send(&family, &[])?;
        porter.expect()?.map_err(io::Error::from_raw_os_error)?;
        porter.take_descriptor()
    }

    /// Does nothing if connections to `address` are accepted already.
    pub(crate) fn listen(&'static self, address: SocketAddr) -> io::Result<()> {
        let everywhere = SocketAddr::from(([0; 4], address.port()));
        let is_covered = |it: &SocketAddr| self.listeners.borrow().contains_key(it);
        if is_covered(&address) || (address.is_ipv4() && is_covered(&everywhere)) {
            return Ok(());
        }
        let family = Family::of(address);
        let listener = self.socket_inside(family).and_then(|socket| listen_inside(socket, address));
        let listener = unless_without_ipv6(family, listener).inspect_err(|error| {
            if error.kind() == io::ErrorKind::AddrInUse {
                let host = self.names.borrow().host_at(address.ip());
                self.refuse(refusals::port_in_use(host.as_ref(), address.port()));
            }
        })?;
        listener.map_or(Ok(()), |socket| self.take_on(Role::Listener(address), socket).map(drop))
    }

    pub(crate) fn stop_listening(&self, address: std::net::IpAddr) {
        self.listeners.borrow_mut().retain(|it, _| it.ip() != address);
    }

    /// Returns the post, unless it is kept among the listeners.
    fn take_on(&'static self, role: Role, socket: OwnedFd) -> io::Result<Option<Post>> {
        if let Role::Sniffer(family) = role {
            sniffer::narrow(&socket, family)?;
        }
        let socket = Rc::new(Watched::from_std(socket.into())?);
        let post = Post { role, task: spawn_local(self.serve(role, socket.clone())), socket };
        let Role::Listener(address) = role else { return Ok(Some(post)) };
        self.listeners.borrow_mut().insert(address, post);
        Ok(None)
    }

    async fn serve(&'static self, role: Role, socket: Rc<Watched>) {
        loop {
            let served = socket.async_io(Interest::READABLE, || self.serve_one(role, &socket)).await;
            let rest = self.pace.borrow().rest();
            match (served, rest) {
                (Err(_), _) => sleep(RESPITE).await,
                (Ok(()), Some(until)) => sleep_until(until.into()).await,
                (Ok(()), None) => tokio::task::yield_now().await,
            }
        }
    }

    fn serve_one(&'static self, role: Role, socket: &Rc<Watched>) -> io::Result<()> {
        match role {
            Role::Resolver => dns::serve(self, socket).map(|()| self.count()),
            Role::Sniffer(family) => sniffer::serve(self, socket, family),
            Role::Listener(_) => connection::accept_inside(self, socket),
            Role::Published(port) => connection::accept_outside(self, socket, port),
        }
    }
}
