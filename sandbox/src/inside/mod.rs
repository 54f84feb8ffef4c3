//! What runs in the sandbox's namespaces: init, the usher, and the process that becomes the command.

mod attach;
mod base;
mod command;
mod guards;
pub(crate) mod init;
mod job;
mod misses;
pub(crate) mod network;
mod offspring;
mod parts;
mod points;
mod quotas;
mod referee;
mod seal;
mod terminal;
pub(crate) mod usher;
