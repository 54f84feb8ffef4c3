//! Tests that need systemd, or a whole machine to themselves. `kernel-tests/guest/run` runs them, one at a time.

mod clock;
mod layers;
mod package;
mod systemd;
