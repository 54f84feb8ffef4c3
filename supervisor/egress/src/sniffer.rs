//! Learns of the connections that nothing listened for, from the resets with which the kernel refuses them.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;

use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use maia_plan::network::LOOPBACKS;
use maia_sandbox::sockets::Family;
use rustix::io::Errno;
use rustix::net::RecvFlags;
use socket2::SockFilter;

use crate::gate::Gate;
use crate::refusals;

/// In a TCP header. The answer to a SYN for a closed port has these flags, and the sequence number 0.
const SEQUENCE_AT: usize = 4;
const FLAGS_AT: usize = 13;
const RESET_AND_ACKNOWLEDGE: u8 = 0x14;
const KEPT_BYTES: usize = 40;

/// Only for IPv4 does the IP header come too. A reset's has no options.
fn header_at(family: Family) -> usize {
    if family == Family::V4 { 20 } else { 0 }
}

/// Leaves out the rest of the sandbox's traffic. Doing so only once it has some keeps the cost from the launch.
pub(crate) fn narrow(socket: &impl AsFd, family: Family) -> io::Result<()> {
    let step =
        |code: u32, skip_unless: u8, value: usize| SockFilter::new(code as u16, 0, skip_unless, value as u32);
    socket2::SockRef::from(socket).attach_filter(&[
        step(BPF_LD | BPF_B | BPF_ABS, 0, header_at(family) + FLAGS_AT),
        step(BPF_JMP | BPF_JEQ | BPF_K, 3, RESET_AND_ACKNOWLEDGE.into()),
        step(BPF_LD | BPF_W | BPF_ABS, 0, header_at(family) + SEQUENCE_AT),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, 0),
        step(BPF_RET | BPF_K, 0, KEPT_BYTES),
        step(BPF_RET | BPF_K, 0, 0),
    ])
}

pub(crate) fn serve(gate: &Gate, socket: impl AsFd, family: Family) -> io::Result<()> {
    let mut bytes = [0; KEPT_BYTES];
    let (_, _, sender) = rustix::net::recvfrom(socket, &mut bytes, RecvFlags::empty())?;
    let header = &bytes[header_at(family)..];
    // What came before the filter was attached can be anything.
    let is_refusal = header[FLAGS_AT] == RESET_AND_ACKNOWLEDGE && header[SEQUENCE_AT..][..4] == [0; 4];
    let Some(Ok(sender)) = sender.filter(|_| is_refusal).map(SocketAddr::try_from) else { return Ok(()) };
    let port = u16::from_be_bytes([header[0], header[1]]);
    let host = gate.names.borrow().host_at(sender.ip());
    match host {
        Some(host) if gate.decide(&host, Some(port)).is_none() => {
            gate.refuse(refusals::no_rule(gate, &host, Some(port)))
        }
        Some(host) => gate.refuse(refusals::port_in_use(Some(&host), port)),
        None if LOOPBACKS.contains(&sender.ip())
            && is_served_on_host(gate, SocketAddr::new(sender.ip(), port)) =>
        {
            gate.refuse(refusals::host_port(port))
        }
        None => gate.count(),
    }
    Ok(())
}

/// By binding, which unlike connecting disturbs no server. It cannot tell for a port that takes privilege.
fn is_served_on_host(gate: &Gate, address: SocketAddr) -> bool {
    let bind = || {
        let socket = Family::of(address).stream().ok()?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true).ok()?;
        rustix::net::bind(socket, &address).err()
    };
    let is_own = gate.ports.publish.iter().any(|it| [it.port, it.host_port].contains(&address.port()));
    !is_own && bind() == Some(Errno::ADDRINUSE)
}
