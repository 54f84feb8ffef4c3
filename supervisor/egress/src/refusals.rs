//! Each way of being refused, in words, with the flag that would allow it.

use std::net::IpAddr;

use maia_api::denial::{Cause, Refusal};
use maia_api::network::Allowance;
use maia_plan::network::{AddressKind, Host, Rule, classify};
use maia_policy_compiler::spell_flag;

use crate::gate::Gate;

fn refusal(cause: Cause, target: String, rule: String, net: Option<Rule>) -> Refusal {
    // It is printed for a person to paste, so it must be one that can be given.
    let net = net.filter(|net| net.to_string().parse::<Rule>().is_ok());
    Refusal { cause, target, rule, flag: net.as_ref().map(|net| spell_flag("net", &net.to_string())), net }
}

/// With no port, it is the lookup that was refused.
fn target(host: &Host, port: Option<u16>) -> String {
    port.map_or(host.to_string(), |port| format!("{host}:{port}"))
}

pub(crate) fn no_rule(gate: &Gate, host: &Host, port: Option<u16>) -> Refusal {
    let target = target(host, port);
    let other_port = gate.decide(host, None);
    let rule = match &other_port {
        Some(it) => format!("{} ({}) does not allow this port", it.rule, it.origin),
        None => "no rule allows this host".into(),
    };
    let pin = match host {
        Host::Address(address) if classify(*address, &[]) != AddressKind::Public => Some(*address),
        _ => other_port.and_then(|it| it.rule.pin),
    };
    refusal(Cause::NoRule, target, rule, Some(Rule::allowing(host, port, pin)))
}

pub(crate) fn no_name(asked: &str) -> Refusal {
    refusal(
        Cause::BadInput,
        asked.escape_debug().take(100).collect(),
        "this is not a host's name".into(),
        None,
    )
}

pub(crate) fn address(
    host: &Host,
    port: Option<u16>,
    by: &Allowance,
    address: IpAddr,
    kind: AddressKind,
) -> Refusal {
    let target = target(host, port);
    let rule = format!("{address} is {kind}, and {} ({}) does not pin it", by.rule, by.origin);
    refusal(Cause::Address, target, rule, Some(Rule::allowing(host, port.or(by.rule.port), Some(address))))
}

/// `named` is `None` if it is no host at all.
pub(crate) fn other_server(host: &Host, port: u16, by: &Allowance, named: Option<&Host>) -> Refusal {
    let spelled = named.map_or("something that is no host".into(), Host::to_string);
    let rule = format!("the client asked it for {spelled}, which {} ({}) does not cover", by.rule, by.origin);
    // A name stands for one server, so only an address can be given another.
    let (rule, net) = match (host, by.rule.pin) {
        (Host::Address(address), None) => {
            (rule, named.map(|named| Rule::allowing(named, Some(port), Some(*address))))
        }
        _ => (rule + "; have it dial that name", None),
    };
    refusal(Cause::OtherServer, format!("{host}:{port}"), rule, net)
}

pub(crate) fn host_port(port: u16) -> Refusal {
    let rule = "its loopback is its own, and it is on the host's that something listens".into();
    let flag = Some(spell_flag("host-port", &port.to_string()));
    Refusal { flag, ..refusal(Cause::HostPort, format!("localhost:{port}"), rule, None) }
}

pub(crate) fn port_in_use(host: Option<&Host>, port: u16) -> Refusal {
    let rule =
        "this port is kept for a server of the Session's: it is published, or in use on every address".into();
    refusal(Cause::PortInUse, format!("{}:{port}", host.map_or("*".into(), Host::to_string)), rule, None)
}

pub(crate) fn without_remedy(cause: Cause, target: impl ToString, rule: impl ToString) -> Refusal {
    refusal(cause, target.to_string(), rule.to_string(), None)
}
