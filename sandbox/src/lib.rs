//! Applies a plan: namespaces, mounts, Landlock, seccomp, capabilities and control groups.
//!
//! A sandbox is made in steps. [`Workshop::prepare`] does all that is the same for every plan, ahead of
//! time. [`Launcher::furnish`] then adds one plan, and [`Furnished::start`] starts one command in it.

pub mod cgroups;
mod failure;
mod files;
mod identity;
mod inside;
mod launch;
mod messages;
mod pace;
mod prepare;
pub mod privileges;
pub mod process;
mod removal;
pub mod seccomp;
pub mod sockets;
pub mod wall;

pub use failure::{Cause, Doing, Failure, Result};
pub use files::git::{GitView, ViewTerms, mount_fuse};
pub use files::input::InputView;
pub use files::watch::watch_folder;
pub use identity::Authority;
pub use inside::usher::{EntryChannel, UsherChannel};
pub use launch::{Furnished, Launch, Launcher, SetupChannel, git_store, git_stores};
pub use messages::{Ending, Handle, Manner, Order, Recipient, Report, Traffic};
pub use pace::Pace;
pub use prepare::{InitChannel, Prepared, Watch, Workshop};
