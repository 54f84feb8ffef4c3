//! Results and errors, for people and for programs.

mod diagnostics;
pub(crate) mod status;
pub(crate) mod views;

use std::io::{self, ErrorKind, IsTerminal, Write};

use maia_api::Error;
use serde::Serialize;

#[derive(Clone, Copy)]
pub(crate) enum Printer {
    Text,
    Json,
}

#[derive(Serialize)]
struct Success<'a, T> {
    ok: bool,
    result: Named<'a, T>,
}

#[derive(Serialize)]
struct Named<'a, T> {
    command: &'a str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
struct Failure<'a> {
    ok: bool,
    error: &'a Error,
}

impl Printer {
    pub(crate) fn new(is_json: bool) -> Self {
        if is_json { Self::Json } else { Self::Text }
    }

    pub(crate) fn result(
        self,
        command: &str,
        fields: impl Serialize,
        text: impl Into<String>,
    ) -> Result<(), Error> {
        let text = match self {
            Self::Text => text.into(),
            Self::Json => json_line(&Success { ok: true, result: Named { command, fields } }),
        };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(Error::during("write the result")),
        }
    }

    pub(crate) fn error(self, error: &Error) {
        let text = match self {
            Self::Json => json_line(&Failure { ok: false, error }),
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

/// An enum's name, as JSON has it.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// Paths and profiles come from repositories, so their control characters must not reach a terminal.
fn plain(text: &str) -> String {
    let is_active = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|letter| if is_active(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}
