//! Rules, hosts and ports as text.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use super::{AddressKind, Host, Hosts, Publication, Rule, STAND_INS, classify};

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;
const FORM: &str = "write HOST[:PORT][=ADDRESS], as in example.com, *.example.com or git.example.com:22";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Misspelling {
    /// The offset of the byte at fault. Only ASCII comes before it.
    pub at: usize,
    pub fault: String,
    pub suggestion: String,
}

type Result<T> = std::result::Result<T, Misspelling>;

fn misspelt<T>(at: usize, fault: impl Into<String>, suggestion: impl Into<String>) -> Result<T> {
    Err(Misspelling { at, fault: fault.into(), suggestion: suggestion.into() })
}

/// For a part that begins at `offset` in the whole.
fn shift<T>(offset: usize, part: Result<T>) -> Result<T> {
    part.map_err(|error| Misspelling { at: offset + error.at, ..error })
}

impl fmt::Display for Misspelling {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, at character {}", self.fault, self.at + 1)
    }
}

pub fn parse_port(text: &str) -> Result<u16> {
    match text.parse().ok().filter(|port| *port > 0 && !text.starts_with('+')) {
        Some(port) => Ok(port),
        None => misspelt(0, "this is not a port", "write one number from 1 to 65535"),
    }
}

fn parse_name(text: &str) -> Result<String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    if let Some((at, letter)) =
        name.char_indices().find(|(_, it)| !it.is_ascii_alphanumeric() && !"-_.".contains(*it))
    {
        let suggestion = match letter {
            '*' => "write * alone, or *. before a domain",
            '/' => "leave out the path or the prefix length: a rule is for a whole host",
            '@' => "leave out the user",
            ',' | ' ' => "give each host a rule of its own",
            _ if !letter.is_ascii() => "write the name as DNS has it, with xn--",
            _ => FORM,
        };
        return misspelt(at, format!("a host's name cannot hold {letter:?}"), suggestion);
    }
    let mut at = 0;
    for label in name.split('.') {
        if label.is_empty() {
            return misspelt(at, "a name is missing", FORM);
        } else if label.len() > LONGEST_LABEL || at + label.len() > LONGEST_NAME {
            return misspelt(at, "this is longer than DNS allows", "check the name");
        } else if at == 0 && label.starts_with('-') {
            return misspelt(at, "a host's name cannot begin with '-'", "check the name");
        }
        at += label.len() + 1;
    }
    // Resolvers take 2130706433, 0x7f.1 and 0177.0.0.1 for addresses.
    let (name, last) = (name.to_ascii_lowercase(), name.rfind('.').map_or(0, |dot| dot + 1));
    let is_number = match name[last..].strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|it| it.is_ascii_hexdigit()),
        None => name[last..].bytes().all(|it| it.is_ascii_digit()),
    };
    if is_number {
        return misspelt(
            0,
            "this is neither a name nor an address",
            "write an address as four decimal numbers",
        );
    }
    Ok(name)
}

fn parse_address(text: &str) -> Option<IpAddr> {
    let bracketed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let address = bracketed.map_or(text.parse().ok(), |it| it.parse::<Ipv6Addr>().ok().map(IpAddr::V6));
    address.map(|address| address.to_canonical())
}

impl FromStr for Host {
    type Err = Misspelling;

    fn from_str(text: &str) -> Result<Self> {
        match parse_address(text) {
            Some(address) => Ok(Self::Address(address)),
            None if text.starts_with('[') => {
                misspelt(0, "this is not an IPv6 address", "write one such as [2001:db8::1]")
            }
            None => parse_name(text).map(Self::Name),
        }
    }
}

/// `HOST[:PORT]`, with the host as `parse` reads it.
fn parse_with_port<T>(text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<(T, Option<u16>)> {
    if let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| scheme.is_ascii()) {
        let host = rest.split('/').next().and_then(|it| it.rsplit('@').next()).unwrap_or_default();
        return misspelt(scheme.len(), "this is a URL, not a host", format!("write {host}"));
    }
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, _)) if host.contains(':') && !host.starts_with('[') => misspelt(
            0,
            "this has more than one colon",
            "put an IPv6 address in brackets, as in [2001:db8::1]:22",
        ),
        Some((host, port)) => Ok((parse(host)?, Some(shift(host.len() + 1, parse_port(port))?))),
        None => Ok((parse(text)?, None)),
    }
}

/// `HOST[:PORT]`
pub fn parse_destination(text: &str) -> Result<(Host, Option<u16>)> {
    parse_with_port(text, str::parse)
}

fn parse_hosts(text: &str) -> Result<Hosts> {
    match text.strip_prefix("*.") {
        _ if text == "*" => Ok(Hosts::Any),
        Some(domain) => shift(2, parse_name(domain)).map(Hosts::Beneath),
        None => text.parse().map(Hosts::One),
    }
}

impl Rule {
    /// Takes any rule of the right form, even one that could allow nothing.
    pub fn parse_pattern(text: &str) -> Result<Self> {
        let (destination, pin) =
            text.split_once('=').map_or((text, None), |(left, right)| (left, Some(right)));
        let (hosts, port) = parse_with_port(destination, parse_hosts)?;
        let pin = match pin.map(parse_address) {
            Some(None) => {
                let suggestion = "write one with no port, as in db.example.com:5432=10.0.0.5";
                return misspelt(destination.len() + 1, "what follows = is not an address", suggestion);
            }
            pin => pin.flatten(),
        };
        Ok(Self { hosts, port, pin })
    }
}

impl FromStr for Rule {
    type Err = Misspelling;

    fn from_str(text: &str) -> Result<Self> {
        let rule = Self::parse_pattern(text)?;
        let kind = match &rule.hosts {
            Hosts::One(Host::Address(IpAddr::V4(address))) if STAND_INS.contains(address) => {
                let suggestion = format!("give it a name, as in server.internal={address}");
                return misspelt(
                    0,
                    format!("a Session uses {STAND_INS} for the names that it looks up"),
                    suggestion,
                );
            }
            Hosts::One(Host::Address(address)) => classify(*address, &[]),
            Hosts::One(Host::Name(name)) | Hosts::Beneath(name)
                if name.rsplit('.').next() == Some("localhost") =>
            {
                AddressKind::Loopback
            }
            _ => AddressKind::Public,
        };
        match (kind, &rule.hosts) {
            (AddressKind::Loopback, _) => {
                let port = rule.port.map_or("PORT".into(), |port| port.to_string());
                misspelt(
                    0,
                    "in a Session this is its own loopback",
                    format!("to reach the host's, use --host-port {port}"),
                )
            }
            (kind, Hosts::One(Host::Address(address)))
                if kind != AddressKind::Public && rule.pin.is_none() =>
            {
                misspelt(0, format!("this is {kind}"), format!("if you mean it, pin it: {rule}={address}"))
            }
            _ => Ok(rule),
        }
    }
}

impl FromStr for Publication {
    type Err = Misspelling;

    fn from_str(text: &str) -> Result<Self> {
        let (host_port, port) = text.split_once(':').unwrap_or((text, text));
        if host_port.parse::<Ipv4Addr>().is_ok() || port.contains(':') {
            let suggestion = "write [HOSTPORT:]PORT; it is always published on the host's loopback";
            return misspelt(0, "this takes no address", suggestion);
        }
        Ok(Self {
            host_port: parse_port(host_port)?,
            port: shift(text.len() - port.len(), parse_port(port))?,
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Address(IpAddr::V4(address)) => address.fmt(formatter),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.hosts {
            Hosts::Any => write!(formatter, "*"),
            Hosts::Beneath(domain) => write!(formatter, "*.{domain}"),
            Hosts::One(host) => write!(formatter, "{host}"),
        }?;
        self.port.iter().try_for_each(|port| write!(formatter, ":{port}"))?;
        self.pin.iter().try_for_each(|address| write!(formatter, "={address}"))
    }
}

impl fmt::Display for Publication {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host_port, self.port)
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl TryFrom<String> for Rule {
    type Error = Misspelling;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
