//! Takes the host's ports that a Session publishes, before it starts.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use maia_api::{Code, Error};
use maia_plan::network::{LOOPBACKS, Network};
use maia_sandbox::sockets::{Family, listen, unless_without_ipv6};

/// Each listener, with the Session's port. Both loopbacks are taken, or `localhost` could lead to another server.
pub(crate) fn take_ports(network: &Network) -> Result<Vec<(u16, OwnedFd)>, Error> {
    let mut listeners = Vec::new();
    for (publication, origin) in &network.publish {
        for address in LOOPBACKS.map(|it| SocketAddr::new(it, publication.host_port)) {
            let listener = Family::of(address).stream().and_then(|socket| listen(socket, address));
            let listener = unless_without_ipv6(Family::of(address), listener).map_err(|error| {
                let why = match error.kind() {
                    ErrorKind::AddrInUse => "is taken",
                    ErrorKind::PermissionDenied => "needs privilege",
                    _ => return Error::during(format!("listen on {address}"))(error),
                };
                let message = format!("port {} of the host's loopback {why} ({origin})", address.port());
                Error::new(
                    Code::PortTaken,
                    message,
                    format!("choose another, with --publish HOSTPORT:{}", publication.port),
                )
            })?;
            listeners.extend(listener.map(|listener| (publication.port, listener)));
        }
    }
    Ok(listeners)
}
