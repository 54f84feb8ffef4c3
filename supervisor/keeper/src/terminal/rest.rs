//! Once output has slowed, a terminal compresses its history. Once it has stopped, it gives back its memory, and
//! then sets no timer.

use std::time::{Duration, Instant};

use maia_terminal::Emulator;

const PERIOD: Duration = Duration::from_millis(500);
/// In a period. More would be gone again before compressing it had paid.
const FLOOD_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Rest {
    due: Option<Instant>,
    /// In this period, if anything has happened in it.
    output_bytes: Option<usize>,
}

impl Rest {
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn note(&mut self, output_bytes: usize) {
        *self.output_bytes.get_or_insert(0) += output_bytes;
        self.due.get_or_insert_with(|| Instant::now() + PERIOD);
    }

    /// Each is short, so that no keystroke waits for long.
    pub(super) fn take_step(&mut self, emulator: &mut Emulator, is_watched: bool) {
        let is_flood = self.output_bytes > Some(FLOOD_BYTES);
        if self.due.is_none_or(|due| Instant::now() < due) || (!is_flood && emulator.pack()) {
            return;
        }
        self.due = self.output_bytes.take().map(|_| Instant::now() + PERIOD);
        if self.due.is_none() && !is_watched {
            emulator.sleep();
        }
        if !is_flood {
            maia_sandbox::process::release_memory();
        }
    }
}
