//! Finds the workspace around a folder, without believing anything that a Session could have put there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use maia_api::{Code, Error};
use maia_channel::{Format, JsonLines};
use maia_policy_compiler::{MadeWorktree, Workspace, workspace_objection};

use super::disk::{self, read_regular};
use super::ledger::{Fact, Ledger};

const MAX_POINTER_BYTES: usize = 8192;
const MAX_CONFIG_BYTES: usize = 16 << 20;

pub(crate) fn has_git(folder: &Path) -> bool {
    disk::symlink_metadata(&folder.join(".git")).is_ok()
}

pub(crate) fn find(
    folder: &Path,
    homes: [&Path; 2],
    state: &Path,
    ledger: &Ledger,
) -> Result<Workspace, Error> {
    let homes = homes.map(|home| disk::canonicalize(home).unwrap_or_else(|_| home.into()));
    let objection = |folder: &Path| workspace_objection(folder, &[&homes[0], &homes[1]], state);
    if let Some(objection) = objection(folder) {
        let message = format!("{} cannot be a workspace: {objection}", folder.display());
        return Err(Error::new(Code::WorkspaceRefused, message, "change to a project's folder, or make one"));
    }
    // A folder stays a work tree when its `.git` is removed, or removing that would widen the workspace.
    let is_known = |folder: &Path| ledger.has(Fact::WorkTree, folder);
    let above = folder.ancestors().take_while(|above| objection(above).is_none());
    let trees: Vec<_> = above.filter(|above| is_known(above) || has_git(above)).collect();
    // A `.git` that a Session could have made may narrow the workspace, but not be the reason for a wider one.
    let is_believed = trees.iter().any(|tree| is_known(tree) || !ledger.covers(Fact::Writable, tree));
    let root = trees.first().filter(|_| is_believed).map_or(folder, |nearest| nearest);
    let enclosing: Vec<PathBuf> = trees.iter().filter(|tree| **tree != root).map(PathBuf::from).collect();

    let claimed_git_folder = follow_pointer(&root.join(".git"), b"gitdir: ");
    let git_folder = claimed_git_folder.as_deref().and_then(|claimed| confirm(claimed, root, ledger));
    let git_folder = git_folder.filter(|found| objection(found).is_none());
    Ok(Workspace { root: root.into(), enclosing, git_folder, claimed_git_folder, made: made(root, state)? })
}

fn made(root: &Path, state: &Path) -> Result<Option<MadeWorktree>, Error> {
    if root.ancestors().nth(2) != Some(&state.join(MadeWorktree::FOLDER)) {
        return Ok(None);
    }
    let file = root.with_file_name(MadeWorktree::FILE);
    let read = || JsonLines::decode(&fs::read(&file)?);
    read().map(Some).map_err(Error::during(format_args!("read {}", file.display())))
}

pub(super) fn read_git_config(file: &Path) -> io::Result<gix_config::File> {
    maia_git::parse_settings(&disk::read_whole(file, MAX_CONFIG_BYTES)?)
        .ok_or(io::ErrorKind::InvalidData.into())
}

/// Where the path in `file`, after `prefix`, leads.
pub(super) fn follow_pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    disk::symlink_metadata(file).ok().filter(fs::Metadata::is_file)?;
    let text = read_regular(file, MAX_POINTER_BYTES).ok()?;
    disk::canonicalize(&file.parent()?.join(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end())))
        .ok()
}

/// The git folder to show, if `claimed` belongs to a linked worktree or a submodule that is at `root`.
fn confirm(claimed: &Path, root: &Path, ledger: &Ledger) -> Option<PathBuf> {
    let as_worktree = || {
        let common = claimed.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
        (follow_pointer(&claimed.join("gitdir"), b"")? == root.join(".git")).then_some(common)
    };
    let as_submodule = || {
        let work_tree = read_git_config(&claimed.join("config")).ok()?.string("core.worktree")?;
        (disk::canonicalize(&claimed.join(OsStr::from_bytes(&work_tree))).ok()? == root).then_some(claimed)
    };
    let folder = as_worktree().or_else(as_submodule)?;
    // Where a Session could write, it could have made the pointer back too, except in a `.git`.
    let is_guarded = ledger.has(Fact::GitFolder, folder)
        || !ledger.covers(Fact::Writable, folder)
        || folder.ancestors().any(|above| above.ends_with(".git"));
    let is_repository = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
    (is_guarded && is_repository && !root.starts_with(folder)).then(|| folder.into())
}
