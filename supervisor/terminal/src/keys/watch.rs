//! Finds the detach key in what is typed, under any keyboard protocol, and never in a paste.

use super::key::Code;
use super::{Key, Keyboard, PASTE_END, PASTE_START};

const LONGEST_KEY: usize = 64;
/// Caps Lock and Num Lock, among the kitty protocol's modifiers.
const LOCKS: u32 = 64 | 128;
const SHIFT: u32 = 1;
const RELEASE: u32 = 3;

pub struct DetachWatch {
    key: Key,
    /// Without a keyboard protocol, and then so in application cursor mode.
    legacy: [String; 2],
    /// The start of a sequence.
    held: Vec<u8>,
    is_pasting: bool,
}

impl DetachWatch {
    pub fn new(key: Key) -> Self {
        let press =
            |has_application_cursor| Keyboard { has_application_cursor, ..Keyboard::default() }.press(key);
        Self { key, legacy: [false, true].map(press), held: Vec::new(), is_pasting: false }
    }

    /// Returns what is for the program, and whether the key came after that.
    pub fn scan(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let (mut bytes, mut at) = ([&self.release(), typed].concat(), 0);
        while let rest @ [_, ..] = &bytes[at..] {
            let length = match rest {
                [0x1b, b'[', after @ ..] => match after.iter().position(|byte| !(b' '..=b'?').contains(byte))
                {
                    None if after.len() < LONGEST_KEY => {
                        self.held = bytes.split_off(at);
                        break;
                    }
                    Some(last) if after[last].is_ascii_graphic() => last + 3,
                    _ => 1,
                },
                // Alone it is most likely the Escape key, which must not wait.
                [0x1b] if self.is_pasting => {
                    self.held = bytes.split_off(at);
                    break;
                }
                _ => 1,
            };
            let sequence = str::from_utf8(&rest[..length]).unwrap_or_default();
            if sequence == PASTE_START || sequence == PASTE_END {
                self.is_pasting = sequence == PASTE_START;
            } else if !self.is_pasting
                && (self.legacy.iter().any(|it| rest.starts_with(it.as_bytes()))
                    || self.is_key(sequence) == Some(true))
            {
                bytes.truncate(at);
                return (bytes, true);
            }
            at += length;
        }
        (bytes, false)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// For when the rest of a sequence has not come.
    pub fn release(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    /// A paste whose end never came must not keep the person attached for good.
    pub fn note_pause(&mut self) {
        self.is_pasting = false;
    }

    fn is_key(&self, sequence: &str) -> Option<bool> {
        let body = sequence.strip_prefix("\x1b[")?;
        let (numbers, last) = body.split_at(body.len().checked_sub(1)?);
        let number = |field: usize, part: usize| {
            numbers.split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok()
        };
        let modifiers = number(1, 0).unwrap_or(1).saturating_sub(1) & !LOCKS;
        let is_pressed =
            |modifiers| modifiers == u32::from(self.key.modifiers) && number(1, 1) != Some(RELEASE);
        Some(match (self.key.code, last) {
            // The key itself, or the one at its place in the standard layout, or what it gives with Shift.
            (Code::Letter(letter), "u") => {
                let is = |part| number(0, part) == Some(letter.into());
                (is(0) || is(2)) && is_pressed(modifiers) || is(1) && is_pressed(modifiers & !SHIFT)
            }
            // xterm's modifyOtherKeys.
            (Code::Letter(letter), "~") => {
                number(0, 0)? == 27 && number(2, 0)? == u32::from(letter) && is_pressed(modifiers)
            }
            // As the VT220 and rxvt number them.
            (Code::Function(own), "~") => {
                number(0, 0)? == 11 + (own as u32 - 'P' as u32) && is_pressed(modifiers)
            }
            (Code::Cursor(own), "~") => {
                matches!((own, number(0, 0)?), ('H', 1 | 7) | ('F', 4 | 8)) && is_pressed(modifiers)
            }
            (Code::Numbered(own), "~") => number(0, 0)? == u32::from(own) && is_pressed(modifiers),
            (Code::Cursor(own) | Code::Function(own), _) => {
                last.starts_with(own) && number(0, 0).unwrap_or(1) == 1 && is_pressed(modifiers)
            }
            _ => false,
        })
    }
}
