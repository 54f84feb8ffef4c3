//! Writes `docs/reference.md` when MAIA_REWRITE is set, and otherwise checks it.

use std::fs;

use clap::{Arg, Command};

use super::{examples, leaves, parser};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md");
const POLICY: &str = "Policy";
const OPENING: &str = "# Command reference

This page is generated from the program, which gives the same text with `maia help COMMAND`.
[Scripting](scripting.md) has the JSON, the exit statuses and the previews.
";

fn spelled(argument: &Arg) -> String {
    let short = argument.get_short().map(|it| format!("-{it}, ")).unwrap_or_default();
    format!("`{short}{}`", argument.to_string().replace('|', "\\|"))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let row = |argument: &Arg| {
        let choices =
            argument.get_possible_values().into_iter().filter(|_| argument.get_action().takes_values());
        let choices = Vec::from_iter(choices.map(|it| format!("`{}`", it.get_name()))).join(", ");
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default().replace('*', "\\*");
        let parts = Vec::from_iter([help, choices].into_iter().filter(|it| !it.is_empty()));
        format!("| {} | {} |\n", spelled(argument), parts.join(". "))
    };
    let rows = String::from_iter(arguments.map(row));
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn entry(command: &Command, shared: &[&Arg]) -> String {
    let is_shared = |it: &&Arg| {
        shared.iter().any(|other| (other.get_id(), other.get_help()) == (it.get_id(), it.get_help()))
    };
    let arguments = command.get_arguments().filter(|it| !it.is_global_set() && it.get_id() != "help");
    let (common, own): (Vec<_>, Vec<_>) = arguments.partition(is_shared);
    let (policy, others): (Vec<_>, Vec<_>) =
        common.into_iter().partition(|it| it.get_help_heading() == Some(POLICY));
    let mut also = Vec::from_iter(others.iter().filter_map(|it| Some(format!("`--{}`", it.get_long()?))));
    also.extend((!policy.is_empty()).then(|| "the [policy flags](#policy-flags)".into()));
    let also = if also.is_empty() { String::new() } else { format!(" It also takes {}.", also.join(", ")) };
    let (name, about) = (command.get_bin_name().unwrap(), command.get_about().unwrap());
    let examples = examples::of(command).join("\n    ");
    format!("\n### `{name}`\n\n{about}.{also}\n\n    {examples}\n{}", table(own.into_iter()))
}

fn page() -> String {
    let parser = parser();
    let find =
        |words: &[&str]| words.iter().fold(&parser, |scope, word| scope.find_subcommand(word).unwrap());
    let policy =
        Vec::from_iter(find(&["exec"]).get_arguments().filter(|it| it.get_help_heading() == Some(POLICY)));
    let flags =
        |words| find(words).get_arguments().filter(|it| it.get_long().is_some() && it.get_id() != "help");
    let mut common = Vec::from_iter(flags(&["hold", "release"]));
    common.extend(flags(&["project", "list"]).filter(|it| !it.is_global_set()));
    let shared = [&policy[..], &common].concat();
    let entries = String::from_iter(leaves(&parser).into_iter().map(|it| entry(it, &shared)));
    format!(
        "{OPENING}\n## Shared flags\n\nEvery command takes `--json`, `--no-input` and `--schema`.\n{}\n## Policy flags\n{}\n## Commands\n{entries}",
        table(common.into_iter()),
        table(policy.into_iter()),
    )
}

#[test]
fn the_reference_is_current() {
    if std::env::var_os("MAIA_REWRITE").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page(),
        "run `MAIA_REWRITE=1 cargo test --workspace --lib reference`"
    );
}
