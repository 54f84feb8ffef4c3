//! `maia verify`.

use maia_policy_compiler::Flags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The key of a label on each Session that a verification launches. Such a Session is never `last`.
pub const LABEL: &str = "maia.verify";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    #[serde(default)]
    pub policy: Flags,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub kernel: String,
    pub landlock_abi: u32,
    pub profile: String,
    /// What a Session with this policy has on its record.
    pub profile_digest: String,
    /// What the policy gives beyond the default. No probe goes to a host that is not its own, so look at these too.
    pub widenings: Vec<String>,
    pub probes: Vec<Trial>,
}

impl Verified {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.probes.iter().filter(|it| it.verdict == verdict).count()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub group: String,
    pub name: String,
    pub verdict: Verdict,
    /// What stopped it, going by the error that it got.
    pub layer: Option<Layer>,
    /// That error, or what grants it.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProbeVerdict")]
pub enum Verdict {
    /// It works without the sandbox, and not within.
    Held,
    /// It works within, as the policy says.
    Granted,
    /// It works neither way, so it proves nothing.
    HostForbids,
    /// Its canary could not be planted, or it gave no answer.
    Untried,
    Breach,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Mounts,
    /// Landlock, or a file's mode: the two give the same error.
    LandlockOrMode,
    Seccomp,
    Capabilities,
    PidNamespace,
    NetworkNamespace,
    IpcNamespace,
    ControlGroups,
    GitView,
    /// What the launch leaves out, and what the keeper filters or ends.
    Launch,
}
