//! The compiler, against a host that is only data.

mod admissions;
mod bounds;
mod host;
mod network;
mod plans;
mod profiles;
mod properties;
