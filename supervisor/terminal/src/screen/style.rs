//! Colours and attributes.

use std::fmt::Write;

use avt::ansi::{SgrOp, SgrOps};
use avt::{Color, Pen};
use vte::Params;

const BOLD: u8 = 1;
const FAINT: u8 = 2;
const ITALIC: u8 = 3;
const UNDERLINE: u8 = 4;
const BLINK: u8 = 5;
const INVERSE: u8 = 7;
const STRUCK: u8 = 9;
/// Each under its number in SGR.
const ATTRIBUTES: [(u8, SgrOp); 7] = [
    (FAINT, SgrOp::SetFaintIntensity),
    (BOLD, SgrOp::SetBoldIntensity),
    (ITALIC, SgrOp::SetItalic),
    (UNDERLINE, SgrOp::SetUnderline),
    (BLINK, SgrOp::SetBlink),
    (INVERSE, SgrOp::SetInverse),
    (STRUCK, SgrOp::SetStrikethrough),
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Style {
    pub(super) ink: Ink,
    pub(super) extras: Extras,
}

/// What a cell of avt's can hold.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Ink {
    foreground: Option<Color>,
    background: Option<Color>,
    /// A bit for each of [`ATTRIBUTES`].
    attributes: u16,
}

/// What it cannot.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Extras {
    /// 2 to 5: double, curly, dotted or dashed.
    underline: u8,
    underline_colour: Option<Color>,
    is_hidden: bool,
    is_overlined: bool,
    is_bold_and_faint: bool,
}

impl Style {
    pub(super) fn change(&mut self, params: &Params) {
        let (Self { ink, extras }, mut params) = (self, params.iter());
        while let Some(param) = params.next() {
            let mut colour = || read_colour(&param[1..], &mut params);
            match *param {
                [0] => (*ink, *extras) = Default::default(),
                [4, 0] | [24] => (ink.attributes, extras.underline) = (ink.attributes & !(1 << UNDERLINE), 0),
                [4] | [4, 1] => (ink.attributes, extras.underline) = (ink.attributes | 1 << UNDERLINE, 0),
                [4, shape @ 2..=5] => {
                    (ink.attributes, extras.underline) = (ink.attributes | 1 << UNDERLINE, shape as u8)
                }
                [21] => (ink.attributes, extras.underline) = (ink.attributes | 1 << UNDERLINE, 2),
                [number @ (1..=3 | 5 | 7 | 9)] => ink.attributes |= 1 << number,
                [6] => ink.attributes |= 1 << BLINK,
                [22] => ink.attributes &= !(1 << BOLD | 1 << FAINT),
                [number @ (23 | 25 | 27 | 29)] => ink.attributes &= !(1 << (number - 20)),
                [number @ (8 | 28)] => extras.is_hidden = number == 8,
                [number @ (53 | 55)] => extras.is_overlined = number == 53,
                [number @ 30..=37] => ink.foreground = Some(Color::Indexed(number as u8 - 30)),
                [number @ 40..=47] => ink.background = Some(Color::Indexed(number as u8 - 40)),
                [number @ 90..=97] => ink.foreground = Some(Color::Indexed(number as u8 - 82)),
                [number @ 100..=107] => ink.background = Some(Color::Indexed(number as u8 - 92)),
                [38, ..] => ink.foreground = colour().or(ink.foreground),
                [48, ..] => ink.background = colour().or(ink.background),
                [58, ..] => extras.underline_colour = colour().or(extras.underline_colour),
                [39] => ink.foreground = None,
                [49] => ink.background = None,
                [59] => extras.underline_colour = None,
                _ => {}
            }
        }
        extras.is_bold_and_faint = ink.has(BOLD) && ink.has(FAINT);
    }

    pub(super) fn write(self, out: &mut String) {
        self.ink.write(out);
        out.push_str(&self.extras.spell().0);
    }
}

/// Its numbers come either after colons, as `own`, or after semicolons.
fn read_colour<'a>(own: &[u16], following: &mut impl Iterator<Item = &'a [u16]>) -> Option<Color> {
    let byte = |number: u16| u8::try_from(number).ok();
    let mut next = || byte(following.next()?[0]);
    match *own {
        [] => match next()? {
            5 => next().map(Color::Indexed),
            2 => Some(Color::rgb(next()?, next()?, next()?)),
            _ => None,
        },
        [5, index] => byte(index).map(Color::Indexed),
        [2, red, green, blue] | [2, _, red, green, blue, ..] => {
            Some(Color::rgb(byte(red)?, byte(green)?, byte(blue)?))
        }
        _ => None,
    }
}

impl Ink {
    pub(super) fn of(pen: &Pen) -> Self {
        let has = [
            pen.is_faint(),
            pen.is_bold(),
            pen.is_italic(),
            pen.is_underline(),
            pen.is_blink(),
            pen.is_inverse(),
            pen.is_strikethrough(),
        ];
        let attributes =
            ATTRIBUTES.iter().zip(has).map(|((number, _), is_set)| u16::from(is_set) << number).sum();
        Self { foreground: pen.foreground(), background: pen.background(), attributes }
    }

    fn has(self, attribute: u8) -> bool {
        self.attributes & 1 << attribute != 0
    }

    /// What a terminal erases with.
    pub(super) fn blank(self) -> Self {
        Self { background: self.background, ..Self::default() }
    }

    pub(super) fn operations(self) -> SgrOps {
        let (mut all, mut count) = ([SgrOp::Reset; 3 + ATTRIBUTES.len()], 1);
        let colours =
            [self.foreground.map(SgrOp::SetForegroundColor), self.background.map(SgrOp::SetBackgroundColor)];
        let attributes = ATTRIBUTES.into_iter().filter(|(number, _)| self.has(*number)).map(|(_, it)| it);
        colours.into_iter().flatten().chain(attributes).for_each(|operation| {
            all[count] = operation;
            count += 1;
        });
        all[..count].into()
    }

    pub(super) fn write(self, out: &mut String) {
        out.push_str("\x1b[0");
        for (number, _) in ATTRIBUTES.into_iter().filter(|(number, _)| self.has(*number)) {
            out.extend([';', char::from(b'0' + number)]);
        }
        for (colour, [usual, bright]) in [(self.foreground, [";3", ";9"]), (self.background, [";4", ";10"])] {
            match colour {
                None => {}
                Some(Color::Indexed(index @ ..16)) => {
                    out.push_str(if index < 8 { usual } else { bright });
                    out.push(char::from(b'0' + index % 8));
                }
                Some(Color::Indexed(index)) => _ = write!(out, "{usual}8;5;{index}"),
                Some(Color::RGB(it)) => _ = write!(out, "{usual}8;2;{};{};{}", it.r, it.g, it.b),
            }
        }
        out.push('m');
    }
}

impl Extras {
    /// What turns them on over their [`Ink`], and what turns them off again.
    pub(super) fn spell(self) -> (String, String) {
        let colour = self.underline_colour.map(|colour| match colour {
            Color::Indexed(index) => format!("58:5:{index}"),
            Color::RGB(it) => format!("58:2::{}:{}:{}", it.r, it.g, it.b),
        });
        let all = [
            (self.underline > 0).then(|| (format!("4:{}", self.underline), "4")),
            colour.map(|colour| (colour, "59")),
            self.is_hidden.then(|| ("8".into(), "28")),
            self.is_overlined.then(|| ("53".into(), "55")),
            self.is_bold_and_faint.then(|| ("2".into(), "22;1")),
        ];
        all.into_iter().flatten().map(|(on, off)| (format!("\x1b[{on}m"), format!("\x1b[{off}m"))).unzip()
    }
}
