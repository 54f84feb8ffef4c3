//! Rows as the sequences that draw them, and those that have scrolled off.

use avt::observer::{Observation, Observer};
use avt::{Cell, Pen, Row};

use super::style::Ink;
use crate::history::Ring;

pub(super) const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;
/// Ends a row whose line goes on in the next.
const WRAP: &str = "\x1f\n";

/// Less the blanks at its end.
pub(super) fn used(cells: &[Cell]) -> &[Cell] {
    &cells[..cells.iter().rposition(|cell| *cell != Cell::default()).map_or(0, |last| last + 1)]
}

/// Begins and ends with the default style.
pub(super) fn write_cells(cells: &[Cell], out: &mut String) {
    let mut pen = Pen::default();
    for cell in cells.iter().filter(|cell| cell.width() > 0) {
        if *cell.pen() != pen {
            pen = *cell.pen();
            Ink::of(&pen).write(out);
        }
        out.push(cell.char());
    }
    if pen != Pen::default() {
        Ink::default().write(out);
    }
}

pub(super) struct Scrollback {
    ring: Ring,
    /// How many rows have ever scrolled off.
    pub(super) count: u64,
    /// That count when the screen was last cleared. A screen that grows takes back only later rows.
    pub(super) cleared_at: u64,
}

impl Default for Scrollback {
    fn default() -> Self {
        Self { ring: Ring::new(MOST_ROWS, MOST_BYTES), count: 0, cleared_at: 0 }
    }
}

impl Scrollback {
    pub(super) fn push(&mut self, row: &Row) {
        self.count += 1;
        self.ring.push(|out| {
            write_cells(if row.wraps_to_next() { row.cells() } else { used(row.cells()) }, out);
            out.push_str(if row.wraps_to_next() { WRAP } else { "\n" });
        });
    }

    /// The rows from the `count`th on, as far as they are kept.
    pub(super) fn since(&mut self, count: u64) -> String {
        let start = self.ring.start_of_last(self.count.saturating_sub(count) as usize);
        let mut rows = self.ring.read(start, usize::MAX);
        if !self.ring.begins_line(start) {
            rows.drain(..rows.find('\n').map_or(0, |end| end + 1));
        }
        rows
    }

    /// What prints those rows, and whether the last one's line goes on.
    pub(super) fn drawing_since(&mut self, count: u64) -> (String, bool) {
        let rows = self.since(count);
        (rows.replace(WRAP, "").replace('\n', "\r\n"), rows.ends_with(WRAP))
    }

    /// Removes the rows that a screen can take back, and returns them as [`Self::drawing_since`] does.
    pub(super) fn take_recent(&mut self) -> (String, bool) {
        let (taken, all, recent) =
            (self.drawing_since(self.cleared_at), self.since(0), self.since(self.cleared_at));
        self.ring = Ring::new(MOST_ROWS, MOST_BYTES);
        self.ring.push(|out| out.push_str(&all[..all.len() - recent.len()]));
        self.cleared_at = self.count;
        taken
    }

    pub(super) fn clear(&mut self) {
        *self = Self { count: self.count, cleared_at: self.count, ..Self::default() };
    }

    pub(super) fn pack(&mut self) -> bool {
        self.ring.pack()
    }
}

impl Observer for Scrollback {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation, row: &Row) {
        self.push(row);
    }

    fn end(&mut self, _: &mut Observation) {}
}
