//! Output to print. It is the same in every run, and varied enough not to compress unusually well.

use std::fmt::Write;

const LEVELS: [(u8, &str); 4] = [(32, " INFO"), (34, "DEBUG"), (33, " WARN"), (31, "ERROR")];
const WORDS: [&str; 12] = [
    "request", "cache", "worker", "query", "upload", "session", "retry", "index", "token", "queue", "render",
    "socket",
];

fn numbers() -> impl FnMut(usize) -> usize {
    let mut state = 1u64;
    move |below| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as usize % below
    }
}

/// Lines of about 100 columns, each with three coloured parts.
pub(super) fn log(lines: usize) -> String {
    let (mut next, mut text) = (numbers(), String::new());
    for line in 0..lines {
        let ((colour, level), [module, what]) = (LEVELS[next(4)], [(); 2].map(|()| WORDS[next(12)]));
        let (minute, second, milli) = (line / 6000 % 60, line / 100 % 60, next(1000));
        let _ = writeln!(
            text,
            "\x1b[2m2027-01-04T10:{minute:02}:{second:02}.{milli:03}Z\x1b[0m \x1b[{colour}m{level}\x1b[0m \x1b[1mserver::{module}\x1b[0m: \
             {what} {:08x} finished path=/api/items/{} in {} ms",
            next(1 << 31),
            next(100_000),
            next(900)
        );
    }
    text
}

/// Each frame writes every row of the alternate screen, in ten colours.
pub(super) fn redraws(frames: usize) -> String {
    let (mut next, mut text) = (numbers(), String::from("\x1b[?1049h"));
    for row in (1..=40).cycle().take(40 * frames) {
        let _ = write!(text, "\x1b[{row};1H");
        (0..10).for_each(|_| {
            _ = write!(text, "\x1b[38;5;{}m{:<7} {:03}", next(256), WORDS[next(12)], next(1000))
        });
        text.push_str("\x1b[0m\x1b[K");
    }
    text + "\x1b[?1049l"
}
