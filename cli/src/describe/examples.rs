//! The examples in each command's help. They are added only when help is asked for.

use clap::Command;

/// Each line is shown under the last `maia` command in it.
const LINES: &str = include_str!("examples.txt");

fn invocation(line: &str) -> Option<&str> {
    line.rfind("maia ").map(|at| &line[at..])
}

/// With those of the commands under it. The parser must have been built, which gives each its whole name.
pub(super) fn of(command: &Command) -> Vec<&'static str> {
    let name = command.get_bin_name().unwrap_or(command.get_name());
    let is_own = |line: &&str| {
        let rest = invocation(line).and_then(|it| it.strip_prefix(name));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    LINES.lines().filter(is_own).collect()
}

pub(super) fn added_to(command: Command) -> Command {
    let lines = of(&command);
    let shown = if command.has_subcommands() { &lines[..1] } else { &lines };
    let text = format!("Example: {}", shown.join("\n         "));
    command.mut_subcommands(added_to).after_help(text)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::arguments::Arguments;
    use crate::describe::{leaves, parser};

    #[test]
    fn every_command_has_one_and_each_parses() {
        for leaf in leaves(&parser()) {
            assert!(!of(leaf).is_empty(), "{:?} has no example", leaf.get_bin_name());
        }
        for line in LINES.lines().filter(|it| !it.is_empty()) {
            let words = shlex::split(invocation(line).unwrap()).unwrap();
            let words = words.into_iter().take_while(|it| !it.starts_with(['<', '>']));
            Arguments::try_parse_from(words).map(drop).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
