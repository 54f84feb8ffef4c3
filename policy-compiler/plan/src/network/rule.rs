//! A rule that allows connections, and which of several decides.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// What a rule with no port allows.
pub const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Host {
    /// In lower case, with no last dot. No resolver takes it for an address.
    Name(String),
    Address(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hosts {
    Any,
    /// Its subdomains, and not itself.
    Beneath(String),
    One(Host),
}

/// `HOST[:PORT][=ADDRESS]`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Rule {
    pub hosts: Hosts,
    pub port: Option<u16>,
    /// Dialled in place of a lookup, whatever its kind.
    pub pin: Option<IpAddr>,
}

impl Hosts {
    pub fn include(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (Self::One(own), _) => own == host,
            (Self::Beneath(domain), Host::Name(name)) => is_beneath(name, domain),
            (Self::Beneath(_), Host::Address(_)) => false,
        }
    }

    pub fn cover(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::One(host)) => self.include(host),
            (Self::Beneath(domain), Self::Beneath(inner)) => inner == domain || is_beneath(inner, domain),
            _ => *self == Self::Any,
        }
    }

    fn specificity(&self) -> usize {
        match self {
            Self::Any => 0,
            Self::Beneath(domain) => domain.len(),
            Self::One(_) => usize::MAX,
        }
    }
}

fn is_beneath(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

impl Rule {
    /// The plainest rule that allows `host` on `port`.
    pub fn allowing(host: &Host, port: Option<u16>, pin: Option<IpAddr>) -> Self {
        Self { hosts: Hosts::One(host.clone()), port: port.filter(|port| !WEB_PORTS.contains(port)), pin }
    }

    pub fn ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &WEB_PORTS }
    }

    /// Whether `rules` between them allow all that this one does.
    pub fn is_within(&self, rules: &[&Self]) -> bool {
        self.ports().iter().all(|port| {
            rules
                .iter()
                .any(|it| it.hosts.cover(&self.hosts) && it.ports().contains(port) && it.pin == self.pin)
        })
    }
}

impl AsRef<Rule> for Rule {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// The rule that allows `host` on `port`, or on any port if none is given. The most specific wins, then the last.
pub fn decide<'a, T: AsRef<Rule>>(
    rules: impl IntoIterator<Item = &'a T>,
    host: &Host,
    port: Option<u16>,
) -> Option<&'a T> {
    let allows =
        |rule: &Rule| rule.hosts.include(host) && port.is_none_or(|port| rule.ports().contains(&port));
    rules.into_iter().filter(|it| allows(it.as_ref())).max_by_key(|it| it.as_ref().hosts.specificity())
}
