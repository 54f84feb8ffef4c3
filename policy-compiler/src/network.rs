//! Settles what the Session may reach, from all who have a say in it.

use maia_plan::Origin;
use maia_plan::network::{Host as Server, Hosts, Misspelling, Network, Publication, Rule, parse_port};

use crate::agent::AgentRules;
use crate::ceiling::Ceiling;
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::files::Asked;
use crate::flags::flag_origin;
use crate::host::{Facts, Host};
use crate::resolve::Context;

/// Each takes descriptors in the keeper.
const MOST_LISTENERS: usize = 1024;
const MOST_PUBLISHED: usize = 24;

#[derive(Clone, Copy)]
pub(crate) enum NetworkKey {
    Allow,
    HostPort,
    Publish,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NetworkRule {
    Allow(Rule),
    HostPort(u16),
    Publish(Publication),
}

pub(crate) type NetworkRules = Vec<(NetworkRule, Origin)>;

impl From<Misspelling> for Problem {
    fn from(misspelling: Misspelling) -> Self {
        Self::new(misspelling.to_string(), misspelling.suggestion)
    }
}

impl NetworkKey {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Allow => "net",
            Self::HostPort => "host-port",
            Self::Publish => "publish",
        }
    }

    pub(crate) fn parse(self, text: &str) -> Result<NetworkRule, Problem> {
        Ok(match self {
            Self::Allow => NetworkRule::Allow(text.parse()?),
            Self::HostPort => NetworkRule::HostPort(parse_port(text)?),
            Self::Publish => NetworkRule::Publish(text.parse()?),
        })
    }
}

/// What the profile `online` adds.
pub(crate) fn everywhere() -> NetworkRule {
    NetworkRule::Allow(Rule { hosts: Hosts::Any, port: None, pin: None })
}

impl NetworkRule {
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Allow(rule) => format!("connect to {rule}"),
            Self::HostPort(port) => format!("reach port {port} of the host's loopback"),
            Self::Publish(it) => format!("listen on port {} of the host's loopback", it.host_port),
        }
    }

    fn is_within(&self, granted: &[&(Self, Origin)]) -> bool {
        let granted = granted.iter().map(|(rule, _)| rule);
        match self {
            Self::Allow(rule) => rule.is_within(&Vec::from_iter(
                granted.filter_map(|it| if let Self::Allow(it) = it { Some(it) } else { None }),
            )),
            Self::HostPort(_) => granted.into_iter().any(|it| it == self),
            Self::Publish(own) => {
                granted.into_iter().any(|it| matches!(it, Self::Publish(it) if it.host_port == own.host_port))
            }
        }
    }

    pub(crate) fn check(&self, facts: &Facts, ceiling: &Ceiling) -> Result<(), (Subject, Problem)> {
        let is_bounded = ceiling.closed.is_some() || ceiling.profile.speaks_of_network;
        match self {
            Self::Allow(Rule { hosts: Hosts::One(Server::Name(name)), .. })
                if facts.own_names.contains(name) =>
            {
                let message = format!("in a Session, {name} is its own loopback");
                Err((
                    Subject::Policy,
                    Problem::new(message, "use --host-port, or pin another name to the address"),
                ))
            }
            _ if is_bounded && !self.is_within(&Vec::from_iter(&ceiling.profile.network)) => {
                let message = format!("the Node's ceiling does not let a Session {}", self.describe());
                Err((
                    Subject::Ceiling,
                    Problem::new(message, "remove the rule, or raise the ceiling in config.jsonc"),
                ))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn settle_network(
    context: Context,
    asked: Asked,
    agent: &AgentRules,
    diagnostics: &mut Diagnostics,
) -> Network {
    let Asked { chain, narrowings, flagged, ceiling } = asked;
    // A launch did not ask for these, so one that is no longer allowed is left out and not refused.
    let remembered = context.facts.remembered.iter();
    let remembered =
        remembered.map(|(rule, id)| (NetworkRule::Allow(rule.clone()), Origin::Grant(id.as_str().into())));
    let remembered: Vec<_> =
        remembered.filter(|(rule, _)| rule.check(context.facts, ceiling).is_ok()).collect();
    let own: Vec<_> =
        remembered.iter().chain(&agent.hosts).chain(&chain.trusted.network).chain(&flagged.network).collect();
    let mut admitted = Vec::new();
    for narrowing in narrowings {
        for entry @ (rule, origin) in &narrowing.profile.network {
            if narrowing.is_admitted() {
                admitted.push(entry);
            } else if !rule.is_within(&own) {
                narrowing.refuse(origin, rule.describe(), diagnostics);
            }
        }
    }

    let mut network = Network { services: agent.services.clone(), ..Network::default() };
    for (rule, origin) in admitted.into_iter().chain(own) {
        if let Err((subject, problem)) = rule.check(context.facts, ceiling) {
            diagnostics.push_about(subject, origin, problem);
        }
        diagnostics.keep(origin, add(&mut network, rule, origin.clone()));
    }
    let listeners = network.ports().standing_listeners(network.rules()).len();
    if listeners > MOST_LISTENERS || network.publish.len() > MOST_PUBLISHED {
        let message = format!(
            "a Session can have {MOST_PUBLISHED} published ports, and {} rules for addresses and host ports",
            MOST_LISTENERS / 2
        );
        diagnostics.push(&Origin::BuiltIn("the network"), Problem::new(message, "remove some"));
    }
    network
}

fn add(network: &mut Network, rule: &NetworkRule, origin: Origin) -> Result<(), Problem> {
    let Network { allow, host_ports, publish, services } = network;
    let both_ways = |port| {
        let message =
            format!("port {port} of the Session's loopback cannot both lead to the host and be published");
        Err(Problem::new(message, "have the Session's server use another port"))
    };
    match *rule {
        NetworkRule::Allow(ref rule) => allow.push((rule.clone(), origin)),
        NetworkRule::HostPort(port) | NetworkRule::Publish(Publication { port, .. })
            if services.iter().any(|it| it.port() == port) =>
        {
            return Err(Problem::new(
                format!("Maia itself answers on port {port} of this Session"),
                "use another",
            ));
        }
        NetworkRule::HostPort(port) if publish.iter().any(|(it, _)| it.port == port) => {
            return both_ways(port);
        }
        NetworkRule::HostPort(port) if host_ports.iter().any(|(it, _)| *it == port) => {}
        NetworkRule::HostPort(port) => host_ports.push((port, origin)),
        NetworkRule::Publish(new) if host_ports.iter().any(|(it, _)| *it == new.port) => {
            return both_ways(new.port);
        }
        NetworkRule::Publish(new) => match publish.iter().find(|(it, _)| it.host_port == new.host_port) {
            Some((same, _)) if *same == new => {}
            Some((_, earlier)) => {
                let message = format!("the host's port {} is published already ({earlier})", new.host_port);
                return Err(Problem::new(message, "choose another, as in HOSTPORT:PORT"));
            }
            None => publish.push((new, origin)),
        },
    }
    Ok(())
}

/// Reads the rules that a running Session is to be given, and holds them to the ceiling.
pub fn check_grant(host: &dyn Host, facts: &Facts, texts: &[String]) -> Result<Vec<Rule>, Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    let ceiling = Ceiling::load(Context { host, facts }, &mut diagnostics);
    read_all(texts, diagnostics, |text| {
        let rule: Rule = text.parse().map_err(|error: Misspelling| (Subject::Policy, error.into()))?;
        NetworkRule::Allow(rule.clone()).check(facts, &ceiling).map(|()| rule)
    })
}

/// Reads the rules that a running Session is to lose.
pub fn parse_revocation(texts: &[String]) -> Result<Vec<Rule>, Diagnostics> {
    read_all(texts, Diagnostics::default(), |text| {
        Rule::parse_pattern(text).map_err(|error| (Subject::Policy, error.into()))
    })
}

fn read_all(
    texts: &[String],
    mut diagnostics: Diagnostics,
    read: impl Fn(&str) -> Result<Rule, (Subject, Problem)>,
) -> Result<Vec<Rule>, Diagnostics> {
    let mut rules = Vec::new();
    for text in texts {
        match read(text) {
            Ok(rule) => rules.extend((!rules.contains(&rule)).then_some(rule)),
            Err((subject, problem)) => {
                diagnostics.push_about(subject, &flag_origin(NetworkKey::Allow.flag(), text), problem)
            }
        }
    }
    if diagnostics.is_empty() { Ok(rules) } else { Err(diagnostics) }
}
