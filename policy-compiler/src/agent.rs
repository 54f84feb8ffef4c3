//! Settles a Session's Connection and its permission, and what they and its role bring with them.

use std::ffi::OsString;
use std::path::PathBuf;

use maia_plan::Origin;
use maia_plan::agent::{Access, Account, BaseUrl, GATEWAY, NODE, Permission, Vendor};
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostics, Problem, Subject, nearest};
use crate::files::Asked;
use crate::flags::Flags;
use crate::host::Facts;
use crate::network::{NetworkKey, NetworkRule, NetworkRules};
use crate::profile::{Profile, VariableRule};

pub(crate) const FOR_CONNECTION: &str = "for the Connection";
const FOR_VENDOR: &str = "for the agent's program";

/// What the Node has found of the command.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fit {
    pub vendor: Option<Vendor>,
    pub is_executor: bool,
    /// The Connection is the Node's choice, and if it is gone the Node chooses again.
    pub has_picked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub account: Account,
    /// The one program that it is for.
    pub vendor: Option<Vendor>,
    pub is_enabled: bool,
    /// To the workspace's Project.
    pub is_granted: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct AgentRules {
    pub(crate) connection: Option<(Account, Origin)>,
    pub(crate) permission: Option<(Permission, Origin)>,
    pub(crate) variables: Vec<(&'static str, OsString, Origin)>,
    pub(crate) token_variables: Vec<&'static str>,
    pub(crate) hosts: NetworkRules,
    pub(crate) services: Vec<std::net::SocketAddr>,
    /// A sign-in's.
    pub(crate) folder: Option<PathBuf>,
}

pub(crate) fn parse_permission(text: &str) -> Result<Permission, Problem> {
    serde_json::from_value(text.trim().into())
        .map_err(|_| Problem::new(format!("{text:?} is not a permission"), "write \"ask\" or \"allow\""))
}

/// What a repository's profile needs an admission for.
pub(crate) fn requests(profile: &Profile) -> impl Iterator<Item = (String, &Origin)> {
    let connection =
        profile.connection.iter().map(|(name, origin)| (format!("use the Connection {name}"), origin));
    let loose = profile.permission.iter().filter(|(permission, _)| *permission == Permission::Allow);
    connection.chain(loose.map(|(_, origin)| ("let an agent's tool calls run unasked".into(), origin)))
}

pub(crate) fn settle_agent(
    facts: &Facts,
    asked: Asked,
    (flags, variables): (&Flags, &[&VariableRule]),
    diagnostics: &mut Diagnostics,
) -> AgentRules {
    let Asked { chain, narrowings, flagged, ceiling } = asked;
    for narrowing in narrowings.iter().filter(|it| !it.is_admitted()) {
        requests(&narrowing.profile)
            .for_each(|(request, origin)| narrowing.refuse(origin, request, diagnostics));
    }
    let admitted = narrowings.iter().filter(|it| it.is_admitted()).map(|it| &it.profile);
    let named = [flagged, &chain.trusted].into_iter().chain(admitted).find_map(|it| it.connection.as_ref());
    let connection = named.and_then(|(reference, origin)| {
        let found = find(facts, reference, flags.fit, &ceiling.profile);
        let refuse = |(subject, problem)| diagnostics.push_about(subject, origin, problem);
        found.map(|account| (account, origin.clone())).map_err(refuse).ok()
    });
    let mut rules = AgentRules { permission: settle_permission(asked, diagnostics), ..AgentRules::default() };
    rules.services.extend(flags.role.map(|_| NODE));

    let has_key =
        |vendor: &Vendor| variables.iter().any(|it| vendor.key_variables().iter().any(|key| it.name == *key));
    match &connection {
        Some((Account { access: Access::Gateway(url), .. }, origin)) => {
            if let Err((subject, problem)) = rule_for(url).and_then(|rule| rule.check(facts, ceiling)) {
                diagnostics.push_about(subject, origin, problem);
            }
            rules.lead_to_gateway(flags.fit.vendor);
        }
        Some((Account { access: Access::SignIn(vendor), name, .. }, origin)) => {
            let folder = rules.folder.insert(facts.state.join(Account::FOLDER).join(name)).clone();
            let variable = if *vendor == Vendor::Claude { "CLAUDE_CONFIG_DIR" } else { "CODEX_HOME" };
            rules.set(variable, folder, FOR_CONNECTION);
            rules.allow_hosts(*vendor, origin);
        }
        None => flags
            .fit
            .vendor
            .filter(has_key)
            .into_iter()
            .for_each(|it| rules.allow_hosts(it, &Origin::BuiltIn(FOR_VENDOR))),
    }
    rules.fit(flags.fit);
    AgentRules { connection, ..rules }
}

fn find(facts: &Facts, reference: &str, fit: Fit, ceiling: &Profile) -> Result<Account, (Subject, Problem)> {
    let is_meant = |account: &Account, reference: &str| account.name == reference || account.id == reference;
    let Some(Offer { account, vendor, is_enabled, is_granted }) =
        facts.offers.iter().find(|it| is_meant(&it.account, reference))
    else {
        let near = nearest(reference, facts.offers.iter().map(|it| &*it.account.name));
        let suggestion =
            near.map_or("make it with `maia login`".into(), |name| format!("did you mean {name}?"));
        return Err((
            Subject::Policy,
            Problem::new(format!("there is no Connection {reference:?}"), suggestion),
        ));
    };
    let name = &account.name;
    let refuse = |subject, why: &str, next: String| {
        Err((subject, Problem::new(format!("the Connection {name} {why}"), next)))
    };
    if ceiling.connection.as_ref().is_some_and(|(only, _)| !is_meant(account, only)) {
        refuse(Subject::Ceiling, "is not the one that the Node's ceiling allows", "use that one".into())
    } else if !is_enabled {
        refuse(Subject::Connection, "is disabled", format!("maia connection enable {name}"))
    } else if !is_granted {
        refuse(
            Subject::Connection,
            "is not granted to this Project",
            format!("maia connection grant set {name}"),
        )
    } else if let Some((only, _)) = vendor.zip(fit.vendor).filter(|(only, own)| only != own) {
        let next = "choose another; `maia connection list` shows them";
        refuse(Subject::Policy, &format!("is only for {}", only.program()), next.into())
    } else {
        Ok(account.clone())
    }
}

/// A flag decides. Among the profiles the strictest does.
fn settle_permission(asked: Asked, diagnostics: &mut Diagnostics) -> Option<(Permission, Origin)> {
    let Asked { chain, narrowings, flagged, ceiling } = asked;
    let most = ceiling.profile.permission.as_ref().filter(|(it, _)| *it == Permission::Ask);
    if let (Some((Permission::Allow, origin)), Some(_)) = (&flagged.permission, most) {
        let problem =
            Problem::new("the Node's ceiling has every tool call wait for a person", "remove the rule");
        diagnostics.push_about(Subject::Ceiling, origin, problem);
    }
    let profiles = narrowings.iter().map(|it| &it.profile).chain([&chain.trusted]);
    let strictest = profiles.filter_map(|it| it.permission.as_ref()).chain(most).min_by_key(|(it, _)| *it);
    flagged.permission.as_ref().or(strictest).cloned()
}

/// The rule that a Session would need to get there by itself.
fn rule_for(url: &BaseUrl) -> Result<NetworkRule, (Subject, Problem)> {
    let host = if url.host.contains(':') { format!("[{}]", url.host) } else { url.host.clone() };
    if url.is_loopback() {
        return Ok(NetworkRule::HostPort(url.port));
    }
    NetworkKey::Allow.parse(&format!("{host}:{}", url.port)).map_err(|problem| (Subject::Policy, problem))
}

impl AgentRules {
    fn set(&mut self, name: &'static str, value: impl Into<OsString>, purpose: &'static str) {
        self.variables.push((name, value.into(), Origin::BuiltIn(purpose)));
    }

    fn allow_hosts(&mut self, vendor: Vendor, origin: &Origin) {
        let rules = vendor.hosts().iter().map(|host| NetworkRule::Allow(host.parse().expect("it is a rule")));
        self.hosts.extend(rules.map(|rule| (rule, origin.clone())));
    }

    fn lead_to_gateway(&mut self, vendor: Option<Vendor>) {
        self.services.push(GATEWAY);
        self.set("ANTHROPIC_BASE_URL", format!("http://{GATEWAY}"), FOR_CONNECTION);
        self.set("OPENAI_BASE_URL", format!("http://{GATEWAY}/v1"), FOR_CONNECTION);
        // Claude Code asks whether to use each API key that is new to it, and every Session's is.
        let for_anthropic =
            if vendor == Some(Vendor::Claude) { "ANTHROPIC_AUTH_TOKEN" } else { "ANTHROPIC_API_KEY" };
        self.token_variables = vec![for_anthropic, "OPENAI_API_KEY"];
        for name in self.token_variables.clone() {
            self.set(name, "", FOR_CONNECTION);
        }
    }

    fn fit(&mut self, Fit { vendor, is_executor, .. }: Fit) {
        let switches: &[_] = match (vendor, is_executor) {
            // Its updates, reports and telemetry go to hosts that are not allowed.
            (Some(Vendor::Claude), false) => &[
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
            ],
            // With the workspace's settings left out, only this has its CLAUDE.md read.
            (Some(Vendor::Claude), true) => {
                &["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"]
            }
            (None, true) => {
                &["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "OPENCODE_DISABLE_PROJECT_CONFIG"]
            }
            _ => &[],
        };
        switches.iter().for_each(|name| self.set(name, "1", FOR_VENDOR));
    }
}
