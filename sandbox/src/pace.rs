//! Bounds the work that a sandbox can make for a process that is outside its limits.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_micros(200);
/// Of unused time that can be saved up.
const BURST: Duration = Duration::from_millis(200);

/// Lets through 1,000 events at once, and 5,000 in each second after that.
pub struct Pace {
    paid_until: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self { paid_until: Instant::now() }
    }
}

impl Pace {
    pub fn count(&mut self) {
        self.paid_until = self.paid_until.max(Instant::now()) + INTERVAL;
    }

    /// When the next event may be taken, unless that is now.
    pub fn rest(&self) -> Option<Instant> {
        let now = Instant::now();
        (self.paid_until > now + BURST).then(|| self.paid_until - BURST)
    }
}
