use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SessionId, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Logs {
    pub session: String,
    /// An offset in all that the Session has ever written. Default: 0.
    pub since: Option<u64>,
    /// Begin this many lines before the end.
    pub tail: Option<u32>,
    /// If there is nothing to read yet, wait this long for it.
    pub wait: Option<Span>,
}

/// Standard output and standard error together. One reply on the socket holds at most 1 MiB.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    pub session_id: SessionId,
    /// With U+FFFD for bytes that are not UTF-8.
    pub text: String,
    /// The exact bytes, only if they are not UTF-8.
    pub base64: Option<String>,
    /// Bytes that were asked for, and are no longer kept.
    pub gap: u64,
    /// Pass it as `since` to go on from here.
    pub offset: u64,
    /// How much the Session has written so far.
    pub written: u64,
    pub ended: bool,
    /// Bytes at the end of a run in this stretch that could not be stored, because the disk was full.
    pub lost: u64,
}

impl Output {
    /// The `text` and `base64` for `bytes`.
    pub fn spell(bytes: Vec<u8>) -> (String, Option<String>) {
        match String::from_utf8(bytes) {
            Ok(text) => (text, None),
            Err(error) => (
                String::from_utf8_lossy(error.as_bytes()).into(),
                Some(BASE64_STANDARD.encode(error.as_bytes())),
            ),
        }
    }

    pub fn take_bytes(&mut self) -> Result<Vec<u8>, base64::DecodeError> {
        let text = std::mem::take(&mut self.text);
        self.base64.take().map_or(Ok(text.into()), |exact| BASE64_STANDARD.decode(exact))
    }
}
