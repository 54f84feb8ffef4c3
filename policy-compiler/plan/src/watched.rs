//! The system calls that name a path, for a sandbox whose use of files is watched.

use libc::*;
use serde::{Deserialize, Serialize};

use crate::Bytes;

/// A path that a process wanted and could not have.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Miss {
    pub path: Bytes,
    pub wants_to_write: bool,
}

/// Where a call has a path, by the indices of its arguments.
#[derive(Debug, Clone, Copy)]
pub struct PathArgument {
    pub calls: &'static [c_long],
    /// The descriptor that a relative path starts at. Without one, the current folder.
    pub folder: Option<usize>,
    pub path: usize,
    pub intent: Intent,
}

#[derive(Debug, Clone, Copy)]
pub enum Intent {
    Read,
    Write,
    /// Write, unless it is there already.
    Create,
    /// As the flags of `open` say, which come after the path.
    Open,
    /// The argument is a socket's address, and its length comes after it.
    Connect,
}

const fn at(calls: &'static [c_long], folder: usize, intent: Intent) -> PathArgument {
    PathArgument { calls, folder: Some(folder), path: folder + 1, intent }
}

const fn plain(calls: &'static [c_long], path: usize, intent: Intent) -> PathArgument {
    PathArgument { calls, folder: None, path, intent }
}

#[rustfmt::skip]
pub const WATCHED: &[PathArgument] = &[
    at(&[SYS_openat], 0, Intent::Open),
    at(&[SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_execveat], 0, Intent::Read),
    at(&[SYS_unlinkat, SYS_renameat2, SYS_fchmodat, SYS_fchmodat2, SYS_utimensat], 0, Intent::Write),
    at(&[SYS_renameat2], 2, Intent::Write),
    at(&[SYS_mkdirat, SYS_mknodat], 0, Intent::Create),
    at(&[SYS_symlinkat], 1, Intent::Create),
    at(&[SYS_linkat], 2, Intent::Create),
    plain(&[SYS_execve, SYS_chdir], 0, Intent::Read),
    plain(&[SYS_truncate], 0, Intent::Write),
    plain(&[SYS_connect], 1, Intent::Connect),
    #[cfg(target_arch = "x86_64")] at(&[SYS_renameat], 0, Intent::Write),
    #[cfg(target_arch = "x86_64")] at(&[SYS_renameat], 2, Intent::Write),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_open], 0, Intent::Open),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_stat, SYS_lstat, SYS_access, SYS_readlink], 0, Intent::Read),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_creat, SYS_unlink, SYS_rmdir, SYS_rename, SYS_chmod], 0, Intent::Write),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_rename], 1, Intent::Write),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_mkdir], 0, Intent::Create),
    #[cfg(target_arch = "x86_64")] plain(&[SYS_symlink, SYS_link], 1, Intent::Create),
];
