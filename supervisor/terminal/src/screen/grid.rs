//! The cells of both screens and the cursor. avt keeps them, and this makes up for where it differs from a terminal.

use avt::ansi::{DecMode, EdScope, ElScope, Function};
use avt::{Cell, ScreenKind, Terminal};
use maia_api::terminal::Size;
use unicode_width::UnicodeWidthChar;
use vte::Params;

use super::backlog::Backlog;
use super::cells::Scrollback;
use super::glyphs::Glyphs;
use super::modes::Modes;
use super::style::{Extras, Ink, Style};

pub(crate) struct Grid {
    pub(crate) size: Size,
    engine: Engine,
    backlog: Backlog,
    pub(super) style: Style,
    /// With the cursor, on the primary screen and on the alternate one.
    pub(super) saved_styles: [Style; 2],
    /// The engine's pen, if it is known. It erases with all of its pen, so it has the style only while it prints.
    ink: Option<Ink>,
    pub(super) modes: Modes,
    pub(super) glyphs: Glyphs,
    pub(super) scrollback: Scrollback,
    /// Rises whenever the primary screen may have changed while the alternate one was last seen.
    pub(super) switches: u64,
    pub(super) has_moved_tabs: bool,
}

enum Engine {
    Awake(Box<Terminal>),
    /// As what would bring it back, which is a small part of its size.
    Asleep(String),
}

fn new_terminal(size: Size, scrollback: Option<usize>) -> Terminal {
    Terminal::with_scrollback(size.columns.into(), size.rows.into(), scrollback).expect("a size is never 0")
}

impl Engine {
    #[inline]
    fn wake(&mut self, size: Size) -> &mut Terminal {
        if let Self::Asleep(dump) = self {
            let mut terminal = new_terminal(size, Some(0));
            terminal.feed(&**dump);
            *self = Self::Awake(terminal.into());
        }
        let Self::Awake(terminal) = self else { unreachable!("it was just woken") };
        terminal
    }
}

impl Grid {
    pub(crate) fn new(size: Size) -> Self {
        let (backlog, style, saved_styles, ink, glyphs, scrollback, switches) = Default::default();
        Self {
            size,
            engine: Engine::Asleep(String::new()),
            backlog,
            style,
            saved_styles,
            ink,
            modes: Modes::default(),
            glyphs,
            scrollback,
            switches,
            has_moved_tabs: false,
        }
    }

    /// Up to date, as the scrollback then is too.
    #[inline]
    pub(super) fn terminal(&mut self) -> &mut Terminal {
        if !self.backlog.is_empty() {
            self.catch_up();
        }
        self.engine.wake(self.size)
    }

    fn catch_up(&mut self) {
        let (mut backlog, latest) = (std::mem::take(&mut self.backlog), self.style);
        for (function, style) in backlog.functions() {
            self.style = style;
            match function {
                Function::Print(text) => self.print_now(&text),
                function => self.draw_now(function),
            }
        }
        backlog.clear();
        (self.backlog, self.style) = (backlog, latest);
    }

    /// Whether all that it shows is whole lines, just as they were printed.
    pub(crate) fn is_flooded(&self) -> bool {
        self.backlog.lines() > self.size.rows.into()
    }

    /// Column, then row. The column is one past the last while a wrap is pending.
    pub(crate) fn cursor(&mut self) -> (usize, usize) {
        let cursor = self.terminal().cursor();
        (cursor.col, cursor.row)
    }

    pub(crate) fn is_alternate(&mut self) -> bool {
        self.terminal().active_screen_kind() == ScreenKind::Alternate
    }

    fn execute(&mut self, function: Function) {
        self.modes.follow(&function, self.size.rows);
        self.engine.wake(self.size).execute_with(function, &mut self.scrollback);
    }

    fn dip(&mut self, ink: Ink) {
        if self.ink.replace(ink) != Some(ink) {
            self.execute(Function::Sgr(ink.operations()));
        }
    }

    pub(crate) fn restyle(&mut self, params: &Params) {
        self.style.change(params);
    }

    #[inline]
    pub(crate) fn print(&mut self, text: &str) {
        self.backlog.print(text, self.style);
        if self.backlog.is_full() {
            self.catch_up();
        }
    }

    #[inline]
    pub(crate) fn draw(&mut self, function: Function) {
        if !self.backlog.add(&function, self.style) {
            self.terminal();
            self.draw_now(function);
        } else if self.backlog.is_full() {
            self.catch_up();
        }
    }

    fn print_now(&mut self, text: &str) {
        let has_extras = self.style.extras != Extras::default();
        if !has_extras && (text.is_ascii() || text.chars().all(Glyphs::is_plain)) {
            return self.print_cells(text);
        }
        for letter in text.chars() {
            if self.glyphs.wants_sweep() {
                let (screens, rows) = (self.terminal().dump(), self.scrollback.since(0));
                self.glyphs.sweep(screens.chars().chain(rows.chars()));
            }
            let cell = match letter.width() {
                Some(0) => {
                    self.add_mark(letter);
                    continue;
                }
                _ if has_extras || !Glyphs::is_plain(letter) => self.glyphs.styled(letter, self.style.extras),
                _ => letter,
            };
            self.print_cells(cell.encode_utf8(&mut [0; 4]));
        }
    }

    fn print_cells(&mut self, text: &str) {
        let (ink, (column, _)) = (self.style.ink, self.cursor());
        self.dip(ink);
        self.execute(Function::Print(text.into()));
        if column + text.len() <= self.size.columns.into() || ink == ink.blank() {
            return;
        }
        // A row that wrapping has scrolled in is full of blanks in this style.
        let (now, row) = self.cursor();
        let screen = self.terminal().screen();
        let has_wrapped = row > 0 && screen.row(row - 1).is_some_and(|above| above.wraps_to_next());
        let is_filler =
            |cell: &Cell| cell.char() == ' ' && Ink::of(cell.pen()) != Ink::of(cell.pen()).blank();
        let rest = screen.row(row).map_or(&[][..], |row| &row.cells()[now..]);
        if has_wrapped && !rest.is_empty() && rest.iter().all(is_filler) {
            self.draw_now(Function::El(ElScope::ToRight));
        }
    }

    /// Joins a character of no width to the one before the cursor.
    fn add_mark(&mut self, mark: char) {
        let (column, row) = self.cursor();
        let cells = self.terminal().screen().row(row).map_or(&[][..], |row| &row.cells()[..column]);
        let Some((at, base)) = cells.iter().copied().enumerate().rfind(|(_, cell)| cell.width() > 0) else {
            return;
        };
        if let Some(joined) = self.glyphs.marked(base.char(), mark) {
            self.dip(Ink::of(base.pen()));
            self.execute(Function::Cha(at as u16 + 1));
            self.execute(Function::Print((&*joined.encode_utf8(&mut [0; 4])).into()));
        }
    }

    fn draw_now(&mut self, function: Function) {
        let is_home = |grid: &mut Self| grid.cursor() == (0, 0) && !grid.is_alternate();
        match function {
            Function::Cr | Function::Cup(..) => self.execute(function),
            // More would let a few bytes cost as much as many screens.
            Function::Rep(count) => {
                self.dip(self.style.ink);
                self.execute(Function::Rep(count.min(self.size.columns)));
            }
            Function::Hts | Function::Tbc(_) => {
                self.has_moved_tabs = true;
                self.execute(function);
            }
            Function::Decsc => self.save_cursor(),
            Function::Decrc => self.restore_cursor(),
            Function::Decset(modes) if modes.as_slice() == [DecMode::SaveCursor] => self.save_cursor(),
            Function::Decrst(modes) if modes.as_slice() == [DecMode::SaveCursor] => self.restore_cursor(),
            Function::Decset(modes) if modes.as_slice() == [DecMode::SaveCursorAltScreenBuffer] => {
                self.save_cursor();
                self.draw_now(Function::Decset([DecMode::AltScreenBuffer][..].into()));
            }
            Function::Decrst(modes) if modes.as_slice() == [DecMode::SaveCursorAltScreenBuffer] => {
                self.draw_now(Function::Decrst([DecMode::AltScreenBuffer][..].into()));
                self.restore_cursor();
            }
            Function::Decset(ref modes) | Function::Decrst(ref modes)
                if modes.as_slice() == [DecMode::AltScreenBuffer] =>
            {
                self.switches += 1;
                self.dip(Ink::default());
                self.execute(function);
            }
            Function::Ed(EdScope::SavedLines) => self.scrollback.clear(),
            Function::Ed(EdScope::Below) if is_home(self) => self.draw_now(Function::Ed(EdScope::All)),
            Function::Ed(EdScope::All) if !self.is_alternate() => {
                self.dip(self.style.ink.blank());
                self.execute(function);
                self.scrollback.cleared_at = self.scrollback.count;
            }
            Function::Ris => {
                self.draw_now(Function::Decrst([DecMode::AltScreenBuffer][..].into()));
                self.draw_now(Function::Ed(EdScope::All));
                self.start_afresh();
            }
            Function::Decstr => {
                (self.style, self.ink) = Default::default();
                self.saved_styles[usize::from(self.is_alternate())] = self.style;
                self.execute(function);
            }
            // Deleted from the top row, they would pass for scrolled off.
            Function::Dl(_) => {
                self.dip(self.style.ink.blank());
                self.terminal().execute(function);
            }
            _ => {
                self.dip(self.style.ink.blank());
                self.execute(function);
            }
        }
    }

    fn save_cursor(&mut self) {
        self.saved_styles[usize::from(self.is_alternate())] = self.style;
        self.execute(Function::Decsc);
    }

    fn restore_cursor(&mut self) {
        (self.style, self.ink) = (self.saved_styles[usize::from(self.is_alternate())], None);
        self.execute(Function::Decrc);
    }

    /// Empty screens. What has scrolled off stays.
    pub(crate) fn start_afresh(&mut self) {
        (self.backlog, self.style, self.saved_styles, self.ink, self.modes) = Default::default();
        (self.engine, self.switches) = (Engine::Asleep(String::new()), self.switches + 1);
    }

    /// Lines are wrapped anew, and a screen that has more room takes back what had scrolled off.
    pub(crate) fn resize(&mut self, size: Size) {
        let (dump, (recent, goes_on)) = (self.terminal().dump(), self.scrollback.take_recent());
        let mut whole = new_terminal(self.size, None);
        if !recent.is_empty() {
            // A letter more makes the last row wrap, and is erased.
            whole.feed([
                &*recent,
                if goes_on { " " } else { "" },
                &"\n".repeat(usize::from(self.size.rows) - 1),
                "\x1b[H",
            ]);
        }
        whole.feed(&*dump);
        self.modes.top_margin = 0;
        whole.resize(size.columns.into(), size.rows.into());
        let rows = Vec::from_iter(whole.primary_screen().all_rows());
        rows[..rows.len() - usize::from(size.rows)].iter().for_each(|row| self.scrollback.push(row));
        (self.size, self.engine, self.switches) = (size, Engine::Asleep(whole.dump()), self.switches + 1);
    }

    fn push_text<'a>(&self, cells: impl IntoIterator<Item = &'a Cell>, out: &mut String) {
        cells
            .into_iter()
            .filter(|cell| cell.width() > 0)
            .for_each(|cell| self.glyphs.push_text(cell.char(), out));
    }

    fn rows(&mut self) -> (&Self, Vec<&avt::Row>) {
        self.terminal();
        let Engine::Awake(terminal) = &self.engine else { unreachable!("it was just woken") };
        (self, terminal.screen().visible_rows().collect())
    }

    /// A line for each row, down to the last that has any text.
    pub(crate) fn text(&mut self) -> String {
        let ((grid, rows), mut text) = (self.rows(), String::new());
        for row in rows {
            grid.push_text(row.cells(), &mut text);
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text.truncate(text.trim_end_matches('\n').len());
        text.extend((!text.is_empty()).then_some('\n'));
        text
    }

    /// The line that the cursor is in, across its wraps. Blanks before the cursor count.
    pub(crate) fn line_at_cursor(&mut self) -> String {
        let (column, at) = self.cursor();
        let ((grid, rows), mut text) = (self.rows(), String::new());
        let first = at - rows[..at].iter().rev().take_while(|row| row.wraps_to_next()).count();
        let last = (at + rows[at..].iter().take_while(|row| row.wraps_to_next()).count()).min(rows.len() - 1);
        let cells = Vec::from_iter(rows[first..=last].iter().flat_map(|row| row.cells()));
        let written = cells.iter().rposition(|cell| cell.char() != ' ').map_or(0, |last| last + 1);
        let length = written.max((at - first) * usize::from(grid.size.columns) + column);
        grid.push_text(cells.into_iter().take(length), &mut text);
        text
    }

    /// Gives up most of its memory, until it is next used.
    pub(crate) fn sleep(&mut self) {
        self.engine = Engine::Asleep(self.terminal().dump().as_str().into());
    }

    /// One step. Returns whether there was any to take.
    pub(crate) fn pack(&mut self) -> bool {
        self.catch_up();
        self.backlog = Backlog::default();
        self.scrollback.pack()
    }
}
