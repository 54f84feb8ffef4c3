//! Changes that are previewed, and then confirmed by a person or by a script.

use std::io::{self, IsTerminal, Read};

use maia_api::{Caller, Code, Confirmation, Error, Operation, Preview, Reply, Request};
use maia_policy_compiler::sha256;
use serde::Deserialize;
use serde_json::Value;

use super::{Console, call, change_request};
use crate::Result;
use crate::arguments::{Changing, Confirming, Consent};
use crate::node::Client;
use crate::print::views;

const MOST_PREVIEW_BYTES: u64 = 16 << 20;

impl Console {
    /// `input` is missing only with `--confirm-stdin`, and is then the preview's.
    pub(super) fn confirmed<O: Operation>(
        self,
        input: Option<O>,
        caller: Option<Caller>,
        terms: Confirming,
        view: impl FnOnce(&O::Output) -> String,
    ) -> Result<()> {
        self.confirm(input, caller, terms)?.map_or(Ok(()), |done| self.printer.result::<O>(&done, view))
    }

    /// `None` where only the preview was asked for, which has been printed.
    pub(super) fn confirm<O: Operation>(
        self,
        input: Option<O>,
        caller: Option<Caller>,
        terms: Confirming,
    ) -> Result<Option<O::Output>> {
        let Confirming { consent: Consent { yes, dry_run, confirm_stdin }, changing } = terms;
        let request = match input {
            input if confirm_stdin => piped(input, caller, changing)?,
            None => unreachable!("the parser requires it"),
            Some(input) if dry_run => {
                return self.show_preview::<O>(&preview(&Request::new(input, caller))?).map(|()| None);
            }
            Some(input) => Request {
                confirmation: yes.then_some(Confirmation::Yes),
                ..change_request(input, caller, changing)
            },
        };

        // Tried first as it is, because a command that was done before needs no new consent.
        match call(request.clone()) {
            Err(error) if error.code == Code::ConfirmationRequired && self.can_ask() => ask(request),
            done => done,
        }
        .map(Some)
    }

    pub(super) fn can_ask(self) -> bool {
        self.may_ask && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    pub(super) fn show_preview<O: Operation>(self, preview: &Preview<impl serde::Serialize>) -> Result<()> {
        self.printer
            .named(O::METHOD.name(), preview, || views::preview(preview) + "Nothing has been changed.\n")
    }
}

fn preview<O: Operation>(request: &Request<O>) -> Result<Preview<Value>> {
    Client::default().call(|| Request { dry_run: true, command_id: None, ..request.clone() })
}

fn ask<O: Operation>(request: Request<O>) -> Result<O::Output> {
    let mut agreed = None;
    loop {
        // A person may take longer than a preview lasts. What they agreed to holds while the effects are the same.
        let preview = preview(&request)?;
        if agreed.as_ref() == Some(&preview.effects) {
            return call(Request {
                confirmation: Some(Confirmation::Token(preview.confirmation)),
                ..request
            });
        }
        let lead = if agreed.is_some() { "What it would do has changed.\n" } else { "" };
        ask_person(&format!("{lead}{}", views::preview(&preview)))?;
        agreed = Some(preview.effects);
    }
}

pub(super) fn ask_person(effects: &str) -> Result<()> {
    ask_yes_or_no(&format!("{effects}Go ahead?"))
}

pub(super) fn ask_yes_or_no(question: &str) -> Result<()> {
    // What was typed before the question is no answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    eprint!("{question} [y/N] ");
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let is_agreed = matches!(&*answer.trim().to_lowercase(), "y" | "yes");
    if is_agreed {
        Ok(())
    } else {
        Err(Error::new(Code::Declined, "nothing has been changed", "answer y to go ahead"))
    }
}

/// Its input and its confirmation.
pub(super) fn read_preview<O: Operation>() -> Result<(O, String)> {
    #[derive(Deserialize)]
    struct Printed {
        command: String,
        input: Value,
        confirmation: String,
    }
    let wrong = |why: String| {
        let next_step = "pipe in the output of the same command with `--json` and `--dry-run`";
        Error::invalid(format!("standard input is not a preview of {}: {why}", O::METHOD.name()), next_step)
    };
    let read = serde_json::from_reader(io::BufReader::new(io::stdin().take(MOST_PREVIEW_BYTES)));
    let Reply::<Printed>(printed) = read.map_err(|error| wrong(error.to_string()))?;
    let Printed { command, input: previewed, confirmation } = printed?;
    if command != O::METHOD.name() {
        return Err(wrong(format!("it is of {command}")));
    }
    Ok((serde_json::from_value(previewed).map_err(|error| wrong(error.to_string()))?, confirmation))
}

fn piped<O: Operation>(input: Option<O>, caller: Option<Caller>, changing: Changing) -> Result<Request<O>> {
    let (previewed, confirmation) = read_preview()?;
    let input = input.unwrap_or(previewed);
    // So that one preview acts once, however often it is piped in.
    let command_id = changing.command_id.or(format!("preview_{:.32}", sha256(&confirmation)).parse().ok());
    Ok(Request {
        command_id,
        confirmation: Some(Confirmation::Token(confirmation)),
        ..Request::new(input, caller)
    })
}
