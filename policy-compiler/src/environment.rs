//! Which variables a Session gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use maia_plan::{Origin, base};

use crate::agent::{AgentRules, FOR_CONNECTION};
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::profile::VariableRule;
use crate::resolve::Context;

/// They describe the terminal, the locale and where toolchains are. None customarily holds a secret.
#[rustfmt::skip]
const PASSED: &[&str] = &[
    "PATH", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "EDITOR", "VISUAL", "PAGER", "LESS", "SOURCE_DATE_EPOCH",
    "TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE",
    "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",
    "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME", "LOCALE_ARCHIVE",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    "RUSTUP_TOOLCHAIN", "RUST_BACKTRACE", "PYENV_VERSION", "RBENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX",
];

const FALLBACK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) type Environment = BTreeMap<OsString, (OsString, Origin)>;

fn is_passed_by_default(name: &OsStr) -> bool {
    PASSED.iter().any(|passed| passed.as_bytes() == name.as_bytes())
}

/// `rules` are the user's, and the last one for a name wins. `located` say where the Session's tools are.
pub(crate) fn build(
    Context { host, facts }: Context,
    located: Vec<(&'static str, OsString)>,
    rules: &[&VariableRule],
    ceiling: &[VariableRule],
    diagnostics: &mut Diagnostics,
) -> Environment {
    let own = [
        ("PATH", FALLBACK_PATH.into()),
        ("HOME", facts.home.clone().into()),
        ("PWD", facts.folder.clone().into()),
        ("USER", facts.user_name.clone().into()),
        ("LOGNAME", facts.user_name.clone().into()),
        ("MAIA_SUMMARY", base::SUMMARY_FILE.into()),
    ];
    let own = own
        .into_iter()
        .chain(located)
        .map(|(name, value)| (name.into(), (value, Origin::BuiltIn("set by Maia"))));
    let passed = PASSED.iter().filter_map(|name| Some((name.into(), host.variable(name.as_ref())?)));
    let passed = passed.map(|(name, value)| (name, (value, Origin::BuiltIn("passed by default"))));
    let mut environment: Environment = own.chain(passed).collect();

    let bounds: BTreeMap<_, _> = ceiling.iter().map(|rule| (&rule.name, rule)).collect();
    let passable = ceiling.iter().find(|rule| rule.value.is_none());
    for rule in rules {
        let name = rule.name.display();
        let excess = match (bounds.get(&rule.name), passable) {
            (Some(fixed), _) if fixed.value.is_some() && fixed.value != rule.value => {
                Some(format!("the Node's ceiling sets {name} ({})", fixed.origin))
            }
            (None, Some(list)) if !is_passed_by_default(&rule.name) => {
                Some(format!("the Node's ceiling does not list {name} ({})", list.origin))
            }
            _ => None,
        };
        if let Some(message) = excess {
            diagnostics.push_about(Subject::Ceiling, &rule.origin, Problem::new(message, "remove the rule"));
        }
    }
    for rule in rules.iter().copied().chain(ceiling.iter().filter(|rule| rule.value.is_some())) {
        match rule.value.clone().or_else(|| host.variable(&rule.name)) {
            Some(value) if value.as_bytes().contains(&0) => {
                diagnostics.push(&rule.origin, Problem::new("this holds a NUL character", "remove it"));
            }
            Some(value) => drop(environment.insert(rule.name.clone(), (value, rule.origin.clone()))),
            None => {}
        }
    }
    environment
}

/// The rules of a repository's profile that would give the Session something that `granted` does not.
pub(crate) fn additions<'a>(rules: &'a [VariableRule], granted: &[&VariableRule]) -> Vec<&'a VariableRule> {
    let granted: BTreeMap<_, _> = granted.iter().map(|rule| (&rule.name, &rule.value)).collect();
    let is_granted = |rule: &VariableRule| match granted.get(&rule.name) {
        Some(value) => **value == rule.value,
        None => rule.value.is_none() && is_passed_by_default(&rule.name),
    };
    rules.iter().filter(|rule| !is_granted(rule)).collect()
}

/// A rule of the user's wins over a switch for the agent's program, and cannot stand beside a Connection's variable.
pub(crate) fn provide(environment: &mut Environment, agent: &AgentRules, diagnostics: &mut Diagnostics) {
    for (name, value, origin) in &agent.variables {
        let (_, settled) = environment.entry(name.into()).or_insert((value.clone(), origin.clone()));
        if settled != origin && *origin == Origin::BuiltIn(FOR_CONNECTION) {
            diagnostics
                .push(settled, Problem::new(format!("the Connection sets {name}"), "remove one of the two"));
        }
    }
}
