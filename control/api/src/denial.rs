//! What a Session was refused.

use maia_plan::network::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SessionId, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub cause: Cause,
    /// `HOST` for a lookup, `HOST:PORT` for a connection, a system call's name, or a path.
    pub target: String,
    /// What decided, in words.
    pub rule: String,
    /// What would allow it, as a shell takes it. Null where nothing can.
    pub flag: Option<String>,
    /// The flag's value, where the flag is `--net`.
    pub net: Option<Rule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// No rule allows the host, or that port of it.
    NoRule,
    /// The address is not a public one, and no rule pins it.
    Address,
    /// The client named another server than the one that it had dialled.
    OtherServer,
    /// Nothing listens on that port of the Session's loopback, and something does on the host's.
    HostPort,
    /// A server in the Session has that port on every address.
    PortInUse,
    /// The Node's upstream proxy refused it, or could not be reached.
    Proxy,
    /// It is allowed, and the keeper could not connect to it.
    Unreachable,
    /// What it sent was malformed, too large or too slow.
    BadInput,
    TooManyConnections,
    SystemCall,
    /// A change in a git folder that cannot be made safe for the host.
    Git,
    /// A checkout could not update a file that is read-only because the host acts on it.
    GuardedFile,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    #[serde(flatten)]
    pub refusal: Refusal,
    pub count: u64,
    pub first_at: Time,
    pub last_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denials {
    /// The latest is last.
    pub items: Vec<Denial>,
    /// Refusals that were dropped from `items` to make room.
    pub omitted: u64,
    /// Why some or all were not counted, if that is so.
    pub incomplete: Option<String>,
    /// The servers outside that it did connect to, in the order of their first connections.
    #[serde(default)]
    pub reached: Vec<Reached>,
    /// Connections to others, for which there was no room in `reached`.
    #[serde(default)]
    pub reached_omitted: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reached {
    /// `HOST:PORT`.
    pub target: String,
    pub connections: u64,
}

impl Denials {
    pub fn drop_last_reached(&mut self) {
        self.reached_omitted += self.reached.pop().map_or(0, |it| it.connections);
    }

    pub fn drop_oldest(&mut self) {
        self.omitted += self.items.remove(0).count;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    /// An ID, a unique prefix of one, a unique title, or `last`.
    pub session: String,
}

/// Of a Session's last run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denied {
    pub session_id: SessionId,
    #[serde(flatten)]
    pub denials: Denials,
}
