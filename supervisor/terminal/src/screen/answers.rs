//! What the terminal says when a program asks it something.

use std::fmt::Write;

use super::{Grid, Settings};
use crate::sequences::{INPUT_MODES, Query, Spelling};

/// Width and height. Programs divide by these, so they cannot be 0.
const CELL_PIXELS: (u16, u16) = (8, 16);

pub(crate) fn answer(query: Query, grid: &mut Grid, settings: &Settings, out: &mut String) {
    let (columns, rows, (width, height)) = (grid.size.columns, grid.size.rows, CELL_PIXELS);
    let _ = match query {
        Query::Attributes => out.write_str("\x1b[?62;22c"),
        Query::Model => out.write_str("\x1b[>1;10;0c"),
        Query::Version => write!(out, "\x1bP>|maia {}\x1b\\", env!("CARGO_PKG_VERSION")),
        Query::Status => out.write_str("\x1b[0n"),
        Query::Position { is_private } => {
            let (column, row) = grid.cursor();
            let row = row.saturating_sub(
                usize::from(grid.modes.top_margin) * usize::from(grid.modes.of_cursor.has_origin),
            );
            let mark = if is_private { "?" } else { "" };
            write!(out, "\x1b[{mark}{};{}R", row + 1, (column + 1).min(columns.into()))
        }
        Query::Mode { is_private, number } => {
            let state =
                is_set(is_private, number, grid, settings).map_or(0, |is_on| if is_on { 1 } else { 2 });
            write!(out, "\x1b[{}{number};{state}$y", if is_private { "?" } else { "" })
        }
        Query::Keyboard => write!(out, "\x1b[?{}u", settings.flags(grid.is_alternate())),
        Query::OtherKeys => write!(out, "\x1b[>4;{}m", settings.other_keys),
        Query::Window(14) => write!(out, "\x1b[4;{};{}t", rows * height, columns * width),
        Query::Window(16) => write!(out, "\x1b[6;{height};{width}t"),
        Query::Window(number) => write!(out, "\x1b[{};{rows};{columns}t", number - 10),
        Query::ColourScheme => out.write_str("\x1b[?997;1n"),
        Query::Unsupported(refusal) => out.write_str(refusal),
        Query::Colours { names, ends_in_bell } => {
            for name in names {
                let [red, green, blue] = colour(&name).map(|level| u16::from(level) * 0x101);
                Spelling::System(&format!("{name};rgb:{red:04x}/{green:04x}/{blue:04x}"), ends_in_bell)
                    .write(out);
            }
            Ok(())
        }
    };
}

/// `None` for a mode that it does not have.
fn is_set(is_private: bool, number: u16, grid: &mut Grid, settings: &Settings) -> Option<bool> {
    Some(match (is_private, number) {
        (false, 4) => grid.modes.inserts,
        (false, 20) => grid.modes.has_new_line,
        (true, 6) => grid.modes.of_cursor.has_origin,
        (true, 7) => !grid.modes.of_cursor.is_unwrapped,
        (true, 25) => grid.terminal().cursor().visible,
        (true, 47 | 1047 | 1049) => grid.is_alternate(),
        (true, 2026) => false,
        (true, _) if INPUT_MODES.contains(&number) => settings.modes.contains(&number),
        _ => return None,
    })
}

/// White on black, with the usual 256 colours.
fn colour(name: &str) -> [u8; 3] {
    match name.strip_prefix("4;").and_then(|index| index.parse::<u8>().ok()) {
        None => [if name == "11" { 0 } else { 255 }; 3],
        Some(8) => [127; 3],
        Some(index @ ..16) => {
            [1, 2, 4].map(|bit| u8::from(index & bit > 0) * if index < 8 { 205 } else { 255 })
        }
        Some(index @ ..232) => {
            [36, 6, 1].map(|step| (index - 16) / step % 6).map(|it| if it > 0 { 55 + 40 * it } else { 0 })
        }
        Some(index) => [8 + 10 * (index - 232); 3],
    }
}
