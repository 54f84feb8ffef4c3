//! Reads what a program writes to its terminal. No I/O.
//!
//! Every byte goes through one scanner, which knows a fixed list of control sequences and drops the rest. What
//! reaches a person's terminal is spelled anew from what was understood, so the two cannot read it differently.
#![forbid(unsafe_code)]

mod emulator;
mod fault;
mod filter;
mod history;
mod keys;
mod screen;
mod sequences;

pub use emulator::{Audience, Effects, Emulator};
pub use fault::abort_on_other_panics;
pub use filter::Filter;
pub use history::{Excerpt, MOST_HISTORY_BYTES, Search};
pub use keys::{DetachWatch, Key, Keyboard};
pub use screen::{Mirror, blind_closing};
