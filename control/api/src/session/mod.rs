//! Sessions: what is kept of each, and the operations on them.

mod operations;
mod output;
mod record;

pub use operations::*;
pub use output::*;
pub use record::*;
