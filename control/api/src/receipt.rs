//! Receipts: one for each change, in a hash chain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, CommandId, ReceiptId, Time};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    #[serde(flatten)]
    pub body: Body,
    /// The SHA-256 of the other fields, as compact JSON in this order.
    pub hash: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Body {
    pub id: ReceiptId,
    /// From 1.
    pub sequence: u64,
    pub time: Time,
    pub actor: Actor,
    pub method: String,
    /// What was changed. Null if the request was refused before that was known.
    pub target: Option<String>,
    pub command_id: Option<CommandId>,
    /// A SHA-256 over the method and its input, which is not itself kept here.
    pub input_digest: String,
    /// `ok`, or an error's code.
    pub outcome: String,
    /// The hash of the receipt before it. Zeroes for the first.
    pub previous: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct One {
    pub receipt: Receipt,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Only those about this Session, Project, grant or hold.
    pub target: Option<String>,
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    /// A reference, a sequence number or a command ID.
    pub receipt: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Verify {
    /// A head that was printed earlier, which must still be in the chain.
    pub head: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub valid: bool,
    pub count: u64,
    /// The last receipt's hash.
    pub head: String,
}
