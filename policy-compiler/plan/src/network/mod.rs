//! What a sandbox may reach, and how it may be reached.

mod address;
mod rule;
mod spelling;

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use address::{AddressKind, OWN_V4, OWN_V6, STAND_INS, classify, hosts_entries};
pub use rule::{Host, Hosts, Rule, WEB_PORTS, decide};
pub use spelling::{Misspelling, parse_destination, parse_port};

use crate::Origin;

pub const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const EVERY_ADDRESS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED)];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Network {
    /// Of two that are equally specific, the later decides.
    pub allow: Vec<(Rule, Origin)>,
    pub host_ports: Vec<(u16, Origin)>,
    pub publish: Vec<(Publication, Origin)>,
    /// Where Maia itself answers, in the sandbox.
    pub services: Vec<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    /// On the host's loopback.
    pub host_port: u16,
    /// On the sandbox's.
    pub port: u16,
}

/// The rules that do not change while a sandbox runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ports {
    pub host_ports: Vec<u16>,
    pub publish: Vec<Publication>,
    pub services: Vec<SocketAddr>,
}

/// An HTTP proxy that takes CONNECT.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub host: String,
    pub port: u16,
    /// The value of Proxy-Authorization.
    pub authorization: Option<String>,
}

impl Network {
    pub fn rules(&self) -> impl ExactSizeIterator<Item = &Rule> {
        self.allow.iter().map(|(rule, _)| rule)
    }

    pub fn ports(&self) -> Ports {
        Ports {
            host_ports: self.host_ports.iter().map(|(port, _)| *port).collect(),
            publish: self.publish.iter().map(|(publication, _)| *publication).collect(),
            services: self.services.clone(),
        }
    }
}

impl Ports {
    /// Where to listen in the sandbox for what can be dialled with no lookup. A name gets its listeners when it is
    /// looked up, and on its own address, so that the sandbox's servers can use the same ports on their loopback.
    pub fn standing_listeners<'a>(&self, rules: impl Iterator<Item = &'a Rule>) -> Vec<SocketAddr> {
        let mut listeners = self.services.clone();
        for rule in rules {
            for port in rule.ports() {
                let addresses = match &rule.hosts {
                    Hosts::Any if self.publish.iter().all(|it| it.port != *port) => &EVERY_ADDRESS[..],
                    Hosts::One(Host::Address(address)) => std::slice::from_ref(address),
                    _ => &[],
                };
                listeners.extend(addresses.iter().map(|address| SocketAddr::new(*address, *port)));
            }
        }
        listeners
            .extend(self.host_ports.iter().flat_map(|port| LOOPBACKS.map(|it| SocketAddr::new(it, *port))));
        listeners.sort();
        listeners.dedup();
        listeners
    }
}

/// The part of a sandbox's summary that comes after [`Plan::summary`](crate::Plan::summary).
pub fn describe_hosts(rules: impl ExactSizeIterator<Item: Display>) -> String {
    /// The last, because those were granted latest.
    const MOST: usize = 50;
    let skipped = rules.len().saturating_sub(MOST);
    let more = (skipped > 0).then(|| format!("  and {skipped} more\n"));
    let lines: String = rules.skip(skipped).map(|rule| format!("  {rule}\n")).chain(more).collect();
    match lines.is_empty() {
        true => "\nIt can connect to no host.\n".into(),
        false => {
            format!("\nIt can connect by TCP to these, on ports 80 and 443 where none is given:\n{lines}")
        }
    }
}
