//! The hosts that a running Session may reach, and changes to them.

use maia_plan::Origin;
use maia_plan::network::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::Grant as ProjectGrant;
use crate::session::Session;
use crate::{GrantId, Span, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allowance {
    pub rule: Rule,
    /// Where it was written, or who granted it.
    pub origin: String,
    /// Set if it is remembered for the Project. Revoking that grant takes it away.
    pub grant_id: Option<GrantId>,
    pub expires_at: Option<Time>,
}

impl Allowance {
    pub fn planned((rule, origin): &(Rule, Origin)) -> Self {
        let grant_id = if let Origin::Grant(id) = origin { id.parse().ok() } else { None };
        Self { rule: rule.clone(), origin: origin.to_string(), grant_id, expires_at: None }
    }

    pub fn is_in_force(&self) -> bool {
        self.expires_at.is_none_or(|at| Time::now() < at)
    }
}

impl AsRef<Rule> for Allowance {
    fn as_ref(&self) -> &Rule {
        &self.rule
    }
}

impl std::fmt::Display for Allowance {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.rule.fmt(formatter)?;
        self.expires_at.iter().try_for_each(|at| write!(formatter, " until {at}"))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grant {
    /// An ID, a unique prefix of one, a unique title, or `last`.
    pub session: String,
    /// Each is `HOST[:PORT][=ADDRESS]`.
    pub net: Vec<String>,
    /// How long it lasts. Without one it lasts for this run and the Session's later ones.
    #[serde(rename = "for")]
    pub duration: Option<Span>,
    /// Give it to every later Session of the Project too. Then this one need not be running.
    #[serde(default)]
    pub remember: bool,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Granted {
    pub session: Session,
    /// All the hosts that are remembered for its Project.
    pub remembered: Vec<ProjectGrant>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Revoke {
    /// An ID, a unique prefix of one, a unique title, or `last`.
    pub session: String,
    /// Each is `HOST[:PORT][=ADDRESS]`, and takes away every rule that it covers. With no port or pin, it covers all.
    pub net: Vec<String>,
    pub expected_revision: Option<u64>,
}
