//! What the compiler is told about the host, and what it can ask.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use maia_plan::agent::Account;
use maia_plan::network::Rule;
use maia_plan::{OwnBranch, base};
use serde::{Deserialize, Serialize};

use crate::{Admission, Control, Offer};

/// Questions about the caller's environment and the file system. Every path asked about is absolute, with no
/// link before its last part.
pub trait Host {
    fn variable(&self, name: &OsStr) -> Option<OsString>;

    /// What is at `path`, without following it.
    fn entry(&self, path: &Path) -> io::Result<Entry>;

    /// At most `limit` bytes of a regular file.
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;

    /// What [`Host::list`] gives, less the entries that cannot matter to `select`. `select` is given each name
    /// with its target if it is a link, and must always answer the same, so the result can be remembered.
    fn list_selected(&self, folder: &Path, select: fn(&Path, Option<&Path>) -> bool) -> Vec<PathBuf>;

    /// What steers the host's tools, in `folder` or for a repository around it. Not all of it exists.
    fn controls(&self, folder: &Path) -> Vec<(PathBuf, Control)>;

    /// Whether a Session was ever granted writing to `path` or to a folder that holds it.
    fn was_writable(&self, path: &Path) -> bool;

    /// A person's admission of the profile `file` for the work tree at `root`.
    fn admission(&self, root: &Path, file: &Path) -> Option<Admission>;

    /// Whether the Node's user can read `path` only by being its owner or in its group.
    fn is_privately_readable(&self, path: &Path) -> bool;
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Entry {
    Missing,
    Folder {
        owner: u32,
    },
    File {
        owner: u32,
        executable: bool,
    },
    Link(#[serde(with = "maia_plan::bytes")] PathBuf),
    /// A socket or a FIFO.
    Endpoint {
        owner: u32,
    },
    Device,
}

impl Entry {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(crate) fn owner(&self) -> Option<u32> {
        match self {
            Self::Folder { owner } | Self::File { owner, .. } | Self::Endpoint { owner } => Some(*owner),
            Self::Missing | Self::Link(_) | Self::Device => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Facts {
    /// The caller's current folder, free of links.
    pub folder: PathBuf,
    /// The caller's home folder, as the caller spells it.
    pub home: PathBuf,
    pub workspace: Workspace,
    /// The Node's state folder, free of links.
    pub state: PathBuf,
    pub identity: Identity,
    /// The name of the user that the Session runs as.
    pub user_name: String,
    /// The host's memory, or the limit on the Node where that is less.
    pub memory_bytes: u64,
    pub landlock_abi: u32,
    /// Files written for the Session in place of the host's, such as git's settings less the credentials.
    pub stand_ins: Vec<(PathBuf, Vec<u8>)>,
    /// The host's files that the stand-ins name, such as git's list of what to ignore.
    pub named_files: Vec<PathBuf>,
    /// What the Session's hosts file gives its own loopback for.
    pub own_names: Vec<String>,
    /// The hosts that were remembered for the Project, each with its grant's ID.
    pub remembered: Vec<(Rule, String)>,
    pub has_fuse: bool,
    /// Every Connection.
    pub offers: Vec<Offer>,
    /// The `maia` beside the Node's own program, which a Session with a role is shown.
    pub program: Option<PathBuf>,
}

/// All paths are free of links.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Workspace {
    pub root: PathBuf,
    /// Git work trees that hold the root. Their restrictions still apply, or making a nested repository would
    /// be a way to shed them.
    pub enclosing: Vec<PathBuf>,
    /// The git folder that a `.git` file leads to, if that points back. It is shown with the workspace.
    pub git_folder: Option<PathBuf>,
    /// The folder that a `.git` file names, whatever it says.
    pub claimed_git_folder: Option<PathBuf>,
    /// Set if Maia made it, for `--base`.
    pub made: Option<MadeWorktree>,
}

impl Workspace {
    /// Whose profiles apply. Those in a worktree are of whatever commit it was made from.
    pub fn checkout(&self) -> &Path {
        self.made.as_ref().map_or(&self.root, |made| &made.checkout)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MadeWorktree {
    /// The work tree that it was asked for in.
    #[serde(with = "maia_plan::bytes")]
    pub checkout: PathBuf,
    #[serde(with = "maia_plan::bytes")]
    pub project: PathBuf,
    pub own: OwnBranch,
}

impl MadeWorktree {
    /// In the Node's state. Each worktree has a folder in it, which holds the work tree and its [`Self::FILE`].
    pub const FOLDER: &str = "worktrees";
    pub const FILE: &str = "origin.json";
}

/// The workspaces that Maia keeps among its `state` are not part of it.
pub(crate) fn is_state(path: &Path, state: &Path) -> bool {
    let is_work_tree = |inside: &Path| {
        inside.starts_with(MadeWorktree::FOLDER)
            && inside.iter().nth(2).is_some_and(|name| name != MadeWorktree::FILE)
    };
    let is_lobby = |inside: &Path| inside.starts_with(Account::LOBBY) && inside.iter().count() > 1;
    path.strip_prefix(state).is_ok_and(|inside| !is_work_tree(inside) && !is_lobby(inside))
}

/// Who a Session is on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// The user who owns the Node.
    NodeOwner,
    /// An unused uid, under a root Node.
    Unused,
}

/// Folders that many users and services share.
const SHARED_FOLDERS: &[&str] =
    &["/tmp", "/var/tmp", "/dev/shm", "/run", "/run/user", "/var", "/opt", "/boot"];

/// Why `folder` cannot be a workspace, if it cannot. `homes` and `state` are free of links.
pub fn workspace_objection(folder: &Path, homes: &[&Path], state: &Path) -> Option<&'static str> {
    let is_one_of = |folders: &[&str]| folders.iter().any(|listed| folder == Path::new(listed));
    if folder.parent().is_none() {
        Some("it is the root folder")
    } else if homes.contains(&folder) {
        Some("it is your home folder")
    } else if homes.iter().any(|home| home.starts_with(folder)) {
        Some("it holds your home folder")
    } else if state.starts_with(folder) || is_state(folder, state) {
        Some("it overlaps Maia's own state")
    } else if is_one_of(SHARED_FOLDERS) || folder.parent() == Some(Path::new("/run/user")) {
        Some("other programs share it")
    } else if is_system_folder(folder) || is_reserved(folder) {
        Some("it is a system folder")
    } else {
        None
    }
}

pub(crate) fn is_reserved(path: &Path) -> bool {
    let in_shared_memory = path.starts_with("/dev/shm") && path != Path::new("/dev/shm");
    !in_shared_memory && base::RESERVED_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

pub(crate) fn is_system_folder(path: &Path) -> bool {
    base::SYSTEM_FOLDERS.iter().any(|folder| path == Path::new(folder))
}

pub(crate) fn is_in_system_folder(path: &Path) -> bool {
    base::SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether `path` is the system's own, so that an unused uid must never stand in for its owner. The two
/// source folders are where containers customarily keep a project.
pub fn belongs_to_system(path: &Path) -> bool {
    let is_project = ["/usr/src", "/usr/local/src"].iter().any(|folder| path.starts_with(folder));
    let is_top_level = ["/", "/var", "/run", "/opt"].iter().any(|folder| path == Path::new(folder));
    is_top_level || path.starts_with("/boot") || (is_in_system_folder(path) && !is_project)
}
