//! `maia help` and `--schema`: the parser's account of each command, joined to its operation's.

mod examples;
#[cfg(test)]
mod reference;

use std::ffi::OsString;

use clap::{Arg, Command, CommandFactory};
use maia_api::node::{Commands, Help};
use maia_api::schemars::schema_for;
use maia_api::{Error, Kind, Method, Preview};
use serde_json::{Value, json};

use crate::Result;
use crate::arguments::Arguments;
use crate::print::{Printer, status};

/// The whole of it, which is slow to make.
pub(crate) fn parser() -> Command {
    let mut parser = Arguments::command();
    parser.build();
    examples::added_to(parser)
}

/// The commands that have none under them.
fn leaves(command: &Command) -> Vec<&Command> {
    if command.has_subcommands() {
        command.get_subcommands().flat_map(leaves).collect()
    } else {
        vec![command]
    }
}

fn words_of(command: &Command) -> Vec<&str> {
    command.get_bin_name().unwrap_or_default().split(' ').skip(1).collect()
}

fn method_of(words: &[&str]) -> Option<Method> {
    match words {
        ["ps"] => Some(Method::SessionList),
        ["attach"] | ["session", "attach"] => Some(Method::TerminalAttach),
        ["why"] => Some(Method::SessionDenials),
        _ => Method::named(&words.join(".")),
    }
}

/// Before the real parse, because with `--schema` no argument is required. Returns the exit status.
pub(crate) fn schema_if_asked(words: &[OsString]) -> Option<u8> {
    words.iter().take_while(|word| *word != "--").find(|word| *word == "--schema")?;
    let matches = Arguments::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let is_set = |flag| matches.try_get_one(flag).is_ok_and(|value| value == Some(&true));
    if !is_set("schema") {
        return None;
    }
    let path = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let printer = Printer::new(is_set("json"));
    let printed = print_schema(&Vec::from_iter(path.map(|(name, _)| name)), printer);
    Some(
        printed.inspect_err(|error| printer.error(error)).map_or_else(|error| status::of(error.code), |()| 0),
    )
}

fn print_schema(words: &[&str], printer: Printer) -> Result<()> {
    let unnamed =
        || Error::invalid("--schema needs a whole command", "name one, as in `maia session create --schema`");
    let method = method_of(words).ok_or_else(unnamed)?;
    let (input, output) = method.schemas();
    let preview = (method.kind() == Kind::Confirmed).then(|| schema_for!(Preview<Value>));
    let schemas = json!({
        "method": method.name(),
        "kind": method.kind(),
        "summary": method.summary(),
        "audience": method.audience(),
        "input": input,
        "output": output,
        "preview": preview,
        "error": schema_for!(Error),
    });
    printer.named(method.name(), &schemas, || format!("{schemas:#}\n"))
}

pub(crate) fn help(words: &[String], printer: Printer) -> Result<()> {
    let parser = parser();
    let command = words.iter().try_fold(&parser, |scope, word| scope.find_subcommand(word));
    let unknown =
        || Error::invalid(format!("there is no command {:?}", words.join(" ")), "`maia help` lists them");
    let command = command.ok_or_else(unknown)?;
    let commands =
        leaves(command).into_iter().filter(|_| printer == Printer::Json).filter_map(account).collect();
    printer.result::<Help>(&Commands { commands }, |_| command.clone().render_help().to_string())
}

fn account(command: &Command) -> Option<Value> {
    let words = words_of(command);
    let method = method_of(&words)?;
    Some(json!({
        "name": words.join(" "),
        "method": method.name(),
        "kind": method.kind(),
        "summary": method.summary(),
        "usage": command.clone().render_usage().to_string().trim_start_matches("Usage: "),
        "arguments": Vec::from_iter(command.get_arguments().filter(|it| !it.is_hide_set()).map(argument)),
        "examples": examples::of(command),
    }))
}

fn argument(argument: &Arg) -> Value {
    let takes_value = argument.get_action().takes_values();
    let choices = argument.get_possible_values().into_iter().filter(|_| takes_value);
    json!({
        "flag": argument.get_long().map(|name| format!("--{name}")),
        "value": argument.get_value_names().and_then(|names| names.first()).filter(|_| takes_value).map(|it| it.as_str()),
        "choices": Vec::from_iter(choices.map(|choice| choice.get_name().to_owned())),
        "required": argument.is_required_set(),
        "repeats": matches!(argument.get_action(), clap::ArgAction::Append),
        "help": argument.get_help().map(ToString::to_string),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_methods_match() {
        let check = |command: &Command| {
            let words = words_of(command);
            let method = method_of(&words).unwrap_or_else(|| panic!("{words:?} has no method"));
            let (kind, has) =
                (method.kind(), |flag| command.get_arguments().any(|it| it.get_long() == Some(flag)));
            assert!(has("dry-run") == (kind == Kind::Confirmed) || kind == Kind::Local, "{words:?}");
            assert!(has("command-id") || !matches!(kind, Kind::Change | Kind::Confirmed), "{words:?}");
            method
        };
        let found = Vec::from_iter(leaves(&parser()).into_iter().map(check));
        assert_eq!(Vec::from_iter(Method::all().filter(|method| !found.contains(method))), []);
    }
}
