//! Sessions whose command is a coding agent, which Maia drives turn by turn.

use maia_plan::Bytes;
use maia_plan::agent::{Permission, Vendor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TurnId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Executor {
    ClaudeCode,
    CodexCli,
    /// Any agent that speaks the Agent Client Protocol.
    Acp,
}

impl Executor {
    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::ClaudeCode => Some(Vendor::Claude),
            Self::CodexCli => Some(Vendor::Codex),
            Self::Acp => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub executor: Executor,
    /// Null for the executor's own choice.
    pub model: Option<String>,
    pub permission: Permission,
    /// The last run's program, as PATH led to it.
    pub executable: Bytes,
    /// Its SHA-256. A large program's comes a moment after its first start.
    pub executable_digest: Option<String>,
    /// The vendor's name for the conversation, once a turn has begun.
    pub conversation: Option<String>,
    /// Null while the Session is not running.
    pub activity: Option<Activity>,
    /// The last that was sent.
    pub latest_turn_id: Option<TurnId>,
    /// Over the turns that counted any.
    pub tokens: Option<Tokens>,
    /// Messages of the last run that were of a kind which Maia does not know.
    pub unknown_messages: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    Working,
    /// An approval is waiting.
    NeedsAttention,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    /// Those from a cache included.
    pub input: u64,
    pub cached_input: Option<u64>,
    pub output: u64,
}

impl Tokens {
    pub fn added_to(self, earlier: Option<Self>) -> Self {
        earlier.map_or(self, |it| Self {
            input: self.input.saturating_add(it.input),
            cached_input: self
                .cached_input
                .zip(it.cached_input)
                .map(|(left, right)| left.saturating_add(right)),
            output: self.output.saturating_add(it.output),
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    /// Act as the Session that it runs in.
    #[serde(default)]
    pub worker: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skill {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkillText {
    pub text: String,
}
