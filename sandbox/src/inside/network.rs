//! The sandbox's own network: a loopback on which every address is local, and the sockets that watch it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use maia_channel::{Channel, Ready};
use maia_plan::network::{OWN_V4, OWN_V6};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, ipproto};

use crate::Handle;
use crate::process::check;
use crate::removal::Layer;
use crate::sockets::{Family, UNPACED, listen_inside, unless_without_ipv6};

/// In every network namespace.
const LOOPBACK_INDEX: u32 = 1;
const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();

pub(super) fn bring_up() -> io::Result<Vec<(Handle, OwnedFd)>> {
    if Layer::Net.is_removed() {
        return Ok(Vec::new());
    }
    let resolver = Family::V4.open(SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, of which it uses the name and the flags that are set here.
    check(unsafe { libc::ioctl(resolver.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) })?;
    // No one else's service can be on these ports.
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    let _ = std::fs::write("/proc/sys/net/ipv4/tcp_congestion_control", UNPACED);
    // On every address, because the mount over /etc/resolv.conf is lost when the host replaces that file.
    nix::sys::socket::setsockopt(&resolver, nix::sys::socket::sockopt::Ipv4PacketInfo, &true)?;
    rustix::net::bind(&resolver, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, 53)))?;

    let routes = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    let mut handles = vec![(Handle::Resolver, resolver)];
    for (family, own) in [(Family::V4, OWN_V4.into()), (Family::V6, OWN_V6.into())] {
        let sniffer =
            make_all_local(&routes, own).and_then(|()| family.open(SocketType::RAW, Some(ipproto::TCP)));
        handles.extend(unless_without_ipv6(family, sniffer)?.map(|it| (Handle::Sniffer(family), it)));
    }
    Ok(handles)
}

/// With no route a connection would fail before any packet was sent, and no one could tell that it was tried.
fn make_all_local(routes: &OwnedFd, own: IpAddr) -> io::Result<()> {
    let (family, own) = match own {
        IpAddr::V4(own) => (libc::AF_INET as u8, own.octets().to_vec()),
        IpAddr::V6(own) => (libc::AF_INET6 as u8, own.octets().to_vec()),
    };
    let device = LOOPBACK_INDEX.to_ne_bytes();
    // An `ifaddrmsg`, then an `rtmsg`.
    let address = [[family, own.len() as u8 * 8, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE], device];
    add(routes, libc::RTM_NEWADDR, address.as_flattened(), &[(libc::IFA_LOCAL, &own)])?;
    let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let route = [[family, 0, 0, 0], kind, [0; 4]];
    add(
        routes,
        libc::RTM_NEWROUTE,
        route.as_flattened(),
        &[(libc::RTA_OIF, &device), (libc::RTA_PREFSRC, &own)],
    )
}

/// Each part's length must be a multiple of four.
fn add(routes: &OwnedFd, kind: u16, body: &[u8], attributes: &[(u16, &[u8])]) -> io::Result<()> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_CREATE | libc::NLM_F_ACK) as u16;
    let mut message = [&[0; 4], &kind.to_ne_bytes()[..], &flags.to_ne_bytes(), &[0; 8], body].concat();
    for (name, value) in attributes {
        message.extend([&(4 + value.len() as u16).to_ne_bytes()[..], &name.to_ne_bytes(), value].concat());
    }
    let length = (message.len() as u32).to_ne_bytes();
    message[..4].copy_from_slice(&length);
    rustix::net::send(routes, &message, SendFlags::empty())?;
    let mut answer = [0; HEADER_BYTES + 4];
    rustix::net::recv(routes, &mut answer, RecvFlags::empty())?;
    match i32::from_ne_bytes(*answer.last_chunk().expect("it is that long")) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}

pub(super) fn listen_on(addresses: &[SocketAddr]) -> io::Result<Vec<(Handle, OwnedFd)>> {
    let listen = |&address: &SocketAddr| {
        let listener = Family::of(address).stream().and_then(|socket| listen_inside(socket, address));
        unless_without_ipv6(Family::of(address), listener.map(|it| (Handle::Listener(address), it)))
            .transpose()
    };
    addresses.iter().filter_map(listen).collect()
}

/// Init's end of a [`PorterChannel`](crate::sockets::PorterChannel).
pub(crate) type Porter = Channel<Result<(), i32>, Family>;

/// Whether the other end is still there.
pub(super) fn serve(porter: &mut Porter) -> bool {
    loop {
        let sent = match porter.receive_ready() {
            Ok(Ready::Message(family)) => match family.stream() {
                Ok(socket) => porter.send(&Ok(()), &[socket.as_fd()]),
                Err(error) => porter.send(&Err(error.raw_os_error().unwrap_or(libc::EIO)), &[]),
            },
            Ok(Ready::Nothing) => return true,
            Ok(Ready::Closed) | Err(_) => return false,
        };
        if sent.is_err() {
            return false;
        }
    }
}
