//! The plan: what the policy compiler decides and the sandbox enforces. Data only.
#![forbid(unsafe_code)]

pub mod agent;
pub mod base;
pub mod bytes;
mod command;
mod inherited;
mod limits;
pub mod network;
mod origin;
pub mod syscalls;
mod terminal;
mod usage;
pub mod watched;

use std::path::PathBuf;

pub use bytes::Bytes;
pub use command::{Command, Stream};
pub use inherited::{Inherited, ResourceLimit};
pub use limits::{GroupLimits, Limits, LiveLimits};
pub use origin::{FilePosition, Origin};
pub use terminal::TerminalRight;
pub use usage::Usage;

/// All that one launch adds to the [`base`] and the [`syscalls`] that every sandbox has.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// A folder comes before what lies in it.
    pub mounts: Vec<Mount>,
    pub network: network::Network,
    pub limits: Limits,
    pub terminal: Vec<TerminalRight>,
    pub provisions: agent::Provisions,
    pub environment: Vec<(Bytes, Bytes)>,
    /// Where the command starts.
    pub folder: PathBuf,
    /// The policy as JSON, as the Session reads it.
    pub report: String,
    /// The same in words, but for the hosts that it may reach, which can change.
    pub summary: String,
    /// What must be made before the plan can guard it. A plan that has any is compiled again, and never launched.
    pub vacancies: Vec<(PathBuf, Vacancy)>,
    pub wishes: Wishes,
    /// Says why, if a git folder that would have had a view is read-only.
    pub git_fallback: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vacancy {
    Folder,
    File,
}

/// What is to be done with the workspace before the launch.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Wishes {
    /// The ref to make a worktree from, and work in instead.
    pub base: Option<String>,
    pub snapshot: bool,
}

/// One entry of the file system. Its kind also fixes its Landlock rule.
#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    /// Absolute and free of links. A host path is the same inside as outside.
    pub path: PathBuf,
    pub kind: MountKind,
    pub site: Site,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq)]
pub enum MountKind {
    /// The host's file or folder, read-only.
    Read(ReadView),
    /// The host's file or folder. `pinned` entries in it can be neither renamed nor removed.
    Write {
        pinned: Vec<PathBuf>,
    },
    /// The host's folder, with changes going to a private layer.
    Layered,
    /// The host's git folder, through a filter. With a branch, it lets nothing else be changed.
    Git(Option<OwnBranch>),
    /// Makes part of an enclosing [`MountKind::Write`] read-only.
    Protect,
    /// Covers part of an enclosing mount, now or when it appears.
    Hide,
    /// An empty read-only folder that holds further mounts.
    Scaffold,
    /// The private folder that is kept between launches.
    Kept,
    /// A private folder that ends with the sandbox.
    Scratch,
    Link(PathBuf),
    /// A read-only file with these contents.
    File(Vec<u8>),
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct OwnBranch {
    /// Without `refs/heads/`.
    pub branch: String,
    /// The name of its folder in the git folder's `worktrees`.
    pub worktree: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ReadView {
    pub reader: Reader,
    pub sockets: SocketWall,
    /// Hidden paths in it that do not exist yet, and must not show when they do.
    pub absent: Vec<PathBuf>,
}

/// Whose permission bits apply, where the sandbox runs under an unused uid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Owner,
    Anyone,
}

/// What stops `connect` to a socket and writes to a FIFO, which a read-only mount does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SocketWall {
    Landlock,
    Mount,
}

/// What a mount point lies in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Site {
    /// The sandbox's own files, where the mount point is made.
    Private,
    /// The host's files, where nothing is ever made.
    HostReadOnly,
    HostWritable,
}
