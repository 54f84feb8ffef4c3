//! A policy as people read it: in `maia policy show`, and from inside the Session.

use maia_plan::Origin;
use maia_plan::agent::{self, Permission};
use maia_plan::network::Network;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compile::Policy;
use crate::tree::{Access, Role};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub profile: String,
    pub workspace: String,
    /// The profiles that it was read from.
    pub sources: Vec<SourceReport>,
    pub filesystem: Vec<RuleReport>,
    pub network: NetworkReport,
    /// What its output may ask of the user's terminal.
    #[serde(default)]
    pub terminal: Vec<SpelledRule>,
    pub connection: Option<ConnectionReport>,
    /// Null where nothing has set it.
    pub permission: Option<Permission>,
    pub role: Option<agent::Role>,
    /// Names only: a value may be a secret.
    pub environment: Vec<VariableReport>,
    pub limits: Vec<LimitReport>,
    /// The ref that a worktree is still to be made from.
    pub base: Option<String>,
    pub snapshot: bool,
    /// The repositories and the files that host tools act on, which lie where it can write.
    pub guarded: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleReport {
    pub path: String,
    pub access: Effect,
    pub origin: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Deny,
    Read,
    Write,
    /// The host's files, with changes going to a private layer.
    Layered,
    /// The Session's own files in place of the host's.
    Private,
    /// A git folder. History is shared with the host, and all else is private.
    Git,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkReport {
    pub allow: Vec<SpelledRule>,
    pub host_ports: Vec<SpelledRule>,
    pub publish: Vec<SpelledRule>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionReport {
    pub id: String,
    pub name: String,
    pub origin: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SpelledRule {
    /// As a profile would write it.
    pub rule: String,
    pub origin: String,
}

fn spell(rules: &[(impl ToString, Origin)]) -> Vec<SpelledRule> {
    rules
        .iter()
        .map(|(rule, origin)| SpelledRule { rule: rule.to_string(), origin: origin.to_string() })
        .collect()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VariableReport {
    pub name: String,
    pub origin: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitReport {
    pub name: String,
    /// As a profile would write it.
    pub value: String,
    pub origin: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceReport {
    pub file: String,
    /// The SHA-256 of its bytes.
    pub digest: String,
}

impl Policy {
    pub fn report(&self) -> Report {
        let filesystem = self.files.tree.iter().map(|(path, rule)| {
            let (access, origin) = match (self.files.private.get(path), rule.access) {
                (Some(private), _) => (Effect::Private, &private.origin()),
                (None, _) if rule.role == Role::Account => (Effect::Private, &rule.origin),
                (None, Access::Deny) => (Effect::Deny, &rule.origin),
                (None, Access::Read) if rule.role == Role::PackageCache => (Effect::Layered, &rule.origin),
                (None, Access::Read) => (Effect::Read, &rule.origin),
                (None, Access::Write) if rule.role == Role::Git => (Effect::Git, &rule.origin),
                (None, Access::Write) => (Effect::Write, &rule.origin),
            };
            RuleReport { path: path.display().to_string(), access, origin: origin.to_string() }
        });
        let environment = self.environment.iter().map(|(name, (_, origin))| VariableReport {
            name: name.display().to_string(),
            origin: origin.to_string(),
        });
        let limits = self.limits.iter().map(|(limit, (value, origin))| LimitReport {
            name: limit.name().into(),
            value: limit.format(*value),
            origin: origin.to_string(),
        });
        let sources = self
            .sources
            .iter()
            .map(|(file, digest)| SourceReport { file: file.display().to_string(), digest: digest.clone() });
        let guarded =
            self.files.protections.known.iter().filter(|path| self.files.tree.access(path) > Access::Deny);
        let Network { allow, host_ports, publish, .. } = &self.plan.network;
        Report {
            profile: self.profile_name.clone(),
            workspace: self.workspace.display().to_string(),
            sources: sources.collect(),
            filesystem: filesystem.collect(),
            network: NetworkReport {
                allow: spell(allow),
                host_ports: spell(host_ports),
                publish: spell(publish),
            },
            terminal: spell(&Vec::from_iter(
                self.terminal.iter().map(|(right, origin)| (right.name(), origin.clone())),
            )),
            connection: self.agent.connection.as_ref().map(|(account, origin)| ConnectionReport {
                id: account.id.clone(),
                name: account.name.clone(),
                origin: origin.to_string(),
            }),
            permission: self.plan.provisions.permission,
            role: self.role,
            environment: environment.collect(),
            limits: limits.collect(),
            base: self.plan.wishes.base.clone(),
            snapshot: self.plan.wishes.snapshot,
            guarded: guarded.map(|path| path.display().to_string()).collect(),
        }
    }
}
