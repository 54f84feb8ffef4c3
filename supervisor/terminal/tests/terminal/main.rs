mod filter;
mod history;
mod keys;
mod screens;

use maia_api::terminal::Size;
use maia_terminal::{Audience, Emulator};

fn fed(columns: u16, rows: u16, output: impl AsRef<[u8]>) -> Emulator {
    let mut emulator = Emulator::new(Size { columns, rows }, 1, Vec::new());
    feed(&mut emulator, output);
    emulator
}

/// Returns the answers.
fn feed(emulator: &mut Emulator, output: impl AsRef<[u8]>) -> String {
    emulator.feed(output.as_ref(), Audience::default()).for_program
}
