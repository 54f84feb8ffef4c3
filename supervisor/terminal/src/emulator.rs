//! One terminal: its screen, its history, and what its viewers and its program are to be sent.

use avt::ansi::{DecMode, EdScope, Function};
use maia_api::Error;
use maia_api::terminal::{Cursor, MOST_READ_BYTES, Match, Screen, Size};
use maia_plan::TerminalRight;

use crate::fault::contain;
use crate::history::{Excerpt, Search, Transcript};
use crate::keys::Keyboard;
use crate::screen::{Grid, Mirror, Settings, answer, blind_closing};
use crate::sequences::{Listener, Meaning, Query, Scanner, Setting, Spelling};

pub struct Emulator {
    scanner: Scanner,
    model: Model,
}

struct Model {
    grid: Grid,
    settings: Settings,
    transcript: Transcript,
    rights: Vec<TerminalRight>,
    faults: u32,
}

/// Who is ready for more.
#[derive(Clone, Copy, Default)]
pub struct Audience {
    /// Someone has an exact copy of the screen.
    pub has_follower: bool,
    pub has_writer: bool,
}

#[derive(Default)]
pub struct Effects {
    /// Keeps an exact copy exact.
    pub for_followers: String,
    /// In place of that, the copies must be painted again.
    pub needs_paint: bool,
    pub for_writer: String,
    /// As input.
    pub for_program: String,
}

fn scanner_for(rights: &[TerminalRight]) -> Scanner {
    if rights.is_empty() { Scanner::for_short_strings() } else { Scanner::for_long_strings() }
}

impl Emulator {
    pub fn new(size: Size, run: u32, rights: Vec<TerminalRight>) -> Self {
        let (scanner, grid, transcript) = (scanner_for(&rights), Grid::new(size), Transcript::new(run));
        Self { scanner, model: Model { grid, settings: Settings::default(), transcript, rights, faults: 0 } }
    }

    /// After a fault the screen is empty, and all else is as it was.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Scanner, &mut Model) -> T) -> Option<T> {
        let done = contain(|| work(&mut self.scanner, &mut self.model));
        if done.is_none() {
            self.scanner = scanner_for(&self.model.rights);
            self.model.grid.start_afresh();
            self.model.faults = self.model.faults.saturating_add(1);
        }
        done
    }

    /// For work that cannot fail on an empty screen.
    fn surely<T>(&mut self, mut work: impl FnMut(&mut Model) -> T) -> T {
        self.guarded(|_, model| work(model)).unwrap_or_else(|| work(&mut self.model))
    }

    pub fn feed(&mut self, bytes: &[u8], audience: Audience) -> Effects {
        let fed = self.guarded(|scanner, model| {
            let mut reader = Reader { model, audience, effects: Effects::default(), has_asked_writer: false };
            scanner.scan(bytes, &mut reader);
            reader.effects
        });
        fed.unwrap_or(Effects { needs_paint: true, ..Effects::default() })
    }

    /// The program has ended.
    pub fn finish(&mut self) {
        self.surely(|it| it.transcript.finish(&mut it.grid));
    }

    pub fn size(&self) -> Size {
        self.model.grid.size
    }

    pub fn resize<'a>(&mut self, size: Size, mirrors: impl Iterator<Item = &'a mut Mirror>) {
        self.surely(|it| it.grid.resize(size));
        mirrors.for_each(|mirror| mirror.skip_scrollback(&self.model.grid));
    }

    /// With a `notice` over one row, the copy is not exact.
    pub fn paint(&mut self, mirror: &mut Mirror, notice: Option<&str>) -> String {
        self.surely(|it| mirror.paint(&mut it.grid, &it.settings, notice))
    }

    /// It has been sent [`Effects::for_followers`].
    pub fn note_followed(&mut self, mirror: &mut Mirror) {
        self.surely(|it| mirror.catch_up(&mut it.grid));
    }

    pub fn closing(&mut self, mirror: &Mirror) -> String {
        self.guarded(|_, it| mirror.closing(&mut it.grid, &it.settings)).unwrap_or_else(blind_closing)
    }

    pub fn keyboard(&mut self) -> Keyboard {
        self.surely(|it| it.settings.keyboard(it.grid.is_alternate()))
    }

    /// With no viewers counted.
    pub fn screen(&mut self) -> Screen {
        self.surely(|Model { grid, settings, faults, .. }| {
            let (column, row) = grid.cursor();
            Screen {
                size: grid.size,
                cursor_row: row as u16,
                cursor_column: (column as u16).min(grid.size.columns - 1),
                is_alternate: grid.is_alternate(),
                title: settings.title.clone(),
                viewers: 0,
                has_writer: false,
                faults: *faults,
            }
        })
    }

    pub fn screen_text(&mut self) -> String {
        self.surely(|it| it.grid.text())
    }

    pub fn read(&mut self, after: Option<Cursor>, tail: Option<u32>) -> Result<Excerpt, Error> {
        self.model.transcript.check(after)?;
        Ok(self.surely(|it| it.transcript.read(after, tail, MOST_READ_BYTES, &mut it.grid)))
    }

    pub fn end(&mut self) -> Cursor {
        self.surely(|it| it.transcript.end(&mut it.grid))
    }

    /// How much text is final.
    pub fn final_bytes(&self) -> u64 {
        self.model.transcript.final_bytes()
    }

    pub fn look(&mut self, search: &mut Search) -> Result<Option<Match>, Error> {
        self.model.transcript.check(search.after())?;
        Ok(self.surely(|it| search.look(&it.transcript, &mut it.grid)))
    }

    pub fn limit_history(&mut self, bytes: usize) {
        self.model.transcript.limit(bytes);
    }

    /// Compresses a little. Returns whether there was anything left to compress.
    pub fn pack(&mut self) -> bool {
        self.model.transcript.pack() || self.model.grid.pack()
    }

    /// Gives up the screen's memory, until it is next used.
    pub fn sleep(&mut self) {
        self.guarded(|_, it| it.grid.sleep());
    }
}

struct Reader<'a> {
    model: &'a mut Model,
    audience: Audience,
    effects: Effects,
    has_asked_writer: bool,
}

impl Listener for Reader<'_> {
    #[inline]
    fn text(&mut self, text: &str) {
        self.model.transcript.print(text);
        self.model.grid.print(text);
        if self.audience.has_follower {
            self.effects.for_followers.push_str(text);
        }
    }

    #[inline]
    fn sequence(&mut self, meaning: Meaning, spelling: Spelling) {
        let Model { grid, settings, rights, .. } = self.model;
        match meaning {
            Meaning::Style(params) => grid.restyle(params),
            Meaning::Draw(function) => return self.draw(function, spelling),
            Meaning::Query(query) => return self.ask(query, spelling),
            Meaning::Setting(setting) => {
                let is_of_flags = matches!(
                    setting,
                    Setting::PushKeyboard(_) | Setting::PopKeyboard(_) | Setting::SetKeyboard(..)
                );
                settings.change(setting, grid.is_alternate());
                if is_of_flags {
                    return settings.write_flags(Some(grid.is_alternate()), &mut self.effects.for_followers);
                }
            }
            Meaning::Guarded(right) if self.audience.has_writer && rights.contains(&right) => {
                return spelling.write(&mut self.effects.for_writer);
            }
            Meaning::Guarded(_) | Meaning::Unkept => return,
            Meaning::Passing => {}
        }
        self.pass(spelling);
    }
}

impl Reader<'_> {
    fn pass(&mut self, spelling: Spelling) {
        if self.audience.has_follower {
            spelling.write(&mut self.effects.for_followers);
        }
    }

    fn draw(&mut self, function: Function<'static>, spelling: Spelling) {
        let Model { grid, settings, transcript, .. } = self.model;
        transcript.follow(&function, grid);
        let (out, needs_paint) = (&mut self.effects.for_followers, &mut self.effects.needs_paint);
        match &function {
            // These would reset what the viewer's terminal had before, and its own scrollback.
            Function::Ris => {
                *needs_paint = true;
                settings.reset();
            }
            Function::Decstr => {
                *needs_paint = true;
                settings.reset_softly();
            }
            Function::Ed(EdScope::SavedLines) => return grid.draw(function),
            Function::Rep(count) => *needs_paint |= *count > grid.size.columns,
            // Each screen has its own keyboard flags.
            Function::Decset(modes) | Function::Decrst(modes)
                if matches!(
                    modes.as_slice(),
                    [DecMode::AltScreenBuffer | DecMode::SaveCursorAltScreenBuffer]
                ) =>
            {
                grid.draw(function);
                settings.write_flags(None, out);
                spelling.write(out);
                return settings.write_flags(Some(grid.is_alternate()), out);
            }
            _ => {}
        }
        grid.draw(function);
        self.pass(spelling);
    }

    /// Only the writer's terminal knows its colours. Programs follow that question with one that every terminal
    /// answers, to tell when to stop waiting, so the answer to that one must not come first.
    fn ask(&mut self, query: Query, spelling: Spelling) {
        let is_of_colours = matches!(query, Query::Colours { .. } | Query::ColourScheme);
        self.has_asked_writer |= is_of_colours && self.audience.has_writer;
        let is_last_resort = matches!(query, Query::Attributes | Query::Status | Query::Position { .. });
        if self.has_asked_writer && (is_of_colours || is_last_resort) {
            spelling.write(&mut self.effects.for_writer);
        } else {
            answer(query, &mut self.model.grid, &self.model.settings, &mut self.effects.for_program);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_costs_the_screen_and_nothing_else() {
        let mut emulator = Emulator::new(Size::USUAL, 1, Vec::new());
        emulator.feed(b"\x1b[?1hbefore\r\n\x1b]2;cut", Audience::default());
        assert_eq!(emulator.guarded(|_, _| panic!("a fault")), None::<()>);
        emulator.feed(b"after\r\n", Audience::default());
        assert_eq!(emulator.screen_text(), "after\n");
        assert_eq!(emulator.read(None, None).unwrap().text, "before\nafter\n");
        assert_eq!(emulator.screen().faults, 1);
        assert!(emulator.keyboard().has_application_cursor);
    }
}
