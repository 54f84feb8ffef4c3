//! The modes that a program can ask about. The engine tells them only in its dump, which is too slow for a question.

use avt::ansi::{AnsiMode, DecMode, Function};

#[derive(Clone, Copy, Default)]
pub(super) struct Modes {
    pub(super) inserts: bool,
    pub(super) has_new_line: bool,
    pub(super) of_cursor: CursorModes,
    /// From 0.
    pub(super) top_margin: u16,
    /// On the primary screen, and on the alternate one.
    saved: [CursorModes; 2],
    is_alternate: bool,
}

/// They are saved with the cursor.
#[derive(Clone, Copy, Default)]
pub(super) struct CursorModes {
    pub(super) has_origin: bool,
    pub(super) is_unwrapped: bool,
}

impl Modes {
    /// Each function has one mode.
    #[inline]
    pub(super) fn follow(&mut self, function: &Function, rows: u16) {
        let (is_on, screen) =
            (matches!(function, Function::Sm(_) | Function::Decset(_)), usize::from(self.is_alternate));
        match function {
            Function::Sm(modes) | Function::Rm(modes) if modes.as_slice() == [AnsiMode::Insert] => {
                self.inserts = is_on
            }
            Function::Sm(_) | Function::Rm(_) => self.has_new_line = is_on,
            Function::Decset(modes) | Function::Decrst(modes) => match modes.as_slice() {
                [DecMode::Origin] => self.of_cursor.has_origin = is_on,
                [DecMode::AutoWrap] => self.of_cursor.is_unwrapped = !is_on,
                [DecMode::AltScreenBuffer] => self.is_alternate = is_on,
                _ => {}
            },
            Function::Decsc => self.saved[screen] = self.of_cursor,
            Function::Decrc => self.of_cursor = self.saved[screen],
            Function::Decstr => {
                (self.inserts, self.of_cursor, self.top_margin, self.saved[screen]) = Default::default()
            }
            &Function::Decstbm(top, bottom)
                if (top.max(1).saturating_add(1)..=rows).contains(&if bottom == 0 {
                    rows
                } else {
                    bottom
                }) =>
            {
                self.top_margin = top.max(1) - 1
            }
            _ => {}
        }
    }
}
