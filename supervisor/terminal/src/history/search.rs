//! Looks for a pattern in all that has been printed, and then in what is added.

use maia_api::Error;
use maia_api::terminal::{Cursor, Match};
use regex::{Regex, RegexBuilder};

use super::Transcript;
use super::transcript::already_read;
use crate::screen::Grid;

/// Of the text that was searched already, in which a match may begin.
const OVERLAP_BYTES: u64 = 8 << 10;
const LONGEST_SHOWN: usize = 4 << 10;
const LARGEST_PATTERN_BYTES: usize = 2 << 20;

pub struct Search {
    pattern: Regex,
    after: Option<Cursor>,
    /// Final text before this has no match.
    searched: Option<u64>,
}

impl Search {
    pub fn new(pattern: &str, after: Option<Cursor>) -> Result<Self, Error> {
        let built = RegexBuilder::new(pattern).multi_line(true).size_limit(LARGEST_PATTERN_BYTES).build();
        let pattern = built.map_err(|error| {
            let why = error.to_string();
            let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::invalid(
                format!("that is not a regular expression: {why}"),
                "put a backslash before each of \\.+*?()|[]{}^$ that is plain text",
            )
        })?;
        Ok(Self { pattern, after, searched: None })
    }

    pub(crate) fn after(&self) -> Option<Cursor> {
        self.after
    }

    pub(crate) fn look(&mut self, transcript: &Transcript, grid: &mut Grid) -> Option<Match> {
        let (ring, after) = (&transcript.ring, self.after.filter(|it| transcript.is_of_this_run(it)));
        let least = self.searched.map_or_else(|| ring.start(), |end| end.saturating_sub(OVERLAP_BYTES));
        let least = after.map_or(least, |after| after.offset.max(least));
        // With the letter before, so that `^` and `\b` mean what they would in the whole.
        let start = ring.boundary(least.saturating_sub(4));
        let mut text = ring.read(start, usize::MAX);
        let final_bytes = text.len();
        text += &transcript.unfinished(grid);
        self.searched = Some(ring.end());

        let mut from = text.ceil_char_boundary(least.saturating_sub(start) as usize);
        from += after
            .filter(|it| it.offset == start + from as u64)
            .and_then(|it| already_read(it, &text[from..]))
            .unwrap_or(0);
        if let Some(found) = self.pattern.find_at(&text, from) {
            let end = found.end();
            let cursor = transcript
                .cursor(start + end.min(final_bytes) as u64, text.get(final_bytes..end).unwrap_or_default());
            return Some(describe(&text, found, cursor));
        }
        let screen = (self.after.is_none() && !grid.is_flooded()).then(|| grid.text())?;
        self.pattern.find(&screen).map(|found| describe(&screen, found, transcript.end(grid)))
    }
}

fn describe(text: &str, found: regex::Match, cursor: Cursor) -> Match {
    let cut = |text: &str| text[..text.floor_char_boundary(LONGEST_SHOWN)].to_owned();
    let start = text[..found.start()].rfind('\n').map_or(0, |at| at + 1);
    let last = found.start() + found.as_str().trim_end_matches('\n').len();
    let end = text[last..].find('\n').map_or(text.len(), |at| last + at);
    Match { text: cut(found.as_str()), line: cut(&text[start..end]), cursor }
}
