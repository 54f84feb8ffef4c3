//! The Node's settings: `config.jsonc`, and the `MAIA_NODE_*` variables that override it.

use std::path::PathBuf;

use maia_plan::Origin;

use crate::ceiling::Ceiling;
use crate::diagnostic::{Diagnostics, Problem, Subject, nearest};
use crate::host::{Entry, Facts, Host};
use crate::jsonc::Document;
use crate::resolve::Context;
use crate::settings_table::{DEFAULTS, Settings, TABLE};

/// In the Node's state folder.
const SETTINGS_FILE: &str = "config.jsonc";
const VARIABLE_PREFIX: &str = "MAIA_NODE_";
pub(crate) const CEILING: &str = "ceiling";

/// `host` has the Node's own variables. The ceiling is checked too.
pub fn read_settings(host: &dyn Host, facts: &Facts) -> Result<Settings, Diagnostics> {
    let (context, mut found, mut settings) = (Context { host, facts }, Diagnostics::default(), DEFAULTS);
    Ceiling::load(context, &mut found);
    if let Some((document, _)) = open(context, &mut found) {
        for property in document.parse(&mut found).into_iter().flat_map(|object| object.properties) {
            let Some((key, _, apply)) = TABLE.iter().find(|(key, ..)| *key == property.name.as_str()) else {
                continue;
            };
            let wrong_kind =
                Problem::new(format!("\"{key}\" must be a number, a string, true or false"), "write one");
            let applied = Document::scalar(&property.value)
                .map_or(Err(wrong_kind), |it| apply(&mut settings, it).map_err(naming(key)));
            found.keep(&document.origin(&property.value), applied);
        }
    }
    for (key, variable, apply) in TABLE {
        if let Some(text) = context.variable(variable) {
            found.keep(
                &Origin::BuiltIn("the Node's variables"),
                apply(&mut settings, &text.to_string_lossy()).map_err(naming(&format!("{variable} ({key})"))),
            );
        }
    }
    let mut diagnostics = Diagnostics::default();
    diagnostics.append_about(Subject::Settings, found);
    if diagnostics.is_empty() { Ok(settings) } else { Err(diagnostics) }
}

/// Refuses a name that is a slip for a setting's variable, because that setting would be ignored.
pub fn check_variable_names(names: impl Iterator<Item: AsRef<str>>) -> Result<(), Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    let known = TABLE.map(|(_, variable, _)| variable.trim_start_matches(VARIABLE_PREFIX));
    for name in names {
        let Some(rest) = name.as_ref().strip_prefix(VARIABLE_PREFIX) else { continue };
        if let Some(meant) = nearest(rest, known).filter(|meant| *meant != rest) {
            let problem = Problem::new(
                format!("{} is no setting", name.as_ref()),
                format!("did you mean {VARIABLE_PREFIX}{meant}?"),
            );
            diagnostics.push_about(Subject::Settings, &Origin::BuiltIn("the Node's variables"), problem);
        }
    }
    if diagnostics.is_empty() { Ok(()) } else { Err(diagnostics) }
}

fn naming(key: &str) -> impl FnOnce(Problem) -> Problem {
    move |problem| Problem { message: format!("{key}: {}", problem.message), ..problem }
}

/// The settings file and its real path, if there is one.
pub(crate) fn open(context: Context, diagnostics: &mut Diagnostics) -> Option<(Document, PathBuf)> {
    let origin = Origin::BuiltIn("the Node's settings");
    let file = diagnostics.keep(&origin, context.resolve(&context.facts.state.join(SETTINGS_FILE)))?;
    if file.entry == Entry::Missing && file.links.is_empty() {
        return None;
    }
    if context.session_could_write(&file.path) {
        diagnostics.push(&origin, could_be_rewritten());
    }
    Some((diagnostics.keep(&origin, Document::read(context.host, &file.path))?, file.path))
}

/// What is wrong with the key `name`, after the keys `before` it.
pub(crate) fn check_key(name: &str, mut before: impl Iterator<Item: AsRef<str>>) -> Result<(), Problem> {
    let known: Vec<_> = std::iter::once(CEILING).chain(TABLE.map(|(key, ..)| key)).collect();
    if !known.contains(&name) {
        let suggestion = format!("the settings are: {}", known.join(", "));
        Err(Problem::new(format!("unknown setting {name:?}"), suggestion))
    } else if before.any(|earlier| earlier.as_ref() == name) {
        Err(Problem::new(format!("{name:?} is given twice"), "merge the two into one"))
    } else {
        Ok(())
    }
}

pub(crate) fn could_be_rewritten() -> Problem {
    Problem::new(
        "the ceiling is read from a file that a Session could have written",
        "keep config.jsonc, and any profile that it names, in Maia's state folder itself",
    )
}
