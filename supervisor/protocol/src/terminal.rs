//! What a terminal's keeper is asked. Each request takes a visit of its own, and gets one answer.

use maia_api::terminal::{Cursor, Input, Match, Role, Size, Steered, Text};
use serde::{Deserialize, Serialize};

/// How a terminal begins.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Opening {
    pub size: Size,
    /// An interactive shell ignores SIGTERM, and ends at a hang-up.
    pub is_shell: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Read {
        after: Option<Cursor>,
        tail: Option<u32>,
    },
    Screen,
    /// Only text that is final. With `waits`, it is answered when there is any, or the program has ended.
    Lines {
        since: Option<u64>,
        tail: Option<u32>,
        waits: bool,
    },
    /// With `waits`, it is answered when there is a match, or the program has ended.
    Wait {
        pattern: String,
        after: Option<Cursor>,
        waits: bool,
    },
    /// Of several with one `receipt`, only the first acts.
    Steer {
        receipt: String,
        action: Action,
    },
    /// Comes with the caller's connection, then what to draw on.
    Attach {
        role: Role,
        size: Option<Size>,
        detach_key: String,
    },
    /// The most history that it may keep.
    Share(u64),
    /// Once its program has ended, the keeper is to go.
    Dismiss,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    Write(Vec<Input>),
    Resize { columns: Option<u16>, rows: Option<u16> },
    Signal(i32),
}

#[derive(Debug, Serialize, Deserialize, derive_more::TryInto)]
pub enum Answer {
    Text(Text),
    Lines(Lines),
    Match(Option<Match>),
    Steered(Steered),
    Done(crate::Done),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lines {
    pub text: String,
    /// Where the text ends.
    pub offset: u64,
    pub written: u64,
    pub has_gap: bool,
    pub has_ended: bool,
}
