//! Control sequences: finding them, what each means, and spelling it again.

mod meaning;
mod scanner;
mod spelling;
mod strings;

pub(crate) use meaning::{INPUT_MODES, Meaning, Query, Setting};
pub(crate) use scanner::{Listener, Scanner};
pub(crate) use spelling::Spelling;
