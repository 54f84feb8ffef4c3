//! What a program has printed, as plain text.

mod ring;
mod search;
mod transcript;

pub(crate) use ring::Ring;
pub use search::Search;
pub(crate) use transcript::Transcript;
pub use transcript::{Excerpt, MOST_HISTORY_BYTES};
