//! What is wrong with a policy, where, and what to do about it.

use std::ops::Range;

use maia_plan::{FilePosition, Origin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of a long line is quoted on each side of the fault.
const CONTEXT_BYTES: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostic {
    pub subject: Subject,
    pub message: String,
    pub suggestion: String,
    /// The flag at fault, if it is not a file.
    pub flag: Option<String>,
    pub location: Option<Location>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// A profile or a flag is wrong in itself.
    Policy,
    /// A repository's profile asks for more than the Session would have without it.
    Widening,
    /// A rule asks for more than the Node's ceiling.
    Ceiling,
    /// The Connection is disabled, or not granted here.
    Connection,
    /// The Node's settings are wrong.
    Settings,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub file: String,
    pub line: usize,
    /// The line, cut short if it is long.
    pub excerpt: String,
    /// The bytes of `excerpt` that are at fault.
    pub span: Range<usize>,
}

impl Location {
    fn new(position: &FilePosition) -> Self {
        let FilePosition { path, text, span, line } = position;
        let start = text.floor_char_boundary(span.start);
        let before = &text[text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start];
        let after = &text[start..text.floor_char_boundary(start + 2 * CONTEXT_BYTES)];
        let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let after = after.split(['\n', '\r']).next().unwrap_or_default();
        Self {
            file: path.display().to_string(),
            line: *line,
            excerpt: format!("{before}{after}"),
            span: before.len()..before.len() + after.floor_char_boundary(span.len()),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn push(&mut self, origin: &Origin, problem: Problem) {
        self.push_about(Subject::Policy, origin, problem);
    }

    pub(crate) fn push_about(&mut self, subject: Subject, origin: &Origin, problem: Problem) {
        let (flag, location) = match origin {
            Origin::BuiltIn(_) | Origin::Grant(_) => (None, None),
            Origin::Flag(flag) => (Some(flag.to_string()), None),
            Origin::File(position) => (None, Some(Location::new(position))),
        };
        let Problem { message, suggestion } = problem;
        self.0.push(Diagnostic { subject, message, suggestion, flag, location });
    }

    /// Notes the problem, if there is one, and carries on.
    pub(crate) fn keep<T>(&mut self, origin: &Origin, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(origin, problem)).ok()
    }

    pub(crate) fn append_about(&mut self, subject: Subject, other: Self) {
        self.0.extend(other.0.into_iter().map(|diagnostic| Diagnostic { subject, ..diagnostic }));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of each file's lines, each one once.
    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        self.0.sort_by(|left, right| {
            let [left, right] = [left, right].map(|it| it.location.as_ref().map(|at| (&at.file, at.line)));
            left.cmp(&right)
        });
        self.0.dedup();
        self.0
    }
}

/// A diagnostic that does not know its place yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub suggestion: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self { message: message.into(), suggestion: suggestion.into() }
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    const LONGEST_NAME: usize = 255;
    if word.len() > LONGEST_NAME {
        return None;
    }
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= word.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
