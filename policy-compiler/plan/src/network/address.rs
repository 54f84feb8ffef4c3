//! Tells the addresses that anyone on the internet could reach from those that only this host can.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

/// Within a sandbox, each allowed name has one of these. They are set aside for benchmarks (RFC 2544).
pub const STAND_INS: Ipv4Net = v4([198, 18, 0, 0], 15);
/// A sandbox's own, beside its loopback's. Without them, resolvers take the family for absent.
pub const OWN_V4: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const OWN_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressKind {
    Public,
    Loopback,
    Private,
    LinkLocal,
    /// One of the host's interfaces has it.
    HostsOwn,
    /// Set aside for something other than a server on the internet.
    Reserved,
}

const fn v4([a, b, c, d]: [u8; 4], length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), length)
}

const fn v6([a, b]: [u16; 2], length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), length)
}

const SPECIAL_V4: &[(Ipv4Net, AddressKind)] = &[
    // Linux takes 0.0.0.0 for the loopback.
    (v4([0, 0, 0, 0], 8), AddressKind::Loopback),
    (v4([127, 0, 0, 0], 8), AddressKind::Loopback),
    (v4([10, 0, 0, 0], 8), AddressKind::Private),
    (v4([100, 64, 0, 0], 10), AddressKind::Private),
    (v4([172, 16, 0, 0], 12), AddressKind::Private),
    (v4([192, 168, 0, 0], 16), AddressKind::Private),
    // Azure serves each machine's settings here, though the address is a public one.
    (v4([168, 63, 129, 16], 32), AddressKind::Private),
    (v4([169, 254, 0, 0], 16), AddressKind::LinkLocal),
    (v4([192, 0, 0, 0], 24), AddressKind::Reserved),
    (v4([192, 0, 2, 0], 24), AddressKind::Reserved),
    (v4([192, 88, 99, 0], 24), AddressKind::Reserved),
    (STAND_INS, AddressKind::Reserved),
    (v4([198, 51, 100, 0], 24), AddressKind::Reserved),
    (v4([203, 0, 113, 0], 24), AddressKind::Reserved),
    (v4([224, 0, 0, 0], 3), AddressKind::Reserved),
];

/// The first that matches counts, and what none matches is reserved.
const KINDS_V6: &[(Ipv6Net, AddressKind)] = &[
    (v6([0, 0], 127), AddressKind::Loopback),
    (v6([0xfc00, 0], 7), AddressKind::Private),
    (v6([0xfec0, 0], 10), AddressKind::Private),
    (v6([0xfe80, 0], 10), AddressKind::LinkLocal),
    // Teredo is among these, and 6to4 is the next: both tunnel to any IPv4 address.
    (v6([0x2001, 0], 23), AddressKind::Reserved),
    (v6([0x2002, 0], 16), AddressKind::Reserved),
    (v6([0x2001, 0xdb8], 32), AddressKind::Reserved),
    (v6([0x3fff, 0], 20), AddressKind::Reserved),
    (v6([0x2000, 0], 3), AddressKind::Public),
];

/// A gateway translates these to the IPv4 address in their last 32 bits.
const NAT64: Ipv6Net = v6([0x64, 0xff9b], 96);

/// `own` are the addresses of the host's interfaces.
pub fn classify(address: IpAddr, own: &[IpAddr]) -> AddressKind {
    let address = address.to_canonical();
    let kind = match address {
        IpAddr::V4(it) => {
            SPECIAL_V4.iter().find(|(net, _)| net.contains(&it)).map_or(AddressKind::Public, |it| it.1)
        }
        IpAddr::V6(it) if NAT64.contains(&it) => {
            classify(Ipv4Addr::from_bits(it.to_bits() as u32).into(), own)
        }
        IpAddr::V6(it) => {
            KINDS_V6.iter().find(|(net, _)| net.contains(&it)).map_or(AddressKind::Reserved, |it| it.1)
        }
    };
    if kind == AddressKind::Public && own.contains(&address) { AddressKind::HostsOwn } else { kind }
}

impl fmt::Display for AddressKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Public => "a public address",
            Self::Loopback => "a loopback address",
            Self::Private => "a private address",
            Self::LinkLocal => "a link-local address",
            Self::HostsOwn => "this host's own address",
            Self::Reserved => "a reserved address",
        })
    }
}

/// The lines of a hosts file: each address, with its names.
pub fn hosts_entries(text: &str) -> impl Iterator<Item = (IpAddr, Vec<&str>)> {
    text.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        Some((words.next()?.parse().ok()?, words.collect()))
    })
}

#[cfg(test)]
mod tests {
    use super::AddressKind::*;
    use super::classify;

    #[test]
    fn each_spelling_of_an_address_has_its_kind() {
        let own = ["11.1.1.1", "2a00::1"].map(|it| it.parse().unwrap());
        let cases = [
            (
                Loopback,
                "127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 ::1 :: ::ffff:127.0.0.1 ::ffff:0:0 64:ff9b::7f00:1",
            ),
            (
                Private,
                "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 100.100.100.200 168.63.129.16",
            ),
            (Private, "fc00::1 fd00:ec2::254 fec0::1 ::ffff:10.0.0.1 64:ff9b::192.168.0.1"),
            (LinkLocal, "169.254.169.254 ::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe fe80::1 febf::1"),
            (HostsOwn, "11.1.1.1 ::ffff:11.1.1.1 64:ff9b::11.1.1.1 2a00::1"),
            (
                Reserved,
                "224.0.0.1 240.0.0.1 255.255.255.255 198.18.0.2 198.19.255.255 192.0.0.192 203.0.113.1",
            ),
            (
                Reserved,
                "ff02::1 ::127.0.0.1 ::ffff:0:127.0.0.1 2002:7f00:1:: 2001::1 2001:db8::1 64:ff9b:1::a00:1",
            ),
            (Public, "11.1.1.2 172.15.255.255 172.32.0.0 100.63.0.1 100.128.0.0 198.20.0.0 223.255.255.255"),
            (Public, "2a00::2 2001:200::1 ::ffff:11.1.1.2 64:ff9b::11.1.1.2"),
        ];
        for (kind, addresses) in cases {
            for address in addresses.split(' ') {
                assert_eq!(classify(address.parse().unwrap(), &own), kind, "{address}");
            }
        }
    }
}
