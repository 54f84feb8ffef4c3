//! Makes a person's terminal show the screen, and puts it back afterwards.

use std::fmt::Write;

use avt::ansi::{CtcOp, CursorPresentation, DecMode, Function};
use avt::{Charset, Parser, Screen};
use maia_api::terminal::Size;
use unicode_width::UnicodeWidthChar;

use super::cells::{used, write_cells};
use super::{Grid, Settings};
use crate::sequences::{INPUT_MODES, Spelling};

const ENTER_ALTERNATE: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE: &str = "\x1b[?1049l";
const PUSH_TITLE: &str = "\x1b[22;0t";
const POP_TITLE: &str = "\x1b[23;0t";
/// Style, link, character sets, insertion, newline mode and wrapping.
const PLAIN_PRINTING: &str = "\x1b[0m\x1b]8;;\x1b\\\x1b(B\x1b)B\x0f\x1b[4l\x1b[20l\x1b[?7h";
/// Origin and margins. It moves the cursor.
const WHOLE_SCREEN: &str = "\x1b[?6l\x1b[r";
const END_OF_FRAME: &str = "\x1b[?2026l";

/// What a viewer's terminal has been sent.
#[derive(Default)]
pub struct Mirror {
    /// `None` if it is not known, and so taken to be the screen's.
    pub size: Option<Size>,
    shown: Option<Shown>,
}

#[derive(Clone, Copy)]
struct Shown {
    scrolled: u64,
    switches: u64,
    is_alternate: bool,
}

fn reset_input(out: &mut String) {
    INPUT_MODES
        .into_iter()
        .for_each(|number| Spelling::Mode { is_private: true, number, is_on: false }.write(out));
    out.push_str("\x1b>\x1b[>4m\x1b[0 q");
}

/// For a terminal of which nothing is known, because its keeper has gone.
pub fn blind_closing() -> String {
    // CAN ends a sequence that was cut short. Entering first makes leaving keep the cursor where it is.
    let mut out = format!("\x18{END_OF_FRAME}\x1b[=0;1u{ENTER_ALTERNATE}{LEAVE_ALTERNATE}\x1b[=0;1u");
    reset_input(&mut out);
    out + PLAIN_PRINTING + WHOLE_SCREEN + POP_TITLE + "\x1b[?25h\x1b[999H\r\n"
}

fn reset_tabs(grid: &Grid, size: Size, out: &mut String) {
    if grid.has_moved_tabs {
        out.push_str("\x1b[3g");
        (9..=size.columns).step_by(8).for_each(|column| _ = write!(out, "\x1b[{column}G\x1bH"));
    }
}

fn go_to(column: usize, row: usize, out: &mut String) {
    let _ = write!(out, "\x1b[{};{}H", row + 1, column + 1);
}

impl Mirror {
    /// The viewer has been sent all output so far.
    pub(crate) fn catch_up(&mut self, grid: &mut Grid) {
        let is_alternate = grid.is_alternate();
        self.shown = Some(Shown { scrolled: grid.scrollback.count, switches: grid.switches, is_alternate });
    }

    /// A resize numbers the rows anew, and the viewer's terminal has wrapped its own.
    pub(crate) fn skip_scrollback(&mut self, grid: &Grid) {
        self.shown.iter_mut().for_each(|shown| shown.scrolled = grid.scrollback.count);
    }

    /// The first row that fits, so that the cursor is in view.
    fn top(&self, grid: &mut Grid) -> usize {
        (grid.cursor().1 + 1).saturating_sub(self.size.unwrap_or(grid.size).rows.into())
    }

    /// The rows that have scrolled off since it was last sent any, then the screens and all modes.
    pub(crate) fn paint(&mut self, grid: &mut Grid, settings: &Settings, notice: Option<&str>) -> String {
        let (size, top, is_alternate) = (self.size.unwrap_or(grid.size), self.top(grid), grid.is_alternate());
        let mut out = format!("\x1b[?2026h\x1b[?25l{PLAIN_PRINTING}");
        let is_primary_same = self.shown.is_some_and(|it| it.is_alternate && it.switches == grid.switches);
        if self.shown.is_some() {
            settings.write_flags(None, &mut out);
            out.extend(self.shown.filter(|it| it.is_alternate && !is_primary_same).map(|_| LEAVE_ALTERNATE));
            out.extend([PLAIN_PRINTING, WHOLE_SCREEN]);
            reset_input(&mut out);
            reset_tabs(grid, size, &mut out);
            // Erasing the screen at once would put it into some terminals' scrollback.
            for row in (0..size.rows.into()).rev() {
                go_to(0, row, &mut out);
                out.push_str("\x1b[2K");
            }
        } else {
            out.extend([PUSH_TITLE, "\r\x1b[J"]);
        }
        if !is_primary_same {
            let (missed, goes_on) = grid.scrollback.drawing_since(self.shown.map_or(0, |it| it.scrolled));
            out.extend([
                &*missed,
                if goes_on { "\r\n" } else { "" },
                &"\n".repeat(usize::from(size.rows) - 1),
            ]);
            out.push_str("\x1b[H\x1b7");
            write_screen(
                grid.terminal().primary_screen(),
                size,
                if is_alternate { 0 } else { top },
                &mut out,
            );
        }
        let mut state = State { grid, size, top, is_primary_same, out };
        state.write();
        let State { grid, mut out, .. } = state;
        settings.write(&mut out);
        settings.write_flags(Some(is_alternate), &mut out);
        if let Some(notice) = notice {
            write_notice(notice, grid, size, top, &mut out);
        }
        out.extend(grid.terminal().cursor().visible.then_some("\x1b[?25h"));
        self.catch_up(grid);
        grid.glyphs.expand(out + END_OF_FRAME)
    }

    /// Leaves it with default modes, on the primary screen, and at the start of an empty line.
    pub(crate) fn closing(&self, grid: &mut Grid, settings: &Settings) -> String {
        let Some(shown) = self.shown else { return String::new() };
        let (size, mut out) = (self.size.unwrap_or(grid.size), String::from(END_OF_FRAME));
        settings.write_flags(None, &mut out);
        if shown.is_alternate {
            out.push_str(LEAVE_ALTERNATE);
            settings.write_flags(None, &mut out);
        }
        reset_input(&mut out);
        out.extend([PLAIN_PRINTING, WHOLE_SCREEN, POP_TITLE, "\x1b[?25h"]);
        reset_tabs(grid, size, &mut out);
        let rows = grid.terminal().primary_screen().visible_rows();
        match rows.enumerate().filter(|(_, row)| !used(row.cells()).is_empty()).last() {
            Some((last, _)) => {
                go_to(0, last.min(usize::from(size.rows) - 1), &mut out);
                out + "\r\n"
            }
            None => out + "\x1b[H",
        }
    }
}

/// On an empty screen of that `size`, from the row `top`.
fn write_screen(screen: Screen, size: Size, top: usize, out: &mut String) {
    let (columns, mut follows_wrap) = (usize::from(size.columns), false);
    for (at, row) in screen.visible_rows().skip(top).take(size.rows.into()).enumerate() {
        let fitting =
            columns.min(row.len()) - usize::from(row.cells().get(columns).is_some_and(|it| it.width() == 0));
        // Letting the viewer's terminal wrap keeps the line whole there, for copying and resizing.
        let wraps = row.wraps_to_next() && row.len() == columns;
        let cells = if wraps { row.cells() } else { used(&row.cells()[..fitting]) };
        if !follows_wrap && !cells.is_empty() {
            go_to(0, at, out);
        }
        write_cells(cells, out);
        follows_wrap = wraps;
    }
}

/// Over the last row, or the first if the cursor is there. Nothing more can be drawn until the next paint.
fn write_notice(notice: &str, grid: &mut Grid, size: Size, top: usize, out: &mut String) {
    let ((column, row), last) = (grid.cursor(), usize::from(size.rows) - 1);
    out.extend([PLAIN_PRINTING, WHOLE_SCREEN]);
    go_to(0, if row - top == last { 0 } else { last }, out);
    out.push_str("\x1b[2K\x1b[7m");
    out.extend(notice.chars().filter(|it| !it.is_control()).scan(
        usize::from(size.columns),
        |room, letter| {
            *room = room.checked_sub(letter.width().unwrap_or(0))?;
            Some(letter)
        },
    ));
    out.push_str("\x1b[0m");
    go_to(column, row - top, out);
}

/// The engine tells its margins, tab stops, saved cursors and modes only in its dump, in which it also draws the
/// cells and places the cursor in ways that few terminals know. So the dump is read, and said again.
struct State<'a> {
    grid: &'a mut Grid,
    size: Size,
    top: usize,
    is_primary_same: bool,
    out: String,
}

impl State<'_> {
    fn write(&mut self) {
        let (dump, is_alternate) = (self.grid.terminal().dump(), self.grid.is_alternate());
        // A screen of another size is painted again whenever it changes, and needs only the cursor.
        let is_exact = self.size == self.grid.size;
        let (mut is_of_alternate, mut has_entered, mut margin) = (false, self.is_primary_same, 0);
        for function in Parser::new().feed(&dump) {
            let out = &mut self.out;
            match function {
                Function::Decset(modes) if modes.as_slice() == [DecMode::AltScreenBuffer] => {
                    is_of_alternate = true;
                    if is_alternate {
                        out.extend((!std::mem::replace(&mut has_entered, true)).then_some(ENTER_ALTERNATE));
                        out.extend([
                            PLAIN_PRINTING,
                            "\x1b[?6l",
                            if self.is_primary_same { "" } else { "\x1b[2J" },
                        ]);
                        write_screen(self.grid.terminal().screen(), self.size, self.top, out);
                    }
                }
                Function::Decrst(modes) if modes.as_slice() == [DecMode::AltScreenBuffer] => {
                    is_of_alternate = false
                }
                Function::Ctc(CtcOp::ClearAll) if is_exact => out.push_str("\x1b[3g"),
                Function::Ctc(_) if is_exact => out.push_str("\x1bH"),
                Function::Cha(column) if is_exact => _ = write!(out, "\x1b[{column}G"),
                _ if is_of_alternate != has_entered => {}
                Function::Decrsps(cursor) => self.place(cursor, margin, is_of_alternate),
                _ if !is_exact => {}
                Function::Decsc => {
                    self.grid.saved_styles[usize::from(is_of_alternate)].write(out);
                    // Entering saves the cursor too.
                    out.extend([
                        if has_entered == is_alternate { "\x1b7" } else { ENTER_ALTERNATE },
                        "\x1b[0m",
                    ]);
                    has_entered = is_alternate;
                }
                Function::Decstbm(first, last) => {
                    margin = first.saturating_sub(1);
                    let _ = write!(out, "\x1b[{};{last}r", first.max(1));
                }
                Function::Decset(modes) if modes.as_slice() == [DecMode::AutoWrap] => {
                    out.push_str("\x1b[?7h")
                }
                Function::Decrst(modes) if modes.as_slice() == [DecMode::AutoWrap] => {
                    out.push_str("\x1b[?7l")
                }
                Function::Sm(modes) => {
                    modes.as_slice().iter().for_each(|mode| _ = write!(out, "\x1b[{}h", *mode as u16))
                }
                Function::Gzd4(Charset::Drawing) => out.push_str("\x1b(0"),
                Function::G1d4(Charset::Drawing) => out.push_str("\x1b)0"),
                Function::So => out.push('\x0e'),
                _ => {}
            }
        }
        self.grid.style.write(&mut self.out);
    }

    fn place(&mut self, cursor: CursorPresentation, margin: u16, is_alternate: bool) {
        let (mut column, row, out) =
            (usize::from(cursor.col) - 1, usize::from(cursor.row) - 1, &mut self.out);
        if self.size != self.grid.size {
            return go_to(column, row.saturating_sub(self.top), out);
        }
        Spelling::Mode { is_private: true, number: 6, is_on: cursor.origin_mode }.write(out);
        let terminal = self.grid.terminal();
        let screen = if is_alternate { terminal.screen() } else { terminal.primary_screen() };
        // Only printing the row's last letter again leaves a wrap pending.
        let cells = screen.row(row).filter(|_| cursor.pending_wrap).map_or(&[][..], |row| row.cells());
        column -= usize::from(cells.get(column).is_some_and(|cell| cell.width() == 0));
        go_to(column, row.saturating_sub(if cursor.origin_mode { margin.into() } else { 0 }), out);
        write_cells(cells.get(column..).unwrap_or_default(), out);
    }
}
