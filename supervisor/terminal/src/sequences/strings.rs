//! The control strings that are known. Any other is dropped.

use maia_plan::TerminalRight::{ClipboardRead, ClipboardWrite, FileTransfer, Notifications};

use super::{Meaning, Query, Setting};

const LONGEST_TITLE: usize = 256;
/// A click on any other could start a program.
const LINK_SCHEMES: [&str; 2] = ["http://", "https://"];
/// iTerm2 has many more commands under the same number.
const ITERM_TRANSFERS: [&str; 5] = ["File=", "MultipartFile=", "FilePart=", "FileEnd", "RequestUpload="];

/// OSC.
pub(super) fn of_system(text: &str, ends_in_bell: bool) -> Option<Meaning<'static>> {
    let (code, rest) = text.split_once(';').unwrap_or((text, ""));
    let (first, after_first) = rest.split_once(';').unwrap_or((rest, ""));
    let colours = |names| Meaning::Query(Query::Colours { names, ends_in_bell });
    Some(match code {
        "0" | "2" => Meaning::Setting(Setting::Title(rest[..rest.floor_char_boundary(LONGEST_TITLE)].into())),
        "4" if after_first.starts_with('?') => {
            let parts = Vec::from_iter(rest.split(';'));
            let name = |pair: &[&str]| {
                Some(format!("4;{}", pair[0].parse::<u8>().ok()?)).filter(|_| pair.get(1) == Some(&"?"))
            };
            colours(parts.chunks(2).map(name).collect::<Option<_>>()?)
        }
        "10" | "11" | "12" if rest.split(';').all(|it| it == "?") => colours(
            (code.parse::<u8>().ok()?..=12).take(rest.split(';').count()).map(|it| it.to_string()).collect(),
        ),
        "1" | "4" | "10" | "11" | "12" | "104" | "110" | "111" | "112" if !rest.contains('?') => {
            Meaning::Unkept
        }
        // A link that is refused must still end the one before it, which its own end does.
        "8" if after_first.is_empty() || LINK_SCHEMES.iter().any(|it| after_first.starts_with(it)) => {
            Meaning::Passing
        }
        "133"
            if matches!(rest, "A" | "B" | "C" | "D")
                || (first == "D" && after_first.parse::<u8>().is_ok()) =>
        {
            Meaning::Passing
        }
        "9" if first == "4" && after_first.chars().all(|it| it == ';' || it.is_ascii_digit()) => {
            Meaning::Unkept
        }
        // ConEmu takes a number here for a command, and one of them runs a program.
        "9" if !first.trim_start().starts_with(|it: char| it.is_ascii_digit() || "+-".contains(it)) => {
            Meaning::Guarded(Notifications)
        }
        "99" => Meaning::Guarded(Notifications),
        "777" if first == "notify" => Meaning::Guarded(Notifications),
        "52" if after_first == "?" && first.chars().all(|it| it.is_ascii_alphanumeric()) => {
            Meaning::Guarded(ClipboardRead)
        }
        "52" if !rest.contains('?') => Meaning::Guarded(ClipboardWrite),
        "1337" if ITERM_TRANSFERS.iter().any(|it| rest.starts_with(it)) => Meaning::Guarded(FileTransfer),
        "5113" => Meaning::Guarded(FileTransfer),
        _ => return None,
    })
}

/// DCS. Terminals have repeated a request that they did not know, as if it were typed, so only known ones pass.
pub(super) fn of_device(text: &str) -> Option<Meaning<'static>> {
    match text.trim_start_matches(|it: char| it == ';' || it.is_ascii_digit()) {
        "$qm" | "$qr" | "$q q" => Some(Meaning::Query(Query::Unsupported("\x1bP0$r\x1b\\"))),
        sixel if sixel.starts_with('q') => Some(Meaning::Unkept),
        _ => None,
    }
}
