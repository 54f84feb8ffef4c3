//! The screens, as a terminal would have them.

mod answers;
mod backlog;
mod cells;
mod glyphs;
mod grid;
mod modes;
mod paint;
mod settings;
mod style;

pub(crate) use answers::answer;
pub(crate) use grid::Grid;
pub use paint::{Mirror, blind_closing};
pub(crate) use settings::Settings;
