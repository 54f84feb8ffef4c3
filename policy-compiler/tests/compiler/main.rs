//! The compiler, against a host that is only data.

mod admissions;
mod bounds;
mod host;
mod plans;
mod profiles;
mod properties;
