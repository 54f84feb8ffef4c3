//! Sockets in a sandbox's network namespace, for a process outside it. A socket stays where it was made.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use maia_channel::Channel;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

/// The congestion control for a loopback, which has no congestion. BBR, a common default, paces each segment with
/// a timer. A host can forbid the change, and is then only slower.
pub const UNPACED: &str = "reno";

/// Asks init for a new TCP socket, which comes with the answer unless that is an errno.
pub type PorterChannel = Channel<Family, Result<(), i32>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(address: SocketAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub(crate) fn open(self, kind: SocketType, protocol: Option<Protocol>) -> io::Result<OwnedFd> {
        let family = if self == Self::V4 { AddressFamily::INET } else { AddressFamily::INET6 };
        Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol)?)
    }

    /// In this process's own namespace.
    pub fn stream(self) -> io::Result<OwnedFd> {
        self.open(SocketType::STREAM, None)
    }
}

/// For a listener in a sandbox. Those for one address and for every address can share a port.
pub fn listen_inside(socket: OwnedFd, address: SocketAddr) -> io::Result<OwnedFd> {
    sockopt::set_socket_reuseport(&socket, true)?;
    if address.is_ipv6() {
        // A route does not make an IPv6 address one that can be bound.
        sockopt::set_ipv6_freebind(&socket, true)?;
    }
    listen(socket, address)
}

pub fn listen(socket: OwnedFd, address: SocketAddr) -> io::Result<OwnedFd> {
    sockopt::set_socket_reuseaddr(&socket, true)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    rustix::net::bind(&socket, &address)?;
    rustix::net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket)
}

/// Takes a failure that only says that the host has no IPv6 for no failure.
pub fn unless_without_ipv6<T>(family: Family, result: io::Result<T>) -> io::Result<Option<T>> {
    let says_so = |error: &io::Error| {
        matches!(
            error.raw_os_error(),
            Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL | libc::EOPNOTSUPP | libc::EACCES)
        )
    };
    match result {
        Err(error) if family == Family::V6 && says_so(&error) => Ok(None),
        result => result.map(Some),
    }
}
