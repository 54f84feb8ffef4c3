//! Turns drawing into lines of text. A line is final once the cursor has left it, and until then it can be edited.

use std::hash::{DefaultHasher, Hasher};

use avt::ansi::{DecMode, EdScope, ElScope, Function};
use maia_api::Error;
use maia_api::terminal::{Cursor, Size};
use unicode_width::UnicodeWidthStr;

use super::Ring;
use crate::screen::Grid;

pub const MOST_HISTORY_BYTES: usize = 8 << 20;
const MOST_LINES: usize = 50_000;
/// Of a longer line, what has been printed is final.
const LONGEST_EDITED: usize = 4096;

pub(crate) struct Transcript {
    run: u32,
    pub(super) ring: Ring,
    /// What has been printed since the last final text.
    line: String,
    state: Line,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Straight,
    /// The cursor has moved along it.
    Revisited,
    /// Only the screen knows how it reads now.
    Edited,
    /// Its first part is final, so the screen cannot stand for it.
    Long,
}

pub struct Excerpt {
    pub text: String,
    /// How much of `text` is final.
    pub final_bytes: usize,
    /// Where it begins, if that is later than was asked for.
    pub gap: Option<Cursor>,
    pub cursor: Cursor,
    pub has_more: bool,
}

fn hash(text: &[u8]) -> u32 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish() as u32
}

impl Transcript {
    pub(crate) fn new(run: u32) -> Self {
        Self {
            run,
            ring: Ring::new(MOST_LINES, MOST_HISTORY_BYTES),
            line: String::new(),
            state: Line::Straight,
        }
    }

    #[inline]
    pub(crate) fn print(&mut self, text: &str) {
        match self.state {
            Line::Revisited | Line::Edited => return self.state = Line::Edited,
            Line::Straight | Line::Long => self.line.push_str(text),
        }
        if self.line.len() > LONGEST_EDITED {
            self.ring.push(|out| out.push_str(&self.line));
            self.line.clear();
            self.state = Line::Long;
        }
    }

    /// Before `function` is carried out.
    #[inline]
    pub(crate) fn follow(&mut self, function: &Function, grid: &mut Grid) {
        use Function::*;
        let is_switch =
            |mode: &DecMode| matches!(mode, DecMode::AltScreenBuffer | DecMode::SaveCursorAltScreenBuffer);
        let next = match (function, self.state) {
            (Lf | Nel, _) => return self.end_line(grid),
            (Ht, Line::Straight | Line::Long) => return self.print("\t"),
            (Cup(row, _) | Vpa(row), _) if usize::from(*row).max(1) != grid.cursor().1 + 1 => {
                self.leave_line(grid);
                // What is printed within a row changes that row, and the whole of it counts.
                if matches!(function, Cup(_, 2..)) { Line::Revisited } else { Line::Straight }
            }
            (
                Cuu(_) | Cud(_) | Cnl(_) | Cpl(_) | Vpr(_) | Ri | Su(_) | Sd(_) | Il(_) | Dl(_) | Decrc
                | Decstbm(..),
                _,
            )
            | (Ris | Ed(EdScope::All | EdScope::Above), _) => return self.leave_line(grid),
            (Decset(modes) | Decrst(modes), _) if modes.as_slice().iter().any(is_switch) => {
                return self.leave_line(grid);
            }
            (_, Line::Long | Line::Edited) => return,
            (Cr, _) if self.line.is_empty() => return,
            (_, Line::Straight) if self.has_left_screen(grid.size) => return,
            (Cr | Bs | Cub(_) | Cuf(_) | Cha(_) | Cht(_) | Cbt(_) | Cup(..), _) => Line::Revisited,
            (Rep(_), _) => Line::Edited,
            // With nothing printed, the program is only clearing a row.
            _ if self.line.is_empty() => return,
            (El(ElScope::All | ElScope::ToLeft), _) => Line::Edited,
            (El(_) | Ed(EdScope::Below) | Dch(_) | Ich(_) | Ech(_), Line::Revisited) => Line::Edited,
            _ => return,
        };
        self.state = next;
    }

    /// Then the screen cannot say how it reads after an edit.
    fn has_left_screen(&self, Size { columns, rows }: Size) -> bool {
        let cells = usize::from(columns) * usize::from(rows - 1);
        self.line.len() > cells && self.line.width() > cells
    }

    fn end_line(&mut self, grid: &mut Grid) {
        if self.state == Line::Edited {
            self.line = grid.line_at_cursor();
        }
        self.ring.push(|out| {
            out.push_str(&self.line);
            out.push('\n');
        });
        self.line.clear();
        self.state = Line::Straight;
    }

    /// Ends the line, if anything was printed on it.
    pub(crate) fn leave_line(&mut self, grid: &mut Grid) {
        if !self.line.is_empty() || matches!(self.state, Line::Edited | Line::Long) {
            self.end_line(grid);
        }
        self.state = Line::Straight;
    }

    /// The program has ended.
    pub(crate) fn finish(&mut self, grid: &mut Grid) {
        let line = self.unfinished(grid);
        self.ring.push(|out| out.push_str(&line));
        (self.line, self.state) = (String::new(), Line::Straight);
    }

    pub(super) fn unfinished(&self, grid: &mut Grid) -> String {
        if self.state == Line::Edited { grid.line_at_cursor() } else { self.line.clone() }
    }

    /// The place after `read`, which is the start of the unfinished line.
    pub(super) fn cursor(&self, offset: u64, read: &str) -> Cursor {
        Cursor {
            run: self.run,
            offset,
            beyond: (!read.is_empty()).then(|| (read.len() as u32, hash(read.as_bytes()))),
        }
    }

    pub(crate) fn end(&self, grid: &mut Grid) -> Cursor {
        self.cursor(self.ring.end(), &self.unfinished(grid))
    }

    pub(crate) fn final_bytes(&self) -> u64 {
        self.ring.end()
    }

    pub(crate) fn check(&self, cursor: Option<Cursor>) -> Result<(), Error> {
        if cursor.is_some_and(|it| (it.run, it.offset) > (self.run, self.ring.end())) {
            return Err(Error::invalid(
                "the terminal has not printed that much",
                "pass a cursor that this terminal gave",
            ));
        }
        Ok(())
    }

    /// A line that was rewritten after it had been read comes again, whole.
    pub(crate) fn read(
        &self,
        after: Option<Cursor>,
        tail: Option<u32>,
        most: usize,
        grid: &mut Grid,
    ) -> Excerpt {
        let (oldest, line) = (self.ring.start(), self.unfinished(grid));
        let whole_lines = |lines: u32| (lines as usize).checked_sub((!line.is_empty()).into());
        let of_tail =
            tail.map(|lines| whole_lines(lines).map_or(self.ring.end(), |it| self.ring.start_of_last(it)));
        let is_kept = |cursor: &Cursor| cursor.run == self.run && cursor.offset >= oldest;
        let is_lost = after.map_or(oldest > 0, |it| !is_kept(&it)) && of_tail.is_none_or(|it| it == oldest);
        let after = after.filter(|it| is_kept(it) && of_tail.is_none_or(|tail| tail <= it.offset));
        let start = self.ring.boundary(after.map(|it| it.offset).or(of_tail).unwrap_or(oldest));

        let mut text = self.ring.read(start, most);
        let (mut final_bytes, offset) = (text.len(), start + text.len() as u64);
        let has_more = offset < self.ring.end();
        let line = if has_more { "" } else { &line };
        text.push_str(if tail == Some(0) { "" } else { line });
        if let Some(skipped) = after.and_then(|after| already_read(after, &text)) {
            final_bytes = final_bytes.saturating_sub(skipped);
            text.drain(..skipped);
        } else if after.is_some_and(|it| it.beyond.is_some()) {
            text.insert(0, '\n');
        }
        let gap = is_lost.then(|| self.cursor(oldest, ""));
        Excerpt { text, final_bytes, gap, cursor: self.cursor(offset, line), has_more }
    }

    pub(crate) fn limit(&mut self, bytes: usize) {
        self.ring.most_bytes = bytes.min(MOST_HISTORY_BYTES);
        self.ring.trim();
    }

    pub(crate) fn pack(&mut self) -> bool {
        self.ring.pack()
    }

    pub(super) fn is_of_this_run(&self, cursor: &Cursor) -> bool {
        cursor.run == self.run
    }
}

/// How much of `text`, which begins at the cursor's offset, lies before the cursor. `None` if that has changed.
pub(super) fn already_read(cursor: Cursor, text: &str) -> Option<usize> {
    let (length, known) = cursor.beyond?;
    text.get(..length as usize).filter(|read| hash(read.as_bytes()) == known).map(str::len)
}
