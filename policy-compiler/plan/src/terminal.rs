//! What a Session's output may ask of the user's own terminal, beyond showing it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TerminalRight {
    ClipboardWrite,
    ClipboardRead,
    FileTransfer,
    Notifications,
}

impl TerminalRight {
    pub const ALL: [Self; 4] =
        [Self::ClipboardWrite, Self::ClipboardRead, Self::FileTransfer, Self::Notifications];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClipboardWrite => "clipboard-write",
            Self::ClipboardRead => "clipboard-read",
            Self::FileTransfer => "file-transfer",
            Self::Notifications => "notifications",
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::ClipboardWrite => "set your clipboard through the terminal",
            Self::ClipboardRead => "read your clipboard through the terminal",
            Self::FileTransfer => "send and fetch files through the terminal",
            Self::Notifications => "show notifications through the terminal",
        }
    }
}
