//! What a program has asked of the keyboard, the mouse and the window.

use std::fmt::Write;

use crate::keys::Keyboard;
use crate::sequences::{Setting, Spelling};

const DEEPEST_STACK: usize = 16;
const KNOWN_FLAGS: u16 = 0b1_1111;
const CURSOR_KEYS: u16 = 1;
const BRACKETED_PASTE: u16 = 2004;
/// A terminal has one of these at a time, and turning any off turns the mouse off.
const MOUSE_MODES: [u16; 4] = [9, 1000, 1002, 1003];

#[derive(Default)]
pub(crate) struct Settings {
    /// Those that are on, in the order of their turning on.
    pub(super) modes: Vec<u16>,
    has_application_keypad: bool,
    cursor_shape: u16,
    pub(super) other_keys: u16,
    /// Of the kitty protocol's flags, for the primary screen and for the alternate one.
    stacks: [Vec<u16>; 2],
    /// Until then, no viewer is sent anything of that protocol.
    pub(super) has_used_flags: bool,
    pub(crate) title: Option<String>,
}

impl Settings {
    pub(crate) fn change(&mut self, setting: Setting, is_alternate: bool) {
        let (flags, stack) = (self.flags(is_alternate), &mut self.stacks[usize::from(is_alternate)]);
        match setting {
            Setting::InputMode(number, is_on) => {
                let is_replaced =
                    |it: &u16| *it == number || [it, &number].iter().all(|it| MOUSE_MODES.contains(it));
                self.modes.retain(|it| !is_replaced(it));
                self.modes.extend(is_on.then_some(number));
            }
            Setting::Keypad(is_on) => self.has_application_keypad = is_on,
            Setting::CursorShape(shape) => self.cursor_shape = shape,
            Setting::OtherKeys(level) => self.other_keys = level,
            Setting::PushKeyboard(new) => {
                stack.drain(..usize::from(stack.len() == DEEPEST_STACK));
                stack.push(new & KNOWN_FLAGS);
            }
            Setting::PopKeyboard(count) => stack.truncate(stack.len().saturating_sub(count.into())),
            Setting::SetKeyboard(new, how) => {
                stack.pop();
                stack.push(
                    KNOWN_FLAGS
                        & match how {
                            2 => flags | new,
                            3 => flags & !new,
                            _ => new,
                        },
                );
            }
            Setting::Title(title) => self.title = Some(title),
        }
        self.has_used_flags |= self.flags(is_alternate) > 0;
    }

    pub(crate) fn reset(&mut self) {
        *self = Self { has_used_flags: self.has_used_flags, title: self.title.take(), ..Self::default() };
    }

    pub(crate) fn reset_softly(&mut self) {
        self.modes.retain(|mode| *mode != CURSOR_KEYS);
        self.has_application_keypad = false;
    }

    pub(super) fn flags(&self, is_alternate: bool) -> u16 {
        self.stacks[usize::from(is_alternate)].last().copied().unwrap_or(0)
    }

    pub(crate) fn keyboard(&self, is_alternate: bool) -> Keyboard {
        Keyboard {
            has_application_cursor: self.modes.contains(&CURSOR_KEYS),
            has_bracketed_paste: self.modes.contains(&BRACKETED_PASTE),
            flags: self.flags(is_alternate),
        }
    }

    /// A viewer's flags are set, never pushed, so that nothing is left on its stacks. `None` clears them.
    pub(crate) fn write_flags(&self, is_alternate: Option<bool>, out: &mut String) {
        if self.has_used_flags {
            let _ = write!(out, "\x1b[={};1u", is_alternate.map_or(0, |it| self.flags(it)));
        }
    }

    /// For a terminal that has the defaults. The flags are left out.
    pub(super) fn write(&self, out: &mut String) {
        self.modes
            .iter()
            .for_each(|&number| Spelling::Mode { is_private: true, number, is_on: true }.write(out));
        out.extend(self.has_application_keypad.then_some("\x1b="));
        out.extend((self.cursor_shape > 0).then(|| format!("\x1b[{} q", self.cursor_shape)));
        out.extend((self.other_keys > 0).then(|| format!("\x1b[>4;{}m", self.other_keys)));
        out.extend(self.title.as_ref().map(|title| format!("\x1b]2;{title}\x07")));
    }
}
