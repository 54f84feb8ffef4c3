use serde::{Deserialize, Serialize};

use crate::{Bytes, Inherited};

/// A program to run in a sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub arguments: Vec<Bytes>,
    /// Of two with one name, the later counts.
    pub environment: Vec<(Bytes, Bytes)>,
    pub inherited: Inherited,
    /// Descriptors 0, 1 and 2.
    pub streams: [Stream; 3],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Null,
    /// The sandbox's own terminal.
    Terminal,
    Pipe,
    /// A read-only view of a file.
    File,
}

impl Command {
    pub fn has_terminal(&self) -> bool {
        self.streams.contains(&Stream::Terminal)
    }
}
