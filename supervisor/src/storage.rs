//! What is kept for each workspace between Sessions: its private home, its layers over package caches, and the
//! private part of its git folders.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use maia_api::Home;
use sha2::{Digest, Sha256};

const OWNER_ONLY: u32 = 0o700;

/// A name for `path` that a Session cannot match with another path.
pub(crate) fn digest(path: &Path) -> String {
    format!("{:032x}", number_for(path))
}

pub(crate) fn number_for(path: &Path) -> u128 {
    let hash = Sha256::digest(path.as_os_str().as_encoded_bytes());
    u128::from_be_bytes(*hash.first_chunk().expect("the hash is longer"))
}

pub(crate) struct WorkspaceStore<'a> {
    folder: PathBuf,
    workspace: &'a Path,
}

impl<'a> WorkspaceStore<'a> {
    pub(crate) fn new(home: &Home, workspace: &'a Path) -> Self {
        Self { folder: home.path().join("workspaces").join(digest(workspace)), workspace }
    }

    pub(crate) fn home(&self, is_apart: bool) -> PathBuf {
        self.folder.join(if is_apart { "read-only-home" } else { "home" })
    }

    pub(crate) fn layers(&self) -> PathBuf {
        self.folder.join("layers")
    }

    pub(crate) fn git(&self) -> PathBuf {
        self.folder.join("git")
    }

    /// Makes the private home, or repairs one that a Session has closed to itself.
    pub(crate) fn make_home(&self, home: &Path, user: Option<u32>) -> io::Result<()> {
        let is_usable = |found: fs::Metadata| {
            found.mode() & OWNER_ONLY == OWNER_ONLY && user.is_none_or(|user| found.uid() == user)
        };
        if fs::metadata(home).is_ok_and(is_usable) {
            return Ok(());
        }
        fs::create_dir_all(home)?;
        // For a person who wants to know which workspace this is.
        fs::write(self.folder.join("path"), self.workspace.as_os_str().as_encoded_bytes())?;
        fs::set_permissions(home, Permissions::from_mode(OWNER_ONLY))?;
        std::os::unix::fs::chown(home, user, user)
    }
}
