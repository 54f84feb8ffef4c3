//! Results and errors, for people and for programs.

mod diagnostics;
pub(crate) mod metrics;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod status;
pub(crate) mod views;

use std::io::{self, ErrorKind, IsTerminal, Write};

use maia_api::{Error, Operation, Reply, word};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Printer {
    Text,
    Json,
}

#[derive(Serialize)]
struct Named<'a, T> {
    command: &'a str,
    #[serde(flatten)]
    fields: T,
}

impl Printer {
    pub(crate) fn new(is_json: bool) -> Self {
        if is_json { Self::Json } else { Self::Text }
    }

    pub(crate) fn result<O: Operation>(
        self,
        result: &O::Output,
        view: impl FnOnce(&O::Output) -> String,
    ) -> Result<(), Error> {
        self.named(O::METHOD.name(), result, || view(result))
    }

    /// For what is not a method's own result.
    pub(crate) fn named(
        self,
        command: &str,
        fields: impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        let text = match self {
            Self::Text => text(),
            Self::Json => json_line(&Reply(Ok(Named { command, fields }))),
        };
        emit(text.as_bytes())
    }

    pub(crate) fn error(self, error: &Error) {
        let text = match self {
            Self::Json => json_line(&Reply::<()>(Err(error.clone()))),
            Self::Text if error.diagnostics.is_empty() => {
                format!(
                    "maia: {} [{}]\n  next: {}\n",
                    plain(&error.message),
                    word(error.code),
                    plain(&error.next_step)
                )
            }
            Self::Text => {
                let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                let count = error.diagnostics.len();
                let summary = format!(
                    "maia: {count} error{} [{}]\n",
                    if count == 1 { "" } else { "s" },
                    word(error.code)
                );
                diagnostics::render(&error.diagnostics, is_coloured) + &summary
            }
        };
        // There is nowhere left to report that this failed.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data") + "\n"
}

pub(crate) fn emit(bytes: &[u8]) -> Result<(), Error> {
    let mut output = io::stdout();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::during("write the result")),
    }
}

pub(crate) fn notice(text: &str) {
    let _ = writeln!(io::stderr(), "maia: {text}");
}

/// Paths, profiles and titles come from anywhere, so their control characters must not reach a terminal.
pub(crate) fn plain(text: &str) -> String {
    let is_active = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().fold(String::with_capacity(text.len()), |mut shown, letter| {
        if is_active(letter) {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
        shown
    })
}
