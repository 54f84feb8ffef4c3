use maia_api::terminal::Input;
use maia_terminal::DetachWatch;

use crate::fed;

fn typed(modes: &str, input: Input) -> String {
    String::from_utf8(fed(80, 24, modes).keyboard().encode(&[input]).unwrap()).unwrap()
}

#[test]
fn keys_follow_the_programs_modes() {
    let keys = |modes, names: &str| typed(modes, Input::Keys(names.into()));
    assert_eq!(
        keys("", "Enter  Tab Escape Backspace Space q Q C-c C-[ M-x M-X S-Tab"),
        "\r\t\x1b\x7f qQ\x03\x1b\x1bx\x1bX\x1b[Z"
    );
    assert_eq!(
        keys("", "Up Home C-Left Delete F1 F12 S-F5"),
        "\x1b[A\x1b[H\x1b[1;5D\x1b[3~\x1bOP\x1b[24~\x1b[15;2~"
    );
    assert_eq!(keys("\x1b[?1h", "Up End C-Left PageUp"), "\x1bOA\x1bOF\x1b[1;5D\x1b[5~");
    assert_eq!(keys("\x1b[?1h\x1b[!p", "Up"), "\x1b[A");
    assert_eq!(keys("\x1b[>1u", "a Enter Escape C-c S-Enter"), "a\r\x1b[27u\x1b[99;5u\x1b[13;2u");
    assert_eq!(keys("\x1b[>1u\x1b[?1049h", "C-c"), "\x03");
    assert_eq!(keys("\x1b[>1u\x1b[>8u\x1b[<2u", "C-c"), "\x03");
}

#[test]
fn a_paste_cannot_end_itself() {
    let paste = || Input::Paste("a\r\nb\x1b[201~\n".into());
    assert_eq!(typed("\x1b[?2004h", paste()), "\x1b[200~a\rb[201~\r\x1b[201~");
    assert_eq!(typed("", paste()), "a\rb[201~\r");
}

fn watch(key: &str, reads: &[&str]) -> (String, bool) {
    let mut watch = DetachWatch::new(key.parse().unwrap());
    let (passed, found): (Vec<_>, Vec<_>) = reads.iter().map(|read| watch.scan(read.as_bytes())).unzip();
    (String::from_utf8(passed.concat()).unwrap(), found.contains(&true))
}

#[test]
fn the_detach_key_is_found_under_every_protocol() {
    for sent in [
        "\x1c",
        "\x1b[92;5u",
        "\x1b[92;5:1u",
        "\x1b[92;197u",
        "\x1b[92:124;5u",
        "\x1b[1105::92;5u",
        "\x1b[27;5;92~",
    ] {
        assert_eq!(watch("C-\\", &[&format!("a{sent}b")]), ("a".into(), true), "{sent:?}");
    }
    assert_eq!(watch("C-\\", &["a\x1b[9", "2;5u"]), ("a".into(), true));
    assert!(watch("F12", &["\x1b[24;129:1~"]).1 && watch("M-d", &["\x1bd"]).1 && watch("F1", &["\x1b[P"]).1);
    for (key, sent) in [("End", "\x1bOF"), ("End", "\x1b[4~"), ("Home", "\x1b[1~"), ("F1", "\x1b[11~")] {
        assert!(watch(key, &[sent]).1, "{sent:?}");
    }
    assert!(["M-[", "M-O", "M-]"].iter().all(|key| key.parse::<maia_terminal::Key>().unwrap().is_ordinary()));
    for other in
        ["\\", "\x1b", "\x1b[92u", "\x1b[92;7u", "\x1b[92;5:3u", "\x1b[93;5u", "\x1b[200~\x1c\x1b[201~"]
    {
        assert_eq!(watch("C-\\", &[other]), (other.into(), false));
    }
    assert!(watch("C-\\", &["\x1b[200~a\x1b", "[201~", "\x1c"]).1);
}
