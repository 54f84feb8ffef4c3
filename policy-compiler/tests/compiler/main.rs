//! The compiler, against a host that is only data.

mod bounds;
mod host;
mod plans;
mod profiles;
mod properties;
