//! Connections: model accounts, and the Projects that may use them. `connection` is a name, an ID or a unique prefix.

use maia_plan::Bytes;
use maia_plan::agent::{BaseUrl, Vendor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ConnectionId, ProjectId, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    pub id: ConnectionId,
    pub name: String,
    /// Set for a gateway. Without it, this is a sign-in of the vendor's.
    pub base_url: Option<BaseUrl>,
    /// Whose program it is picked for. Null for a gateway that serves either.
    pub vendor: Option<Vendor>,
    pub enabled: bool,
    pub max_sessions: u32,
    pub grants: Vec<Granted>,
    pub revision: u64,
    pub created_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Granted {
    pub connection_id: ConnectionId,
    pub connection: String,
    pub project_id: ProjectId,
    /// The Project's folder.
    pub root: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub connection: Connection,
    /// Those that use it now.
    pub active_sessions: usize,
}

/// Makes a gateway, or gives one that has this name another address and key.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LoginGateway {
    pub name: String,
    pub base_url: String,
    /// No result or preview has it.
    pub api_key: String,
    /// In PEM, the authorities to trust for it in place of the system's.
    pub authorities: Option<String>,
    /// Pick it for this vendor's program only.
    pub vendor: Option<Vendor>,
    /// 1 to 1024. Default: 8.
    pub max_sessions: Option<u32>,
    /// Grant it to this Project too.
    pub project: Option<String>,
}

/// Makes the account's folder, unless it is there. The vendor's program is then to sign in, with this Connection.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignIn {
    /// Default: the program's.
    pub name: Option<String>,
    /// 1 to 1024. Default: 8.
    pub max_sessions: Option<u32>,
    /// Grant it to this Project too.
    pub project: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct LoginClaude(pub SignIn);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct LoginCodex(pub SignIn);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prepared {
    pub connection: Connection,
    /// An empty workspace in which the Connection can be used.
    pub folder: Bytes,
    /// The command that signs in, to be run there.
    pub arguments: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub connection: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    pub connection: String,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Enable(pub Target);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Disable(pub Target);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Remove(pub Target);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetCapacity {
    pub connection: String,
    /// 1 to 1024.
    pub max_sessions: u32,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetGrant {
    pub connection: String,
    /// A reference or a path. Default: the current folder's.
    pub project: Option<String>,
    #[serde(default)]
    pub revoke: bool,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListGrants {
    pub connection: Option<String>,
    pub project: Option<String>,
}

/// A gateway's file in [`Home::keys`](crate::Home::keys). Only control writes it, and only a keeper reads it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    /// With the key, so that no crash can pair one gateway's key with another's address.
    pub base_url: BaseUrl,
    pub key: String,
    pub authorities: Option<String>,
}
