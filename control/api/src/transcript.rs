//! What an executor says and does, in one form for them all.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::turn::Ending;
use crate::{ApprovalId, SessionId, Span, TurnId, approval};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Item {
    TurnBegan {
        turn_id: TurnId,
        message: String,
    },
    /// The vendor's name for it.
    Conversation {
        id: String,
    },
    /// The next piece of a message.
    Text {
        text: String,
    },
    /// The next piece of its reasoning.
    Thought {
        text: String,
    },
    Command {
        command: String,
    },
    FileChange {
        path: String,
    },
    Tool {
        name: String,
        input: String,
    },
    /// The next piece of what a command or a tool has given.
    Output {
        text: String,
    },
    CallEnded {
        has_failed: bool,
        exit_code: Option<i64>,
    },
    Approval {
        approval_id: ApprovalId,
        kind: approval::Kind,
        text: String,
    },
    Notice {
        text: String,
    },
    TurnEnded(Ending),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    pub session: String,
    /// The `offset` of an earlier result. Default: the oldest that is kept.
    pub since: Option<u64>,
    /// If there is nothing yet, wait this long for something.
    pub wait: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    pub session_id: SessionId,
    /// A text of more than 256 KiB is cut.
    pub items: Vec<Item>,
    /// Pass it as `since` to go on from here.
    pub offset: u64,
    /// There is more after `offset` already.
    pub has_more: bool,
    /// Items that were asked for are no longer kept.
    pub has_gap: bool,
    /// The Session has ended.
    pub ended: bool,
}
