use std::str::FromStr;

use maia_api::Error;
use maia_api::terminal::Input;

use super::{PASTE_END, PASTE_START};

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CONTROL: u8 = 4;
/// Flags of the kitty protocol.
const DISAMBIGUATE: u16 = 1;
const ALL_KEYS: u16 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Code {
    Letter(char),
    /// Sent as `CSI` and this, or in application mode as `SS3` and this.
    Cursor(char),
    /// Sent as `SS3` and this.
    Function(char),
    /// Sent as `CSI`, this and a tilde.
    Numbered(u8),
}

#[rustfmt::skip]
const NAMES: [(&str, Code); 27] = [
    ("Enter", Code::Letter('\r')), ("Tab", Code::Letter('\t')), ("Escape", Code::Letter('\x1b')),
    ("Backspace", Code::Letter('\x7f')), ("Space", Code::Letter(' ')),
    ("Up", Code::Cursor('A')), ("Down", Code::Cursor('B')), ("Right", Code::Cursor('C')), ("Left", Code::Cursor('D')),
    ("Home", Code::Cursor('H')), ("End", Code::Cursor('F')),
    ("Insert", Code::Numbered(2)), ("Delete", Code::Numbered(3)), ("PageUp", Code::Numbered(5)), ("PageDown", Code::Numbered(6)),
    ("F1", Code::Function('P')), ("F2", Code::Function('Q')), ("F3", Code::Function('R')), ("F4", Code::Function('S')),
    ("F5", Code::Numbered(15)), ("F6", Code::Numbered(17)), ("F7", Code::Numbered(18)), ("F8", Code::Numbered(19)),
    ("F9", Code::Numbered(20)), ("F10", Code::Numbered(21)), ("F11", Code::Numbered(23)), ("F12", Code::Numbered(24)),
];

const PREFIXES: [(&str, u8); 7] = [
    ("C-", CONTROL),
    ("Ctrl-", CONTROL),
    ("Ctrl+", CONTROL),
    ("M-", ALT),
    ("Alt-", ALT),
    ("S-", SHIFT),
    ("Shift-", SHIFT),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Key {
    pub(super) code: Code,
    pub(super) modifiers: u8,
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let (mut rest, mut modifiers) = (name, 0);
        while let Some((after, modifier)) =
            PREFIXES.iter().find_map(|(prefix, it)| Some((rest.strip_prefix(prefix)?, it)))
        {
            (rest, modifiers) = (after, modifiers | modifier);
        }
        let code =
            match (rest.parse::<char>(), NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(rest))) {
                (Ok(letter), _) if modifiers & CONTROL > 0 => Code::Letter(letter.to_ascii_lowercase()),
                (Ok(letter), _) if letter.is_ascii_uppercase() => {
                    modifiers |= SHIFT;
                    Code::Letter(letter.to_ascii_lowercase())
                }
                (Ok(letter), _) => Code::Letter(letter),
                (_, Some((known, code))) if *known == rest => *code,
                (_, near) => {
                    let names = NAMES.map(|(name, _)| name).join(" ");
                    let next_step = near.map_or(
                        format!("write one letter, or one of {names}, after any of C- M- S-"),
                        |(known, _)| format!("did you mean {known}?"),
                    );
                    return Err(Error::invalid(
                        format!("there is no key named {:?}", &name[..name.floor_char_boundary(40)]),
                        next_step,
                    ));
                }
            };
        Ok(Self { code, modifiers })
    }
}

impl Key {
    /// Whether typing text, editing it, or the terminal's own sequences could press it.
    pub fn is_ordinary(self) -> bool {
        let sent = Keyboard::default().press(self);
        matches!(self.code, Code::Letter(_))
            && (self.modifiers & !SHIFT == 0 || matches!(&*sent, "\r" | "\t" | "\x1b" | "\x7f"))
            || matches!(sent.as_bytes(), [0x1b, b'[' | b']' | b'\\' | b'O' | b'P' | b'_'])
            || sent.chars().all(|it| !it.is_control())
    }
}

/// What a program has asked of the keyboard.
#[derive(Clone, Copy, Default)]
pub struct Keyboard {
    pub(crate) has_application_cursor: bool,
    pub(crate) has_bracketed_paste: bool,
    /// The kitty protocol's.
    pub(crate) flags: u16,
}

impl Keyboard {
    pub fn encode(self, input: &[Input]) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for part in input {
            match part {
                Input::Text(text) => bytes.extend(text.as_encoded_bytes()),
                Input::Keys(names) => {
                    for name in names.split_whitespace() {
                        bytes.extend(self.press(name.parse()?).as_bytes());
                    }
                }
                Input::Paste(text) => {
                    // A control character could end the paste, and have the rest run.
                    let text = text.replace("\r\n", "\r").replace('\n', "\r");
                    let text = text.replace(|it: char| it.is_control() && !matches!(it, '\r' | '\t'), "");
                    bytes.extend(
                        if self.has_bracketed_paste {
                            [PASTE_START, &text, PASTE_END].concat()
                        } else {
                            text
                        }
                        .as_bytes(),
                    );
                }
            }
        }
        Ok(bytes)
    }

    pub(super) fn press(self, Key { code, modifiers }: Key) -> String {
        let has_flags = self.flags & (DISAMBIGUATE | ALL_KEYS) > 0;
        let suffix = if modifiers > 0 { format!(";{}", modifiers + 1) } else { String::new() };
        match code {
            Code::Function('R') if has_flags => format!("\x1b[13{suffix}~"),
            Code::Numbered(number) => format!("\x1b[{number}{suffix}~"),
            Code::Cursor(last) | Code::Function(last) if modifiers > 0 => format!("\x1b[1{suffix}{last}"),
            Code::Cursor(last) if !self.has_application_cursor => format!("\x1b[{last}"),
            Code::Cursor(last) | Code::Function(last) => format!("\x1bO{last}"),
            Code::Letter(letter) => {
                let is_text = if letter.is_control() {
                    modifiers == 0 && letter != '\x1b'
                } else {
                    modifiers & !SHIFT == 0
                };
                if self.flags & ALL_KEYS > 0 || (has_flags && !is_text) {
                    format!("\x1b[{}{suffix}u", u32::from(letter))
                } else {
                    legacy(letter, modifiers)
                }
            }
        }
    }
}

fn legacy(letter: char, modifiers: u8) -> String {
    let (has_control, has_shift) = (modifiers & CONTROL > 0, modifiers & SHIFT > 0);
    let sent = match letter {
        '\t' if has_shift => return "\x1b[Z".into(),
        '@'..='_' | 'a'..='z' | ' ' if has_control => char::from(letter as u8 & 0x1f),
        '/' if has_control => '\x1f',
        '?' if has_control => '\x7f',
        '\x7f' if has_control => '\x08',
        _ if has_shift => letter.to_ascii_uppercase(),
        _ => letter,
    };
    if modifiers & ALT > 0 { format!("\x1b{sent}") } else { sent.into() }
}
