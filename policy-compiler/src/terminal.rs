//! Settles what a Session may ask of the user's terminal.

use maia_plan::{Origin, TerminalRight};

use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::files::Asked;

pub(crate) const FLAG: &str = "terminal-allow";

pub(crate) type TerminalRules = Vec<(TerminalRight, Origin)>;

pub(crate) fn parse_right(text: &str) -> Result<TerminalRight, Problem> {
    TerminalRight::ALL.into_iter().find(|right| right.name() == text.trim()).ok_or_else(|| {
        let names = TerminalRight::ALL.map(TerminalRight::name).join(", ");
        Problem::new(
            format!("{text:?} is nothing that a terminal can be allowed"),
            format!("write one of: {names}"),
        )
    })
}

fn has(rules: &TerminalRules, right: TerminalRight) -> bool {
    rules.iter().any(|(known, _)| *known == right)
}

pub(crate) fn settle_terminal(asked: Asked, diagnostics: &mut Diagnostics) -> TerminalRules {
    let Asked { chain, narrowings, flagged, ceiling } = asked;
    let own = [&chain.trusted.terminal[..], &flagged.terminal].concat();
    let mut admitted = Vec::new();
    for narrowing in narrowings {
        for (right, origin) in narrowing.profile.terminal.iter().filter(|(right, _)| !has(&own, *right)) {
            if narrowing.is_admitted() {
                admitted.push((*right, origin.clone()));
            } else {
                narrowing.refuse(origin, right.describe().into(), diagnostics);
            }
        }
    }
    let is_bounded = ceiling.closed.is_some() || ceiling.profile.speaks_of_terminal;
    let mut rules = TerminalRules::new();
    for (right, origin) in own.into_iter().chain(admitted) {
        if is_bounded && !has(&ceiling.profile.terminal, right) {
            let message = format!("the Node's ceiling does not let a Session {}", right.describe());
            let problem = Problem::new(message, "remove the rule, or raise the ceiling in config.jsonc");
            diagnostics.push_about(Subject::Ceiling, &origin, problem);
        } else if !has(&rules, right) {
            rules.push((right, origin));
        }
    }
    rules
}
