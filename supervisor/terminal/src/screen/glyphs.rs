//! A cell of avt's holds one character and a few attributes. For a letter with accents, a joined emoji or a curly
//! underline, it holds a character that no program uses, and this table says what that stands for.

use std::collections::{HashMap, HashSet};

use unicode_width::UnicodeWidthChar;

use super::style::Extras;

/// The last of these in a private plane, and in one whose unassigned characters are wide.
const MOST: u32 = 8192;
const FIRST_NARROW: u32 = 0x10_fffe - MOST;
const FIRST_WIDE: u32 = 0x3_fffe - MOST;
const LONGEST_TEXT: usize = 32;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Glyph {
    text: String,
    /// What comes before and after it.
    around: (String, String),
}

#[derive(Default)]
pub(super) struct Glyphs {
    all: Vec<Glyph>,
    stand_ins: HashMap<Glyph, char>,
    /// Places in `all` that no cell uses any more.
    free: Vec<u32>,
    /// New glyphs since the last sweep.
    wanted: u32,
}

fn index(letter: char) -> Option<usize> {
    [FIRST_NARROW, FIRST_WIDE]
        .into_iter()
        .map(|first| u32::from(letter).wrapping_sub(first))
        .find(|it| *it < MOST)
        .map(|it| it as usize)
}

impl Glyphs {
    /// Whether it can go into a cell as it is.
    pub(super) fn is_plain(letter: char) -> bool {
        letter.width() != Some(0) && index(letter).is_none()
    }

    pub(super) fn styled(&mut self, letter: char, extras: Extras) -> char {
        let or_else = if index(letter).is_some() { char::REPLACEMENT_CHARACTER } else { letter };
        self.stand_in(Glyph { text: letter.into(), around: extras.spell() }, letter).unwrap_or(or_else)
    }

    /// For the cell that holds `base`, and is followed by a character of no width.
    pub(super) fn marked(&mut self, base: char, mark: char) -> Option<char> {
        let mut glyph = self.get(base).cloned().unwrap_or(Glyph { text: base.into(), ..Glyph::default() });
        glyph.text.push(mark);
        if glyph.text.len() > LONGEST_TEXT { None } else { self.stand_in(glyph, base) }
    }

    fn stand_in(&mut self, glyph: Glyph, as_wide_as: char) -> Option<char> {
        if let Some(known) = self.stand_ins.get(&glyph) {
            return Some(*known);
        }
        self.wanted += 1;
        let number = self.free.pop().or(Some(self.all.len() as u32).filter(|number| *number < MOST))?;
        let stand_in =
            char::from_u32(number + if as_wide_as.width() == Some(2) { FIRST_WIDE } else { FIRST_NARROW })?;
        self.all.resize(self.all.len().max(number as usize + 1), Glyph::default());
        self.all[number as usize] = glyph.clone();
        self.stand_ins.insert(glyph, stand_in);
        Some(stand_in)
    }

    /// Not at once after one, or a screen that does use them all would be swept for each letter.
    pub(super) fn wants_sweep(&self) -> bool {
        self.all.len() == MOST as usize && self.free.is_empty() && self.wanted >= MOST / 8
    }

    /// Frees each that is not among `letters`.
    pub(super) fn sweep(&mut self, letters: impl Iterator<Item = char>) {
        let used = HashSet::<usize>::from_iter(letters.filter_map(index));
        self.stand_ins.retain(|_, letter| index(*letter).is_some_and(|it| used.contains(&it)));
        (self.free, self.wanted) = ((0..MOST).filter(|it| !used.contains(&(*it as usize))).collect(), 0);
    }

    fn get(&self, letter: char) -> Option<&Glyph> {
        self.all.get(index(letter)?)
    }

    pub(super) fn push_text(&self, letter: char, out: &mut String) {
        match self.get(letter) {
            Some(glyph) => out.push_str(&glyph.text),
            None => out.push(letter),
        }
    }

    /// For a real terminal.
    pub(super) fn expand(&self, drawing: String) -> String {
        if self.all.is_empty() {
            return drawing;
        }
        drawing.chars().fold(String::with_capacity(drawing.len()), |mut out, letter| {
            match self.get(letter) {
                Some(Glyph { text, around: (on, off) }) => out.extend([on, text, off].map(String::as_str)),
                None => out.push(letter),
            }
            out
        })
    }
}
