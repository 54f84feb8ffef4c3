//! Terminals: Sessions whose keeper holds a PTY. In each operation, `terminal` is an ID, a unique prefix of one, a
//! unique title, or `last`, the newest terminal.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use maia_plan::Bytes;
use maia_policy_compiler::Flags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, SessionId, Span, exec, session, spelled_as_string};

/// In one `terminal.input.write`.
pub const MOST_INPUT_BYTES: usize = 32 << 10;
/// In one reply to `terminal.read`.
pub const MOST_READ_BYTES: usize = 1 << 20;

/// For what needs its program.
pub fn has_ended(id: SessionId) -> Error {
    let next_step = "`maia terminal read` has what it printed; `maia session resume` runs it again";
    Error::new(Code::WrongState, format!("{id} has ended"), next_step)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    pub const USUAL: Self = Self { columns: 80, rows: 24 };
    pub const LEAST: Self = Self { columns: 2, rows: 2 };
    pub const MOST: Self = Self { columns: 500, rows: 300 };

    /// The nearest that a terminal can have.
    pub fn bounded(self) -> Self {
        Self {
            columns: self.columns.clamp(Self::LEAST.columns, Self::MOST.columns),
            rows: self.rows.clamp(Self::LEAST.rows, Self::MOST.rows),
        }
    }

    /// `None` for a device that does not know its size.
    pub fn known(self) -> Option<Self> {
        (self.columns > 0 && self.rows > 0).then_some(self)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}x{}", self.columns, self.rows)
    }
}

/// A place in a terminal's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    pub run: u32,
    /// In the text that can no longer change.
    pub offset: u64,
    /// The length and a hash of what has been read beyond that, of a line that was still being written.
    pub beyond: Option<(u32, u32)>,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.run, self.offset)?;
        self.beyond.map_or(Ok(()), |(length, hash)| write!(formatter, "-{length}-{hash}"))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (run, offset, beyond) = match Vec::from_iter(text.trim().split('-'))[..] {
                [run, offset] => (run, offset, None),
                [run, offset, length, hash] => {
                    (run, offset, Some((length.parse().ok()?, hash.parse().ok()?)))
                }
                _ => return None,
            };
            Some(Self { run: run.parse().ok()?, offset: offset.parse().ok()?, beyond })
        };
        read().ok_or("that is not a terminal's cursor: pass one that read, wait or input write gave")
    }
}

spelled_as_string!(Cursor, "A place in a terminal's text, as an earlier result gave it");

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Create {
    /// The program and its arguments. Default: the caller's shell.
    #[serde(default)]
    pub arguments: Vec<Bytes>,
    #[serde(default)]
    pub policy: Flags,
    /// 2 to 500. Default: 80.
    pub columns: Option<u16>,
    /// 2 to 300. Default: 24.
    pub rows: Option<u16>,
    /// Wait for room in place of being refused.
    #[serde(default)]
    pub queue: bool,
    pub title: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct List(pub session::List);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    pub terminal: String,
    /// Default: the oldest text that is kept.
    pub after: Option<Cursor>,
    /// Begin this many lines before the end.
    pub tail: Option<u32>,
    /// What is visible now, in place of what was printed.
    #[serde(default)]
    pub screen: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Text {
    pub session_id: SessionId,
    /// With no control character but newline and tab. One reply on the socket holds at most 1 MiB.
    pub text: String,
    /// Pass it as `after` to go on from here.
    pub cursor: Cursor,
    /// There is more after `cursor` already.
    pub has_more: bool,
    /// Set if text that was asked for is no longer kept.
    pub gap: Option<Gap>,
    pub screen: Screen,
    pub ended: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub oldest_available_cursor: Cursor,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Screen {
    #[serde(flatten)]
    pub size: Size,
    /// From 0.
    pub cursor_row: u16,
    pub cursor_column: u16,
    pub is_alternate: bool,
    /// As the program has set it.
    pub title: Option<String>,
    /// Those attached, the writer included.
    pub viewers: usize,
    pub has_writer: bool,
    /// How often the emulator has failed, and emptied the screen. Anything but 0 is a bug in Maia.
    pub faults: u32,
}

/// Exactly one of `match` and `exit`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wait {
    pub terminal: String,
    /// A regular expression, in which `^` and `$` are a line's ends.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// Match only what was printed after this. Default: all that is kept, and the screen.
    pub after: Option<Cursor>,
    #[serde(default)]
    pub exit: bool,
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waited {
    pub session: session::Session,
    /// Null with `exit`.
    #[serde(rename = "match")]
    pub found: Option<Match>,
}

/// Each text is cut at 4 KiB.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    pub text: String,
    /// The lines that hold it.
    pub line: String,
    /// Just after it, or for a match on the screen, the end of the text.
    pub cursor: Cursor,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Write {
    pub terminal: String,
    /// Sent in order. At most 32 KiB in all.
    pub input: Vec<Input>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    /// Exactly these bytes.
    Text(Bytes),
    /// Names with spaces between them, as in `Enter C-c`.
    Keys(String),
    /// Text, marked as a paste if the program has asked for that.
    Paste(String),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Steered {
    pub session_id: SessionId,
    /// The end of the text just before. Pass it as `after` to see only what follows.
    pub cursor: Cursor,
    pub screen: Screen,
}

/// One that is null stays as it is.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resize {
    pub terminal: String,
    pub columns: Option<u16>,
    pub rows: Option<u16>,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Signal {
    pub terminal: String,
    /// hangup, interrupt, terminate, or a name or a number as `kill` takes it.
    pub signal: String,
    pub expected_revision: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Close {
    pub terminal: String,
    /// From the hang-up to SIGKILL. Default: 5s.
    pub grace: Option<Span>,
    pub expected_revision: Option<u64>,
}

/// Comes with a descriptor to draw on. After it, the caller sends [`Instruction`]s and gets [`Event`]s.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attach {
    pub terminal: String,
    pub role: Role,
    /// Of what is drawn on. Default: the terminal's own.
    pub size: Option<Size>,
    /// Only to be shown: the caller watches for it.
    pub detach_key: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The writer if there is none, and otherwise a viewer.
    Either,
    Viewer,
    /// The present writer becomes a viewer.
    Takeover,
}

/// To detach, the caller shuts its side of the connection, and waits for [`Event::Left`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// A key was pressed: the first, or any of a viewer's.
    Typed,
    Resize(Size),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    /// A writer gets the PTY's master with it, to type into. Only the keeper may read from that.
    Attached,
    /// Someone has taken over. The master must be closed.
    Demoted,
    Left {
        /// The last bytes to draw. They put the caller's terminal back as it was.
        closing: Bytes,
        /// Null if the program goes on.
        end: Option<exec::End>,
    },
}
