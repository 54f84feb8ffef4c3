use maia_api::terminal::Cursor;
use maia_terminal::{Emulator, Search};

use crate::{fed, feed};

fn all(emulator: &mut Emulator, mut after: Option<Cursor>) -> String {
    let mut text = String::new();
    loop {
        let excerpt = emulator.read(after, None).unwrap();
        (text, after) = (text + &excerpt.text, Some(excerpt.cursor));
        if !excerpt.has_more {
            return text;
        }
    }
}

#[test]
fn it_reads_as_a_person_would_have_read_it() {
    for (output, text) in [
        ("\x1b[31mred\x1b[0m\tplain\x1b[K\r\n\r\n$ ", "red\tplain\n\n$ "),
        ("10%\r50%\r100% done\r\n", "100% done\n"),
        ("working\r\x1b[Kok\r\n", "ok\n"),
        ("$ lss\x08\x1b[K -l\r\n", "$ ls -l\n"),
        ("a line that is wider than the screen\r\n", "a line that is wider than the screen\n"),
        ("01234567890123456789 \rmore\r\n", "01234567890123456789more\n"),
        ("gone\r\n\x1b[H\x1b[2J\x1b[3Jnew", "gone\nnew"),
        ("\x1b[?1049h\x1b[2;1Htwo\x1b[2Cwords\x1b[4;1Hfour\x1b[?1049l$", "two  words\nfour\n$"),
        ("state: busy\r\n\x1b[1;8Hidle", "state: busy\nstate: idle"),
        (&format!("start{}y\x08end", "x".repeat(200)), &format!("start{}yend", "x".repeat(200))),
        ("e\u{301}x\rE\u{302}\r\n", "E\u{302}x\n"),
    ] {
        assert_eq!(all(&mut fed(20, 5, output), None), text);
    }
}

#[test]
fn a_cursor_gives_what_is_new_and_a_rewritten_line_again() {
    let (mut emulator, mut after) = (fed(80, 24, ""), None);
    for (output, text) in
        [("a\r\n$ ", "a\n$ "), ("", ""), ("ls\r\n10%", "ls\n10%"), ("\r20%", "\n20%"), ("\r\n", "\n")]
    {
        feed(&mut emulator, output);
        let excerpt = emulator.read(after, None).unwrap();
        assert_eq!(excerpt.text, text);
        after = Some(excerpt.cursor.to_string().parse().unwrap());
    }
    assert_eq!(emulator.read(None, Some(2)).unwrap().text, "$ ls\n20%\n");
    assert!(emulator.read("1-999".parse().ok(), None).is_err());
}

#[test]
fn it_keeps_50000_lines_and_8_mib() {
    let lines =
        |range: std::ops::Range<u32>, end: &str| String::from_iter(range.map(|it| format!("{it}{end}")));
    let mut emulator = fed(80, 24, "");
    let first = emulator.end();
    feed(&mut emulator, lines(0..60_000, "\r\n"));
    while emulator.pack() {}
    let oldest = emulator.read(Some(first), None).unwrap().gap.unwrap();
    assert!(emulator.read(Some(oldest), None).unwrap().gap.is_none());
    assert!(emulator.read(None, Some(3)).unwrap().gap.is_none());
    assert!(all(&mut emulator, Some(oldest)) == lines(10_000..60_000, "\n"));

    (0..3000).for_each(|_| drop(feed(&mut emulator, "é".repeat(2000))));
    assert_eq!(all(&mut emulator, None).len() >> 13, 1024);
    emulator.limit_history(1 << 20);
    assert_eq!(all(&mut emulator, None).len() >> 13, 128);
}

#[test]
fn a_search_finds_the_past_the_screen_and_what_comes_in_pieces() {
    let look = |emulator: &mut Emulator, search: &mut Search| {
        emulator.look(search).unwrap().map(|it| (it.line, it.cursor))
    };
    let mut emulator = fed(80, 24, format!("port \x1b[1m80\x1b[0m open\r\n{}", "filler\r\n".repeat(9000)));
    let (line, cursor) = look(&mut emulator, &mut Search::new(r"^port \d+", None).unwrap()).unwrap();
    assert_eq!(line, "port 80 open");

    let mut later = Search::new(r"^port \d+ o", Some(cursor)).unwrap();
    for piece in ["sport 1 o\r\npo", "rt 9"] {
        feed(&mut emulator, piece);
        assert_eq!(look(&mut emulator, &mut later), None);
    }
    feed(&mut emulator, " o");
    let (line, cursor) = look(&mut emulator, &mut later).unwrap();
    assert_eq!(line, "port 9 o");
    assert_eq!(look(&mut emulator, &mut Search::new("port", Some(cursor)).unwrap()), None);

    feed(&mut emulator, "\x1b[1;1Hstate: busy\x1b[5;1H\x1b[1;8Hidle");
    assert_eq!(look(&mut emulator, &mut Search::new("state: idle", None).unwrap()).unwrap().0, "state: idle");
}
