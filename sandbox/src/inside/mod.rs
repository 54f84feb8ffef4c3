//! What runs in the sandbox's namespaces: init, the usher, and the process that becomes the command.

mod attach;
mod base;
mod command;
mod guards;
pub(crate) mod init;
mod job;
mod network;
mod parts;
mod points;
mod seal;
mod terminal;
pub(crate) mod usher;
