use maia_api::terminal::Size;
use maia_terminal::{Audience, DetachWatch, Emulator, Filter, Mirror};

/// Never part of UTF-8, so it is free to mean that the next two bytes are a new size.
const RESIZE: u8 = 0xff;

fn passed(bytes: &[u8]) -> String {
    Filter::new(Vec::new()).pass(bytes)
}

pub(crate) fn output(bytes: &[u8]) -> bool {
    let once = passed(bytes);
    assert!(!once.contains("\x1b]52") && passed(once.as_bytes()) == once);

    let (mut emulator, mut mirror) =
        (Emulator::new(Size { columns: 12, rows: 5 }, 1, Vec::new()), Mirror::default());
    for (number, mut part) in bytes.split(|byte| *byte == RESIZE).enumerate() {
        if number > 0
            && let Some(&[columns, rows]) = part.split_off(..2)
        {
            let [columns, rows] = [columns, rows].map(|it| 2 + u16::from(it % 30));
            emulator.resize(Size { columns, rows }, [&mut mirror].into_iter());
        }
        let effects =
            emulator.feed(part, Audience { has_follower: number % 2 == 1, has_writer: number % 3 == 1 });
        let sent = effects.for_followers + &effects.for_writer + &emulator.paint(&mut mirror, None);
        assert!(!sent.contains("\x1b]52"));
        emulator.sleep();
    }
    emulator.finish();
    let text = emulator.screen_text();
    assert!(!text.contains(|it: char| it.is_control() && it != '\n'));
    assert_eq!(emulator.screen().faults, 0);
    emulator.read(None, None).is_ok() && !once.is_empty()
}

/// Up to the detach key, the program gets all that was typed, wherever a read ends.
pub(crate) fn keys(bytes: &[u8]) -> bool {
    let Some((cut, typed)) = bytes.split_first() else { return false };
    let (mut watch, mut given) = (DetachWatch::new("C-]".parse().unwrap()), Vec::new());
    for part in typed.chunks(usize::from(*cut).max(1)) {
        let (more, has_detached) = watch.scan(part);
        given.extend(more);
        if has_detached {
            assert!(typed.starts_with(&given));
            return true;
        }
    }
    assert_eq!([given, watch.release()].concat(), typed);
    false
}
