use maia_plan::TerminalRight::{self, *};
use maia_terminal::Filter;
use proptest::prelude::*;

fn passed(rights: &[TerminalRight], output: &[u8]) -> String {
    let whole = Filter::new(rights.into()).pass(output);
    let mut filter = Filter::new(rights.into());
    assert_eq!(String::from_iter(output.chunks(1).map(|byte| filter.pass(byte))), whole);
    whole
}

#[test]
fn ordinary_output_is_unchanged() {
    let output = "é漢a🙂\t\x07\x08\r\n\x1b[0m\x1b[1;38;5;0m\x1b[4:3m\x1b[H\x1b[2J\x1b[3;4H\x1b[2;r\x1b[?1049h\x1b[?2004l\x1b(0\x1b7\x1b[6n\
        \x1b[c\x1b[>1u\x1b[<u\x1b[>4;2m\x1b[2 q\x1b[?2026$p\x1b]0;a;b\x07\x1b]11;?\x1b\\\x1b]8;;https://example.com/\x1b\\\x1bPq#0~\x1b\\";
    assert_eq!(passed(&[], output.as_bytes()), output);
}

#[test]
fn each_right_lets_its_own_sequences_pass() {
    for (right, sequence) in [
        (ClipboardWrite, "\x1b]52;c;eA==\x07"),
        (ClipboardRead, "\x1b]52;c;?\x1b\\"),
        (FileTransfer, "\x1b]1337;File=name=eA==:eA==\x07"),
        (FileTransfer, "\x1b]1337;RequestUpload=format=tgz\x07"),
        (FileTransfer, "\x1b]5113;ac=send;id=1\x1b\\"),
        (Notifications, "\x1b]9;done\x07"),
        (Notifications, "\x1b]777;notify;a;b\x07"),
    ] {
        let others = Vec::from_iter(TerminalRight::ALL.into_iter().filter(|it| *it != right));
        assert_eq!(passed(&[right], sequence.as_bytes()), sequence);
        assert_eq!(passed(&others, sequence.as_bytes()), "");
    }
}

#[test]
fn no_other_spelling_gets_through() {
    let cases: [(&[u8], &str); 20] = [
        (b"\x9d52;c;eA==\x9c", "52;c;eA=="),
        ("\u{9d}52;c;eA==\u{9c}".as_bytes(), "52;c;eA=="),
        (b"\x1b]052;c;eA==\x07", ""),
        (b"\x1b]5\n2;c;eA==\x07", ""),
        (b"\x1b\x1b\x00]52;c;eA==\x18", ""),
        (b"\x1b\x1b]52;c;?\x07]52;c;?\x07", "]52;c;?\x07"),
        ("\x1b]2;a\u{9c}\u{9d}52;c;eA==\x07".as_bytes(), ""),
        (b"\x1bPtmux;\x1b\x1b]52;c;eA==\x07\x1b\\", ""),
        (b"\x1bP@kitty-cmd{}\x1b\\", ""),
        (b"\x1bP1000p", ""),
        (b"\x1bP$qtouch x\n\x1b\\", ""),
        (b"\x1b_Ga=t,t=t;eA==\x1b\\", ""),
        (b"\x1b]5522;type=read;eA==\x1b\\", ""),
        (b"\x1b]1337;Copy=:eA==\x07\x1b]1337;OpenURL=:eA==\x07", ""),
        (b"\x1b]7;file://example.com/x\x07\x1b]50;?\x07\x1b]9;7;calc\x07", ""),
        (b"\x1b]8;;ssh://example.com\x07a", "a"),
        (b"\x1b[21t\x1b[8;1;1t\x1b[5i\x05\x1bZ", ""),
        (b"\x1b[?5522;3;25h", "\x1b[?25h"),
        (b"**\x18B00000000000000\r\x8a", "**B00000000000000\r"),
        (b"\x1b]4;1;?;x\x07", ""),
    ];
    for (output, expected) in cases {
        assert_eq!(passed(&[], output), expected, "of {}", output.escape_ascii());
    }
}

#[test]
fn an_endless_string_is_dropped_and_output_goes_on() {
    for (start, end) in [("\x1b]52;c;", "\x07"), ("\x1bPq", "\x1b\\"), ("\x1b_", "\x1b\\")] {
        let output = [start, &"A".repeat(9 << 20), end, "after"].concat();
        assert_eq!(Filter::new(TerminalRight::ALL.into()).pass(output.as_bytes()), "after");
    }
}

proptest! {
    #[test]
    fn what_has_passed_passes_again_as_it_is(output in prop::collection::vec(prop::sample::select(&b"\x1b\x1b\x1b[]P\\0125;:?>$ mhuqrH\x07\x18\n\x9c\xc2\xe6\xbc\xa2"[..]), 0..200)) {
        let once = passed(&[], &output);
        prop_assert!(!once.contains("\x1b]52"));
        prop_assert_eq!(passed(&[], once.as_bytes()), once);
    }
}
