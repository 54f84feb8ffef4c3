//! Commands in the foreground. After the request, the caller sends [`Instruction`]s and gets [`Event`]s.

use std::collections::BTreeMap;

use maia_plan::watched::Miss;
use maia_plan::{Bytes, TerminalRight};
use maia_policy_compiler::Flags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SessionId;
use crate::denial::Denied;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Exec {
    /// The program and its arguments.
    pub arguments: Vec<Bytes>,
    #[serde(default)]
    pub policy: Flags,
    /// Also watch which paths it cannot have.
    #[serde(default)]
    pub explain: bool,
    /// To find it by.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    pub streams: Streams,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Enter {
    pub session: String,
    /// The program and its arguments.
    pub arguments: Vec<Bytes>,
    pub streams: Streams,
}

/// The request comes with the descriptors that `input` and `outputs` speak of, in that order.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Streams {
    pub input: Input,
    pub outputs: [Output; 2],
}

impl Streams {
    pub fn descriptor_count(&self) -> usize {
        let for_input = match self.input {
            Input::Null | Input::Terminal => 0,
            Input::Pipe => 1,
            Input::PipeOrFile => 2,
        };
        for_input + self.outputs.iter().filter(|output| **output == Output::Pipe).count()
    }

    /// With the pipe, where there is a choice.
    pub fn to_plan(self) -> [maia_plan::Stream; 3] {
        use maia_plan::Stream;
        let input = match self.input {
            Input::Null => Stream::Null,
            Input::Terminal => Stream::Terminal,
            Input::Pipe | Input::PipeOrFile => Stream::Pipe,
        };
        let [output, error] = self.outputs.map(|output| match output {
            Output::Null => Stream::Null,
            Output::Terminal => Stream::Terminal,
            Output::Pipe => Stream::Pipe,
        });
        [input, output, error]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Null,
    Terminal,
    Pipe,
    /// A pipe, then the caller's file. The Session gets a read-only view of the file if one can be made.
    PipeOrFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Null,
    Terminal,
    Pipe,
}

/// From the caller, after [`Event::Started`]. Closing the connection ends the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// The terminal has its modes and size. A command with a terminal waits for this.
    Proceed,
    Signal(i32),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    /// Before the start, if the command may ask anything of the caller's terminal.
    Rights(Vec<TerminalRight>),
    /// Comes with the terminal's master if there is a terminal, then the view of the file if one was made.
    Started,
    Stopped,
    /// For the person who is waiting.
    Notice(String),
    /// Just before the end, if it was refused anything.
    Denied(Denied),
    /// Just before the end, with `explain`. The host may not have these paths either.
    Missed {
        paths: Vec<Miss>,
        is_cut_short: bool,
    },
    /// Just before the end, if the Node has its workspace to look over. `session.wait` returns when it has.
    Review(SessionId),
    Ended(End),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Exited(u8),
    Signalled(i32),
    TimedOut,
}
