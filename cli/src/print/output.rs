//! A Session's output, on its way to the user. A file or a pipe gets it exactly. A terminal gets its text and
//! its colours, and no sequence that could move the cursor, set the clipboard or type.

use std::io::{self, IsTerminal};

use super::{emit, plain};
use crate::Result;

const ESCAPE: char = '\u{1b}';
const LONGEST_COLOUR: usize = 64;

pub(crate) struct OutputWriter {
    is_terminal: bool,
    /// What may turn out to be a colour.
    held: String,
    is_coloured: bool,
}

impl OutputWriter {
    pub(crate) fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal(), held: String::new(), is_coloured: false }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.is_terminal {
            emit(self.tame(&String::from_utf8_lossy(bytes)).as_bytes())
        } else {
            emit(bytes)
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        emit((plain(&self.held) + if self.is_coloured { "\u{1b}[0m" } else { "" }).as_bytes())
    }

    fn tame(&mut self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        for letter in text.chars() {
            match (self.held.len(), letter) {
                (1, '[') | (2..LONGEST_COLOUR, '0'..='9' | ';' | ':') => self.held.push(letter),
                // Erasing to the end of the line comes with the colours of grep and gcc.
                (2.., 'm') | (2, 'K') => {
                    shown.extend(self.held.drain(..).chain([letter]));
                    self.is_coloured = true;
                }
                _ => {
                    shown.push_str(&plain(&std::mem::take(&mut self.held)));
                    match letter {
                        ESCAPE => self.held.push(letter),
                        '\n' | '\r' | '\t' | ' '..='~' => shown.push(letter),
                        _ => shown.push_str(&plain(letter.encode_utf8(&mut [0; 4]))),
                    }
                }
            }
        }
        shown
    }
}

/// One line as plain text: what follows its last carriage return, with no colours.
pub(crate) fn without_sequences(line: &str) -> String {
    let tamed = OutputWriter::new().tame(line.rsplit('\r').next().unwrap_or_default()).replace('\t', "    ");
    let mut parts = tamed.split(ESCAPE);
    parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once(['m', 'K'])?.1))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_pass_however_the_text_is_cut() {
        let text = "a\u{1b}[1;31mé\u{1b}[K\r\n\u{1b}]52;c;eA==\u{7}\u{1b}[6n\u{9b}2J\u{1b}\u{1b}[m";
        let expected = "a\u{1b}[1;31mé\u{1b}[K\r\n\\u{1b}]52;c;eA==\\u{7}\\u{1b}[6n\\u{9b}2J\\u{1b}\u{1b}[m";
        for (cut, _) in text.char_indices() {
            let mut writer = OutputWriter::new();
            assert_eq!(writer.tame(&text[..cut]) + &writer.tame(&text[cut..]), expected);
        }
    }
}
