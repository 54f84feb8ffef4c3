//! The control sequences that are known. Any other is dropped.

use avt::Charset;
use avt::ansi::{AnsiMode, DecMode, EdScope, ElScope, Function, TbcScope};
use maia_plan::TerminalRight;
use vte::Params;

/// Private modes that are off at first and change no cell: cursor keys, reverse video, the mouse and its encodings,
/// focus, bracketed paste, and news of the colour scheme.
pub(crate) const INPUT_MODES: [u16; 13] =
    [1, 5, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2031];

pub(crate) enum Meaning<'a> {
    Draw(Function<'static>),
    /// SGR.
    Style(&'a Params),
    Setting(Setting),
    Query(Query),
    /// Harmless, and leaves nothing to redraw.
    Passing,
    /// Harmless, but the emulator could not redraw or undo it. It passes only in `maia exec`.
    Unkept,
    /// Acts on the user's machine.
    Guarded(TerminalRight),
}

pub(crate) enum Setting {
    InputMode(u16, bool),
    Keypad(bool),
    CursorShape(u16),
    /// xterm's modifyOtherKeys.
    OtherKeys(u16),
    PushKeyboard(u16),
    PopKeyboard(u16),
    /// The flags, and whether to replace, add or remove them.
    SetKeyboard(u16, u16),
    Title(String),
}

pub(crate) enum Query {
    Attributes,
    Model,
    Version,
    Status,
    Position {
        is_private: bool,
    },
    Mode {
        is_private: bool,
        number: u16,
    },
    Keyboard,
    OtherKeys,
    /// By its number in XTWINOPS.
    Window(u16),
    /// Each is what comes before the question mark, as in `11` or `4;1`.
    Colours {
        names: Vec<String>,
        ends_in_bell: bool,
    },
    ColourScheme,
    /// Answered with this refusal.
    Unsupported(&'static str),
}

pub(super) fn of_control(byte: u8) -> Option<Meaning<'static>> {
    Some(Meaning::Draw(match byte {
        0x07 => return Some(Meaning::Passing),
        0x08 => Function::Bs,
        0x09 => Function::Ht,
        0x0a..=0x0c => Function::Lf,
        0x0d => Function::Cr,
        0x0e => Function::So,
        0x0f => Function::Si,
        _ => return None,
    }))
}

pub(super) fn of_escape(marks: &[u8], last: u8) -> Option<Meaning<'static>> {
    let charset = if last == b'0' { Charset::Drawing } else { Charset::Ascii };
    Some(Meaning::Draw(match (marks, last) {
        ([], b'7') => Function::Decsc,
        ([], b'8') => Function::Decrc,
        ([], b'D') => Function::Lf,
        ([], b'E') => Function::Nel,
        ([], b'H') => Function::Hts,
        ([], b'M') => Function::Ri,
        ([], b'c') => Function::Ris,
        ([], b'=' | b'>') => return Some(Meaning::Setting(Setting::Keypad(last == b'='))),
        ([b'#'], b'8') => Function::Decaln,
        ([b'('], b'0' | b'A' | b'B') => Function::Gzd4(charset),
        ([b')'], b'0' | b'A' | b'B') => Function::G1d4(charset),
        _ => return None,
    }))
}

pub(super) fn of_mode(is_private: bool, number: u16, is_on: bool) -> Option<Meaning<'static>> {
    let mode = match (is_private, number) {
        (false, 4 | 20) => {
            let modes = vec![if number == 4 { AnsiMode::Insert } else { AnsiMode::NewLine }].into();
            return Some(Meaning::Draw(if is_on { Function::Sm(modes) } else { Function::Rm(modes) }));
        }
        (false, _) => return None,
        (_, 6) => DecMode::Origin,
        (_, 7) => DecMode::AutoWrap,
        (_, 25) => DecMode::TextCursorEnable,
        (_, 47 | 1047) => DecMode::AltScreenBuffer,
        (_, 1048) => DecMode::SaveCursor,
        (_, 1049) => DecMode::SaveCursorAltScreenBuffer,
        (_, 2026) => return Some(Meaning::Passing),
        (_, 12 | 45 | 69 | 1007 | 1034 | 1036 | 1039 | 2027 | 2048 | 7727) => return Some(Meaning::Unkept),
        _ => {
            return INPUT_MODES
                .contains(&number)
                .then_some(Meaning::Setting(Setting::InputMode(number, is_on)));
        }
    };
    let modes = [mode][..].into();
    Some(Meaning::Draw(if is_on { Function::Decset(modes) } else { Function::Decrst(modes) }))
}

#[inline]
pub(super) fn of_command<'a>(marks: &[u8], params: &'a Params, last: char) -> Option<Meaning<'a>> {
    if marks.is_empty() && last == 'm' {
        return Some(Meaning::Style(params));
    }
    let mut numbers = params.iter().map(|param| param[0]);
    let (first, second) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let setting = |setting| Some(Meaning::Setting(setting));
    let query = |query| Some(Meaning::Query(query));
    match (marks, last, first) {
        ([], 'c', 0) => query(Query::Attributes),
        ([b'>'], 'c', 0) => query(Query::Model),
        ([b'>'], 'q', 0) => query(Query::Version),
        ([], 'n', 5) => query(Query::Status),
        ([] | [b'?'], 'n', 6) => query(Query::Position { is_private: !marks.is_empty() }),
        ([b'?'], 'n', 996) => query(Query::ColourScheme),
        ([b'$'] | [b'?', b'$'], 'p', number) => query(Query::Mode { is_private: marks.len() > 1, number }),
        ([b'?'], 'u', _) => query(Query::Keyboard),
        ([b'?'], 'm', 4) => query(Query::OtherKeys),
        ([], 't', 14 | 16 | 18 | 19) => query(Query::Window(first)),
        ([b' '], 'q', 0..=6) => setting(Setting::CursorShape(first)),
        ([b'>'], 'm', 0 | 4) => setting(Setting::OtherKeys(second.min(3))),
        ([b'>'], 'n', 4) => setting(Setting::OtherKeys(0)),
        ([b'>'], 'u', _) => setting(Setting::PushKeyboard(first)),
        ([b'<'], 'u', _) => setting(Setting::PopKeyboard(first.max(1))),
        ([b'='], 'u', _) => setting(Setting::SetKeyboard(first, second)),
        // The stack of titles, and margins at the sides.
        ([], 't', 22 | 23) => Some(Meaning::Unkept),
        ([], 's', _) if params.len() > 1 => Some(Meaning::Unkept),
        ([b'!'], 'p', _) => Some(Meaning::Draw(Function::Decstr)),
        ([], ..) | ([b'?'], 'J' | 'K', _) => drawing(last, first, second).map(Meaning::Draw),
        _ => None,
    }
}

fn drawing(last: char, first: u16, second: u16) -> Option<Function<'static>> {
    Some(match (last, first) {
        ('@', _) => Function::Ich(first),
        ('A', _) => Function::Cuu(first),
        ('B', _) => Function::Cud(first),
        ('C' | 'a', _) => Function::Cuf(first),
        ('D', _) => Function::Cub(first),
        ('E', _) => Function::Cnl(first),
        ('F', _) => Function::Cpl(first),
        ('G' | '`', _) => Function::Cha(first),
        ('H' | 'f', _) => Function::Cup(first, second),
        ('I', _) => Function::Cht(first),
        ('J', 0) => Function::Ed(EdScope::Below),
        ('J', 1) => Function::Ed(EdScope::Above),
        ('J', 2) => Function::Ed(EdScope::All),
        ('J', 3) => Function::Ed(EdScope::SavedLines),
        ('K', 0) => Function::El(ElScope::ToRight),
        ('K', 1) => Function::El(ElScope::ToLeft),
        ('K', 2) => Function::El(ElScope::All),
        ('L', _) => Function::Il(first),
        ('M', _) => Function::Dl(first),
        ('P', _) => Function::Dch(first),
        ('S', _) => Function::Su(first),
        // With more numbers it starts a kind of mouse tracking that can hang xterm.
        ('T', _) if second == 0 => Function::Sd(first),
        ('X', _) => Function::Ech(first),
        ('Z', _) => Function::Cbt(first),
        ('b', _) => Function::Rep(first),
        ('d', _) => Function::Vpa(first),
        ('e', _) => Function::Vpr(first),
        ('g', 0) => Function::Tbc(TbcScope::CurrentColumn),
        ('g', 3) => Function::Tbc(TbcScope::All),
        ('r', _) => Function::Decstbm(first, second),
        ('s', _) => Function::Decsc,
        ('u', _) => Function::Decrc,
        _ => return None,
    })
}
