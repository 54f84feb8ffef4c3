//! The Node's settings: `config.jsonc`, and the `MAIA_NODE_*` variables that override it.

use std::path::PathBuf;
use std::time::Duration;

use maia_plan::Origin;

use crate::ceiling::Ceiling;
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::host::{Entry, Facts, Host};
use crate::jsonc::Document;
use crate::resolve::Context;
use crate::values::{parse_duration, parse_number, parse_size};

/// In the Node's state folder.
const SETTINGS_FILE: &str = "config.jsonc";
pub(crate) const CEILING: &str = "ceiling";

/// Those that are read once, when the Node starts. The ceiling is read at each launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// For each Session.
    pub max_output_bytes: u64,
    pub max_events: u64,
    pub event_retention: Duration,
}

const DEFAULTS: Settings = Settings {
    max_output_bytes: 16 << 20,
    max_events: 1_000_000,
    event_retention: Duration::from_hours(30 * 24),
};

type Apply = fn(&mut Settings, &str) -> Result<(), Problem>;

/// Each setting's key and variable.
const TABLE: [(&str, &str, Apply); 3] = [
    ("maxOutput", "MAIA_NODE_MAX_OUTPUT", |settings, text| {
        let bytes = Some(parse_size(text)?).filter(|bytes| (1 << 10..=1 << 40).contains(bytes));
        bytes.map(|it| settings.max_output_bytes = it).ok_or_else(|| out_of_range(text, "1KiB to 1TiB"))
    }),
    ("maxEvents", "MAIA_NODE_MAX_EVENTS", |settings, text| {
        let count = Some(parse_number(text)?).filter(|it| it.fract() == 0.0 && (1.0..=1e12).contains(it));
        count.map(|it| settings.max_events = it as u64).ok_or_else(|| out_of_range(text, "1 to 1e12"))
    }),
    ("eventRetention", "MAIA_NODE_EVENT_RETENTION", |settings, text| {
        let age = Some(parse_duration(text)?).filter(|age| age.as_secs() > 0);
        age.map(|it| settings.event_retention = it).ok_or_else(|| out_of_range(text, "1s up"))
    }),
];

fn out_of_range(text: &str, range: &str) -> Problem {
    Problem::new(format!("{text:?} is out of range"), format!("write a value from {range}"))
}

/// `host` has the Node's own variables. The ceiling is checked too.
pub fn read_settings(host: &dyn Host, facts: &Facts) -> Result<Settings, Diagnostics> {
    let (context, mut found, mut settings) = (Context { host, facts }, Diagnostics::default(), DEFAULTS);
    Ceiling::load(context, &mut found);
    if let Some((document, _)) = open(context, &mut found) {
        for property in document.parse(&mut found).into_iter().flat_map(|object| object.properties) {
            let Some((key, _, apply)) = TABLE.iter().find(|(key, ..)| *key == property.name.as_str()) else {
                continue;
            };
            let wrong_kind = Problem::new(format!("\"{key}\" must be a number or a string"), "write one");
            let applied =
                Document::scalar(&property.value).map_or(Err(wrong_kind), |it| apply(&mut settings, it));
            found.keep(&document.origin(&property.value), applied);
        }
    }
    for (_, variable, apply) in TABLE {
        if let Some(text) = context.variable(variable) {
            found.keep(&Origin::Flag(variable.into()), apply(&mut settings, &text.to_string_lossy()));
        }
    }
    let mut diagnostics = Diagnostics::default();
    diagnostics.append_about(Subject::Settings, found);
    if diagnostics.is_empty() { Ok(settings) } else { Err(diagnostics) }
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
