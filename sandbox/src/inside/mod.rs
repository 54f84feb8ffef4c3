//! What runs in the sandbox's namespaces: init, and the process that becomes the command.

mod attach;
mod base;
mod command;
mod guards;
pub(crate) mod init;
mod network;
mod parts;
mod points;
mod seal;
mod terminal;
