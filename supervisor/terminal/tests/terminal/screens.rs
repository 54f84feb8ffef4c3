use maia_api::terminal::Size;
use maia_terminal::{Audience, Emulator, Mirror};
use proptest::prelude::*;

use crate::{fed, feed};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "word ", "a longer stretch of text", "漢字", "e\u{301}", "❤\u{fe0f}", "\u{10fff0}", "\r\n", "\r\n", "\n", "\r", "\x08", "\t",
    "\x1b[m", "\x1b[1;31m", "\x1b[7m", "\x1b[44m", "\x1b[38;5;200;48;2;1;2;3m", "\x1b[4:3;58;5;1m", "\x1b[2m", "\x1b[8m",
    "\x1b[H", "\x1b[3;7H", "\x1b[99;99H", "\x1b[A", "\x1b[2C", "\x1b[K", "\x1b[1K", "\x1b[J", "\x1b[2J", "\x1b[L", "\x1b[M", "\x1b[2P",
    "\x1b[2@", "\x1b[3X", "\x1b[S", "\x1b[T", "\x1b[3b", "\x1bM", "\x1b7", "\x1b8", "\x1bH", "\x1b[2;4r\x1b7", "\x1b[r", "\x1b(0", "\x1b(B",
    "\x1b[4h", "\x1b[4l", "\x1b[?7l", "\x1b[?7h", "\x1b[?6h", "\x1b[?6l", "\x1b[?25l", "\x1b[?1049h\x1b7", "\x1b[?1049l", "\x1bc", "\x1b[!p\x1b7",
    "\x1b[?1;1002;1006h", "\x1b[?2004h", "\x1b[?1000l", "\x1b=", "\x1b[>5u", "\x1b[<u", "\x1b[>4;2m", "\x1b[4 q", "\x1b]2;title\x07",
];
const QUESTIONS: &str =
    "\x1b[6n\x1b[?u\x1b[?4m\x1b[?1$p\x1b[?6$p\x1b[?7$p\x1b[?25$p\x1b[?1002$p\x1b[?1049$p\x1b[?2004$p\x1b[4$p";

fn outputs() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..30).prop_map(|pieces| pieces.concat())
}

/// All that can be seen of it, but for its scrollback.
fn state(emulator: &mut Emulator) -> (String, String) {
    feed(emulator, "\x1b[3J");
    (emulator.screen_text(), feed(emulator, QUESTIONS))
}

fn painted(emulator: &mut Emulator) -> String {
    emulator.paint(&mut Mirror::default(), None)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::with_cases(2000) })]

    /// The copy is attached, then follows, then falls behind and is painted again.
    #[test]
    fn a_viewer_ends_up_the_same(before in outputs(), followed in outputs(), missed in outputs(), last in outputs()) {
        let (mut original, mut copy, mut mirror) = (fed(12, 5, before), fed(12, 5, "$ "), Mirror::default());
        feed(&mut copy, original.paint(&mut mirror, Some("a notice")));
        for (output, is_missed) in [(String::new(), true), (followed, false), (missed, true), (last, false)] {
            let effects = original.feed(output.as_bytes(), Audience { has_follower: true, has_writer: false });
            let sent = if is_missed || effects.needs_paint { original.paint(&mut mirror, None) } else { effects.for_followers };
            original.note_followed(&mut mirror);
            feed(&mut copy, sent);
            prop_assert_eq!(state(&mut copy), state(&mut original));
        }
        feed(&mut copy, original.closing(&mirror));
        prop_assert_eq!(feed(&mut copy, &QUESTIONS[4..]), feed(&mut fed(12, 5, ""), &QUESTIONS[4..]));
    }

    #[test]
    fn sleep_and_cuts_change_nothing(output in outputs(), cut in any::<prop::sample::Index>()) {
        let (first, second) = output.as_bytes().split_at(cut.index(output.len() + 1));
        let mut emulator = fed(12, 5, first);
        emulator.sleep();
        feed(&mut emulator, second);
        prop_assert_eq!(painted(&mut emulator), painted(&mut fed(12, 5, output)));
    }

    #[test]
    fn any_bytes_at_any_size_cause_no_fault(steps in prop::collection::vec((outputs(), any::<Vec<u8>>(), 2..30u16, 2..9u16), 1..5)) {
        let mut emulator = fed(12, 5, "");
        for (output, noise, columns, rows) in steps {
            feed(&mut emulator, [output.as_bytes(), &noise].concat());
            emulator.resize(Size { columns, rows }, [].into_iter());
            let mut mirror = Mirror::default();
            mirror.size = Some(Size { columns: rows - 1, rows: columns - 1 });
            emulator.paint(&mut mirror, Some("漢"));
            painted(&mut emulator);
            prop_assert_eq!(emulator.screen().faults, 0);
        }
    }
}

#[test]
fn a_flood_leaves_what_drawing_every_line_would() {
    let lines = Vec::from_iter(
        (0..9000).map(|it| format!("\x1b[3{}m{it}\t{}\x1b[K\r\n", it % 8, "wide 漢 ".repeat(it % 7))),
    );
    for start in ["left over\x1b[1;4H", "\x1b[2;4r", "\x1b[?1049h"] {
        let mut slow = fed(30, 5, start);
        for line in &lines {
            feed(&mut slow, line);
            slow.screen();
        }
        assert!(painted(&mut fed(30, 5, start.to_owned() + &lines.concat())) == painted(&mut slow));
    }
}

#[test]
fn styles_marks_and_erased_cells_are_drawn_again_exactly() {
    for (output, drawn) in [
        ("\x1b[1;38;5;200;48:2::1:2:3ma", "\x1b[0;1;38;5;200;48;2;1;2;3ma\x1b[0m"),
        ("\x1b[4:3;58;5;1ma", "\x1b[0;4m\x1b[4:3m\x1b[58:5:1ma\x1b[4m\x1b[59m\x1b[0m"),
        ("\x1b[4;7;42ma\x1b[K", "\x1b[0;4;7;42ma\x1b[0;42m   \x1b[0m"),
        ("\r\n\x1b[7mabcde", "\x1b[0;7mabcd\x1b[0m\x1b[0;7me\x1b[0m\x1b["),
        ("abce\u{301}\u{302}", "abce\u{301}\u{302}\x1b["),
    ] {
        let painted = painted(&mut fed(4, 2, output));
        assert!(painted.contains(drawn), "{painted:?}");
    }
}

#[test]
fn a_resize_wraps_anew_and_takes_back_history() {
    let mut emulator = fed(10, 3, "one\r\n0123456789ab漢\r\ntwo\r\n$ ");
    for (columns, rows, text) in
        [(20, 4, "one\n0123456789ab漢\ntwo\n$\n"), (13, 4, "0123456789ab\n漢\ntwo\n$\n"), (2, 2, "o\n$\n")]
    {
        emulator.resize(Size { columns, rows }, [].into_iter());
        assert_eq!(emulator.screen_text(), text);
    }
}

#[test]
fn questions_are_answered_and_only_those_about_colours_go_to_the_writer() {
    let questions = b"ab\x1b[6n\x1b[18t\x1b[>1u\x1b[?u\x1b[?69$p\x1b]11;?\x07\x1b[c";
    let own = "\x1b[1;3R\x1b[8;24;80t\x1b[?1u\x1b[?69;0$y";
    assert_eq!(
        feed(&mut fed(80, 24, ""), questions),
        format!("{own}\x1b]11;rgb:0000/0000/0000\x07\x1b[?62;22c")
    );
    let effects = fed(80, 24, "").feed(questions, Audience { has_follower: true, has_writer: true });
    assert_eq!(
        [effects.for_program, effects.for_writer, effects.for_followers],
        [own, "\x1b]11;?\x07\x1b[c", "ab\x1b[=1;1u"]
    );
}

#[test]
fn modes_are_told_as_they_were_set_and_restored() {
    let questions = "\x1b[4$p\x1b[20$p\x1b[?6$p\x1b[?7$p\x1b[6n";
    for (output, [insert, new_line, origin, wrap]) in [
        ("", [2, 2, 2, 1]),
        ("\x1b[4;20h\x1b[5;9r\x1b[?6h\x1b[?7l", [1, 1, 1, 2]),
        ("\x1b[?7l\x1b7\x1b[?6;7h\x1b8", [2, 2, 2, 2]),
        ("\x1b[4h\x1b[?7l\x1b[?1049h\x1b[!p\x1b[?1049l", [2, 2, 2, 2]),
    ] {
        let answers =
            format!("\x1b[4;{insert}$y\x1b[20;{new_line}$y\x1b[?6;{origin}$y\x1b[?7;{wrap}$y\x1b[1;1R");
        assert_eq!(feed(&mut fed(80, 24, output), questions), answers, "{output:?}");
    }
}

#[test]
fn accents_are_kept_however_many_have_gone_by() {
    let mut emulator = fed(80, 24, "\x1b[2;1Ha\u{302}");
    for letter in ('\u{4e00}'..).take(20_000) {
        feed(&mut emulator, format!("\x1b[H{letter}\u{301}"));
    }
    feed(&mut emulator, "\x1b[Hcafe\u{301}");
    assert_eq!(emulator.screen_text(), "cafe\u{301}\na\u{302}\n");
}
