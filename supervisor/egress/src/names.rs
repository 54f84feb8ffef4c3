//! The names that the sandbox has looked up: the address that each has inside, and those that it has outside.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use maia_plan::network::{AddressKind, Host, LOOPBACKS, OWN_V4, STAND_INS, classify, hosts_entries};
use tokio::sync::Semaphore;

pub(crate) const MOST_LOOKUPS: usize = 16;
const MOST_NAMES: usize = 1024;
/// The C library does not say how long an answer holds.
const FRESH_FOR: Duration = Duration::from_secs(30);

static THREADS: Semaphore = Semaphore::const_new(MOST_LOOKUPS);

pub(crate) type Addresses = Rc<[(IpAddr, AddressKind)]>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unresolved {
    NoSuchName,
    TryAgain,
}

/// Everyone who asks while it is under way shares one lookup.
pub(crate) struct Lookup {
    pub(crate) begun: Instant,
    answer: tokio::sync::OnceCell<Result<Addresses, Unresolved>>,
}

struct Entry {
    inside: Ipv4Addr,
    lookup: Option<Rc<Lookup>>,
    used: Instant,
}

#[derive(Default)]
pub(crate) struct Names {
    entries: HashMap<Host, Entry>,
    hosts: HashMap<IpAddr, Host>,
    given: u32,
    local: OnceCell<HashMap<String, Vec<IpAddr>>>,
    /// Of the host's interfaces, for an address that is dialled with no lookup.
    own: Option<(Instant, Rc<[IpAddr]>)>,
}

impl Names {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Ipv4Addr, &Host)> {
        self.entries.iter().map(|(host, entry)| (entry.inside, host))
    }

    /// `None` for an address that stands for no name, and is none that could be dialled outside.
    pub(crate) fn host_at(&self, address: IpAddr) -> Option<Host> {
        match address {
            IpAddr::V4(it) if STAND_INS.contains(&it) => self.hosts.get(&address).cloned(),
            _ if address == maia_plan::network::OWN_V6 || classify(address, &[]) == AddressKind::Loopback => {
                None
            }
            _ => Some(Host::Address(address)),
        }
    }

    /// The name's address inside. Also returns the one that was taken from another name to make room.
    pub(crate) fn enter(&mut self, host: &Host) -> (Ipv4Addr, Option<Ipv4Addr>) {
        if let Some(entry) = self.entries.get_mut(host) {
            entry.used = Instant::now();
            return (entry.inside, None);
        }
        let oldest =
            self.entries.values().filter(|_| self.entries.len() >= MOST_NAMES).min_by_key(|it| it.used);
        let freed = oldest.map(|entry| entry.inside);
        freed.and_then(|it| self.hosts.remove(&it.into())).and_then(|host| self.entries.remove(&host));
        // They are given in turn, so one that a client still remembers is not soon another name's.
        let inside = loop {
            self.given = (self.given + 1) % (STAND_INS.broadcast().to_bits() - OWN_V4.to_bits());
            let address = Ipv4Addr::from_bits(OWN_V4.to_bits() + self.given);
            if address != OWN_V4 && !self.hosts.contains_key(&address.into()) {
                break address;
            }
        };
        self.hosts.insert(inside.into(), host.clone());
        self.entries.insert(host.clone(), Entry { inside, lookup: None, used: Instant::now() });
        (inside, freed)
    }

    /// A failure is asked about again at once, unless the name can be done without.
    pub(crate) fn lookup(&mut self, host: &Host, is_optional: bool) -> Rc<Lookup> {
        let new = || Rc::new(Lookup { begun: Instant::now(), answer: Default::default() });
        let Some(Entry { lookup, used, .. }) = self.entries.get_mut(host) else { return new() };
        *used = Instant::now();
        lookup.take_if(|it| {
            it.answer
                .get()
                .is_some_and(|answer| (answer.is_err() && !is_optional) || it.begun.elapsed() > FRESH_FOR)
        });
        lookup.get_or_insert_with(new).clone()
    }

    pub(crate) fn classify(&mut self, address: IpAddr) -> io::Result<AddressKind> {
        let own = match self.own.take().filter(|(read, _)| read.elapsed() < Duration::from_secs(1)) {
            Some(fresh) => fresh,
            None => (Instant::now(), own_addresses()?.into()),
        };
        Ok(classify(address, &self.own.insert(own).1))
    }

    /// What the host's hosts file gives its loopback for, the sandbox gets its own for.
    pub(crate) fn local(&self, name: &str) -> Option<Vec<IpAddr>> {
        let read = || {
            let text = std::fs::read("/etc/hosts").unwrap_or_default();
            let mut local = HashMap::<_, Vec<_>>::new();
            for (address, names) in
                hosts_entries(&String::from_utf8_lossy(&text)).filter(|(it, _)| it.is_loopback())
            {
                names
                    .iter()
                    .for_each(|name| local.entry(name.to_ascii_lowercase()).or_default().push(address));
            }
            local
        };
        match name.rsplit('.').next() {
            Some("localhost") => Some(LOOPBACKS.into()),
            _ => self.local.get_or_init(read).get(name).cloned(),
        }
    }
}

impl Lookup {
    pub(crate) async fn resolve(&self, name: &str, is_optional: bool) -> Result<Addresses, Unresolved> {
        let look_up = async || {
            // No one would be waiting for an optional one by its turn, so a queue of them could grow without end.
            let thread = if is_optional { THREADS.try_acquire().ok() } else { THREADS.acquire().await.ok() };
            let (_thread, name) = (thread.ok_or(Unresolved::TryAgain)?, name.to_owned());
            let found = tokio::task::spawn_blocking(move || look_up(&name)).await;
            found.unwrap_or(Err(Unresolved::TryAgain)).map(Addresses::from)
        };
        self.answer.get_or_init(look_up).await.clone()
    }
}

/// In the C library's order of preference.
fn look_up(name: &str) -> Result<Vec<(IpAddr, AddressKind)>, Unresolved> {
    // The standard library keeps only the words of getaddrinfo's error.
    let is_absent =
        |error: &io::Error| ["not known", "No address"].iter().any(|it| error.to_string().contains(it));
    let found = (name, 0).to_socket_addrs();
    let found = found
        .map_err(|error| if is_absent(&error) { Unresolved::NoSuchName } else { Unresolved::TryAgain })?;
    let own = own_addresses().map_err(|_| Unresolved::TryAgain)?;
    Ok(found.map(|it| (it.ip().to_canonical(), classify(it.ip(), &own))).collect())
}

fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let address = |it: nix::sys::socket::SockaddrStorage| {
        it.as_sockaddr_in().map(|it| it.ip().into()).or(it.as_sockaddr_in6().map(|it| it.ip().into()))
    };
    Ok(nix::ifaddrs::getifaddrs()?.filter_map(|interface| address(interface.address?)).collect())
}
