//! What control, the supervisor and keepers say to each other.
//!
//! Control and the supervisor are always of one version. Keepers and output files outlive them, so [`visit`]
//! and [`output`] open with a version, and may only gain optional fields within one.
#![forbid(unsafe_code)]

pub mod output;
mod requests;
pub mod terminal;
pub mod visit;

pub use requests::*;
