//! What every change has: who made it, its receipt, and for some a preview.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::receipt::Receipt;
use crate::{Code, Error, Time, spelled_as_string};

/// The process at the other end of the socket, as the kernel gave it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    pub uid: u32,
    /// Null if the Node cannot see the process.
    pub pid: Option<i32>,
    pub user: Option<String>,
    /// Absent for a person or a script. `mcp` for `maia mcp`, or the ID of a Routine or of a Session that acted in its role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changed<T> {
    #[serde(flatten)]
    pub result: T,
    /// Null only for a stop that was carried out while the store could not be written.
    pub receipt: Option<Receipt>,
}

/// How long a preview can be confirmed.
const PREVIEW_LIFE_MS: u64 = 30_000;

/// What binds a confirmation to a preview's effects, and when it expires.
pub fn claim_effects(effects: &[String]) -> (String, Time) {
    let expiry = Time(Time::now().0 + PREVIEW_LIFE_MS);
    (format!("{}.{}", expiry.0, digest_of(effects)), expiry)
}

pub fn check_claims(claims: &str, effects: &[String]) -> Result<(), Error> {
    let message = match claims.split_once('.').unwrap_or_default() {
        (expiry, _) if expiry.parse().unwrap_or(0) < Time::now().0 => "the preview has expired",
        (_, digest) if digest != digest_of(effects) => "what it would do has changed since the preview",
        _ => return Ok(()),
    };
    Err(Error::new(Code::StalePreview, message, "preview it again with --dry-run"))
}

fn digest_of(effects: &[String]) -> String {
    maia_policy_compiler::sha256(serde_json::json!(effects).to_string())
}

/// What a change would do. Nothing has been changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview<T> {
    pub input: T,
    pub effects: Vec<String>,
    /// Sessions that it bears on now. They may differ by the time that it is confirmed.
    pub sessions: Vec<String>,
    /// A new Routine's first fires, in RFC 3339 with its zone's offset. They too may differ by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next_fires: Vec<String>,
    /// Confirms this input with these effects, until `expiresAt`.
    pub confirmation: String,
    pub expires_at: Time,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Confirmation {
    /// Whatever the effects are.
    Yes,
    /// From a [`Preview`].
    Token(String),
}

impl std::fmt::Display for Confirmation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(if let Self::Token(token) = self { token } else { "yes" })
    }
}

impl std::str::FromStr for Confirmation {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(if text == "yes" { Self::Yes } else { Self::Token(text.into()) })
    }
}

spelled_as_string!(Confirmation, "\"yes\", or a preview's confirmation");
