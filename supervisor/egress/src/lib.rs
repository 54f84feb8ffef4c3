//! A sandbox's way out: answers its lookups, and carries the TCP connections that its rules allow.
//!
//! It has a thread of its own, which starts only when the sandbox first uses the network.
#![forbid(unsafe_code)]

mod connection;
mod dial;
mod dns;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gate;
mod gateway;
mod inspect;
mod names;
mod pump;
mod refusals;
mod sniffer;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc;
use std::time::Duration;

use maia_api::denial::Refusal;
use maia_api::network::Allowance;
use maia_plan::network::{Ports, Proxy};
use maia_sandbox::sockets::{Family, PorterChannel};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub use gateway::Gateway;

/// Only a host that is close to a standstill makes the thread take this long to answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// Those for the sandbox, and a few for the proxy's own name.
const MOST_THREADS: usize = names::MOST_LOOKUPS + 4;

pub struct Setup {
    pub porter: PorterChannel,
    pub rules: Vec<Allowance>,
    pub ports: Ports,
    pub proxy: Option<Proxy>,
    pub gateway: Option<Gateway>,
    pub observer: Box<dyn Observer>,
}

pub trait Observer: Send {
    fn refused(&self, refusal: Refusal);

    /// A connection to `HOST:PORT` has been made.
    fn reached(&self, target: String);

    /// The rules may have changed, and are now these.
    fn allowed(&self, rules: &[Allowance]);
}

/// What a socket is for.
#[derive(Clone, Copy)]
pub enum Role {
    Resolver,
    Sniffer(Family),
    /// In the sandbox, at this address.
    Listener(std::net::SocketAddr),
    /// On the host, for this port of the sandbox's.
    Published(u16),
}

enum Input {
    Socket(Role, OwnedFd),
    /// Each is done when its sender is dropped.
    Rules(Vec<Allowance>, mpsc::Sender<()>),
    Close(mpsc::Sender<()>),
}

pub struct Egress(State);

enum State {
    Dormant(Box<Setup>, Vec<(Role, OwnedFd)>),
    /// The second is closed when the thread has ended.
    Awake(UnboundedSender<Input>, mpsc::Receiver<()>),
    Closed,
}

impl Egress {
    pub fn new(setup: Setup) -> Self {
        Self(State::Dormant(setup.into(), Vec::new()))
    }

    /// The socket must be non-blocking.
    pub fn add(&mut self, role: Role, socket: OwnedFd) {
        match &mut self.0 {
            State::Dormant(_, sockets) => sockets.push((role, socket)),
            _ => self.send(Input::Socket(role, socket)),
        }
    }

    /// When one of these is readable, it must be woken.
    pub fn alarms(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let sockets = if let State::Dormant(_, sockets) = &self.0 { &sockets[..] } else { &[] };
        sockets.iter().map(|(_, socket)| socket.as_fd())
    }

    /// After a failure the sandbox has no way out.
    pub fn wake(&mut self) -> io::Result<()> {
        let (setup, sockets) = match std::mem::replace(&mut self.0, State::Closed) {
            State::Dormant(setup, sockets) => (setup, sockets),
            other => {
                self.0 = other;
                return Ok(());
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MOST_THREADS)
            .build()?;
        let ((sender, inputs), (running, ended)) = (unbounded_channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            tokio::task::LocalSet::new().block_on(&runtime, gate::run(*setup, inputs));
            drop(running);
        })?;
        self.0 = State::Awake(sender, ended);
        sockets.into_iter().for_each(|(role, socket)| self.add(role, socket));
        Ok(())
    }

    /// Returns once the connections that `rules` do not allow have been closed.
    pub fn set_rules(&mut self, rules: Vec<Allowance>) -> io::Result<()> {
        if !matches!(&self.0, State::Dormant(setup, _) if setup.rules == rules) {
            self.wake()?;
            self.ask(|done| Input::Rules(rules, done));
        }
        Ok(())
    }

    /// The sandbox has ended. Returns once every refusal has been told, and the published ports are free.
    pub fn close(&mut self) {
        match &mut self.0 {
            // The others are the sandbox's own, and closing them can wait.
            State::Dormant(_, sockets) => sockets.retain(|(role, _)| !matches!(role, Role::Published(_))),
            _ => self.ask(Input::Close),
        }
    }

    /// Waits up to `patience` for what the sandbox sent before it ended to be passed on, as the kernel would.
    pub fn linger(self, patience: Duration) {
        if let State::Awake(_, ended) = &self.0 {
            let _ = ended.recv_timeout(patience);
        }
    }

    fn send(&self, input: Input) {
        if let State::Awake(sender, _) = &self.0 {
            let _ = sender.send(input);
        }
    }

    fn ask(&self, input: impl FnOnce(mpsc::Sender<()>) -> Input) {
        let (sender, done) = mpsc::channel();
        self.send(input(sender));
        let _ = done.recv_timeout(PATIENCE);
    }
}
