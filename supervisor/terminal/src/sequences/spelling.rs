//! Writes a sequence from its parts, in its one 7-bit form.

use std::fmt::Write;

use vte::Params;

#[derive(Clone, Copy)]
pub(crate) enum Spelling<'a> {
    Control(u8),
    /// Its intermediate bytes, and its last.
    Escape(&'a [u8], u8),
    /// CSI: its private and intermediate bytes, its numbers, and its last.
    Command(&'a [u8], &'a Params, char),
    Mode {
        is_private: bool,
        number: u16,
        is_on: bool,
    },
    /// OSC, and whether it ends in BEL.
    System(&'a str, bool),
    /// DCS.
    Device(&'a str),
}

impl Spelling<'_> {
    pub(crate) fn write(self, out: &mut String) {
        let letters = |bytes: &[u8], out: &mut String| out.extend(bytes.iter().copied().map(char::from));
        match self {
            Self::Control(byte) => out.push(byte.into()),
            Self::Escape(marks, last) => {
                [b"\x1b", marks, &[last]].into_iter().for_each(|it| letters(it, out))
            }
            Self::Command(marks, params, last) => {
                let (private, intermediate) =
                    marks.split_at(marks.iter().take_while(|it| **it >= b'<').count());
                out.push_str("\x1b[");
                letters(private, out);
                // The parser reads a missing number as 0, and not every terminal takes 0 for a missing one.
                let keeps_zero =
                    last == 'm' || matches!(marks, b" " | b">") || (params.len() > 1 && last != 'r');
                for (index, param) in params.iter().enumerate() {
                    for (place, number) in param.iter().enumerate() {
                        out.extend((index + place > 0).then_some(if place > 0 { ':' } else { ';' }));
                        if *number > 0 || keeps_zero {
                            let _ = write!(out, "{number}");
                        }
                    }
                }
                letters(intermediate, out);
                out.push(last);
            }
            Self::Mode { is_private, number, is_on } => {
                let _ = write!(
                    out,
                    "\x1b[{}{number}{}",
                    if is_private { "?" } else { "" },
                    if is_on { 'h' } else { 'l' }
                );
            }
            Self::System(text, ends_in_bell) => {
                out.extend(["\x1b]", text, if ends_in_bell { "\x07" } else { "\x1b\\" }]);
            }
            Self::Device(text) => out.extend(["\x1bP", text, "\x1b\\"]),
        }
    }
}
