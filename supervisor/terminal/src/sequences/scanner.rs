//! Splits output into text and known sequences, wherever it was cut, and holds a bounded amount of it.

use std::time::{Duration, Instant};

use vte::{Params, Parser, Perform};

use super::{Meaning, Spelling, meaning, strings};

/// Enough for a title or a link.
const SHORT_STRING_BYTES: usize = 8 << 10;
/// Enough for a clipboard or an image.
const LONG_STRING_BYTES: usize = 4 << 20;
/// A string that is open for longer has lost its end, and would swallow all that follows.
const STRING_TIME: Duration = Duration::from_secs(5);
const STEP_BYTES: usize = 4 << 10;

pub(crate) trait Listener {
    /// With no control character.
    fn text(&mut self, text: &str);
    fn sequence(&mut self, meaning: Meaning, spelling: Spelling);
}

pub(crate) struct Scanner {
    parser: Box<Parser>,
    /// The first bytes of a character. vte loses the letters that follow one which reaches it in two parts.
    cut: Vec<u8>,
    held: Held,
    longest_string: usize,
    /// When the string that is open began.
    opened: Option<Instant>,
}

#[derive(Default)]
struct Held {
    text: String,
    /// A device control string, from after its `ESC P`.
    device: Vec<u8>,
    /// Since the parser last had something to tell.
    silent_bytes: usize,
}

impl Scanner {
    pub(crate) fn for_short_strings() -> Self {
        let (parser, cut, held, opened) = Default::default();
        Self { parser, cut, held, opened, longest_string: SHORT_STRING_BYTES }
    }

    pub(crate) fn for_long_strings() -> Self {
        Self { longest_string: LONG_STRING_BYTES, ..Self::for_short_strings() }
    }

    pub(crate) fn scan(&mut self, bytes: &[u8], listener: &mut impl Listener) {
        if self.opened.take_if(|at| at.elapsed() > STRING_TIME).is_some() {
            (self.parser, self.held) = Default::default();
        }
        let joined = (!self.cut.is_empty()).then(|| [&self.cut, bytes].concat());
        let mut rest = joined.as_deref().unwrap_or(bytes);
        while let (whole @ [_, ..], after) = rest.split_at(whole_length(&rest[..rest.len().min(STEP_BYTES)]))
        {
            self.held.silent_bytes += whole.len();
            let mut sorter = Sorter { held: &mut self.held, listener };
            self.parser.advance(&mut sorter, whole);
            sorter.end_text();
            self.opened.take_if(|_| self.held.silent_bytes < whole.len());
            if self.held.silent_bytes > self.longest_string {
                self.abandon_string();
            }
            rest = after;
        }
        self.cut = rest.into();
        // The parser may hold a byte of broken text, which the probe would take.
        if self.cut.is_empty() {
            self.opened = self.is_in_string().then(|| self.opened.unwrap_or_else(Instant::now));
        }
    }

    /// Anywhere else, a NUL is carried out.
    fn is_in_string(&mut self) -> bool {
        struct Probe(bool);
        impl Perform for Probe {
            fn execute(&mut self, _: u8) {
                self.0 = false;
            }
        }
        let mut probe = Probe(true);
        self.parser.advance(&mut probe, b"\0");
        probe.0
    }

    /// The rest of it is read as a string that has no meaning.
    fn abandon_string(&mut self) {
        struct Deaf;
        impl Perform for Deaf {}
        (self.parser, self.held) = Default::default();
        self.parser.advance(&mut Deaf, b"\x1b]-");
    }
}

/// Up to a character that may be still to be finished.
fn whole_length(bytes: &[u8]) -> usize {
    let is_unfinished = |at: &usize| {
        str::from_utf8(&bytes[*at..]).is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished).unwrap_or(bytes.len())
}

struct Sorter<'a, L> {
    held: &'a mut Held,
    listener: &'a mut L,
}

impl<L: Listener> Sorter<'_, L> {
    fn end_text(&mut self) {
        if !self.held.text.is_empty() {
            self.listener.text(&self.held.text);
            self.held.text.clear();
            self.held.silent_bytes = 0;
        }
    }

    #[inline]
    fn tell(&mut self, meaning: Option<Meaning>, spelling: Spelling) {
        self.end_text();
        self.held.silent_bytes = 0;
        if let Some(meaning) = meaning {
            self.listener.sequence(meaning, spelling);
        }
    }
}

impl<L: Listener> Perform for Sorter<'_, L> {
    #[inline]
    fn print(&mut self, letter: char) {
        if letter.is_control() {
            self.held.silent_bytes = 0;
        } else {
            self.held.text.push(letter);
        }
    }

    fn execute(&mut self, byte: u8) {
        self.tell(meaning::of_control(byte), Spelling::Control(byte));
    }

    fn esc_dispatch(&mut self, marks: &[u8], is_cut: bool, last: u8) {
        self.tell(meaning::of_escape(marks, last).filter(|_| !is_cut), Spelling::Escape(marks, last));
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], is_cut: bool, last: char) {
        match (marks, last) {
            _ if is_cut => self.tell(None, Spelling::Control(0)),
            // One at a time, because some may be known and others not.
            ([] | [b'?'], 'h' | 'l') => params.iter().for_each(|param| {
                let (is_private, number, is_on) = (!marks.is_empty(), param[0], last == 'h');
                self.tell(
                    meaning::of_mode(is_private, number, is_on),
                    Spelling::Mode { is_private, number, is_on },
                );
            }),
            _ => self.tell(meaning::of_command(marks, params, last), Spelling::Command(marks, params, last)),
        }
    }

    fn osc_dispatch(&mut self, parts: &[&[u8]], ends_in_bell: bool) {
        let text = String::from_utf8(parts.join(&b';')).ok().filter(|it| !it.contains(char::is_control));
        let text = text.unwrap_or_default();
        self.tell(strings::of_system(&text, ends_in_bell), Spelling::System(&text, ends_in_bell));
    }

    fn hook(&mut self, params: &Params, marks: &[u8], _: bool, last: char) {
        let mut head = String::new();
        Spelling::Command(marks, params, last).write(&mut head);
        self.held.device = head.as_bytes()[2..].into();
    }

    fn put(&mut self, byte: u8) {
        self.held.device.extend((b' '..=b'~').contains(&byte).then_some(byte));
    }

    fn unhook(&mut self) {
        let text = String::from_utf8(std::mem::take(&mut self.held.device)).unwrap_or_default();
        self.tell(strings::of_device(&text), Spelling::Device(&text));
    }
}
