//! Keys: their names, the bytes that a terminal sends for them, and finding one among those.

mod key;
mod watch;

pub use key::{Key, Keyboard};
pub use watch::DetachWatch;

const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";
