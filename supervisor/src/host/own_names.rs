//! The files by which a Session looks up names. It knows its own, and asks its keeper for every other.

use std::path::Path;

use maia_plan::network::{LOOPBACKS, hosts_entries};
use maia_policy_compiler::Facts;

use super::disk::read_regular;

const HOSTS: &str = "/etc/hosts";
/// A block list can make the file huge. The host's own names come first.
const HOSTS_BYTES: usize = 8 << 10;
/// The keeper answers when the host's own resolver has.
const RESOLVER_SETTINGS: &str = "nameserver 127.0.0.1\noptions timeout:15 attempts:2\n";

pub(crate) fn add(facts: &mut Facts) {
    let text = read_regular(Path::new(HOSTS), HOSTS_BYTES).unwrap_or_default();
    let (text, system) = (String::from_utf8_lossy(&text), rustix::system::uname());
    let host_name = system.nodename().to_string_lossy();
    let is_own = |name: &&str| {
        let first = name.split('.').next().unwrap_or_default();
        name.eq_ignore_ascii_case(&host_name)
            || ["localhost", "ip6-localhost", &host_name].iter().any(|it| it.eq_ignore_ascii_case(first))
    };
    let mut hosts = String::new();
    for (address, mut names) in hosts_entries(&text) {
        // Programs bind and dial the host's name to reach themselves.
        let address = if address.is_loopback() { address } else { LOOPBACKS[usize::from(address.is_ipv6())] };
        names.retain(is_own);
        hosts.extend((!names.is_empty()).then(|| format!("{address} {}\n", names.join(" "))));
        facts.own_names.extend(names.iter().map(|name| name.to_ascii_lowercase()));
    }
    if !facts.own_names.contains(&host_name.to_ascii_lowercase()) {
        hosts += &format!("{} {host_name}\n", LOOPBACKS[0]);
        facts.own_names.push(host_name.to_ascii_lowercase());
    }
    // The domain in the host's name would otherwise be searched, and each name be refused under two spellings.
    let resolver = RESOLVER_SETTINGS.to_owned() + if host_name.contains('.') { "search .\n" } else { "" };
    facts.stand_ins.extend([(HOSTS.into(), hosts.into()), ("/etc/resolv.conf".into(), resolver.into())]);
}
