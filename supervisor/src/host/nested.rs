//! Repositories inside a folder, found without searching it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::ledger::Ledger;
use super::workspace::read_git_config;

/// These bound the work that made-up `.gitmodules` files can cause, all of them together.
const MAX_SUBMODULES: usize = 1024;
const MAX_BYTES: u64 = 256 << 10;

/// What decides how git and Maia treat the submodules in `folder`, and the work trees in it that were launched
/// in. Not all of it exists.
pub(super) fn controlling_files(folder: &Path, ledger: &Ledger) -> Vec<PathBuf> {
    let mut trees: Vec<_> = ledger.work_trees_in(folder).collect();
    let mut files = Vec::new();
    let mut unread = vec![folder.to_owned()];
    let (mut bytes_left, mut submodules_left) = (MAX_BYTES, MAX_SUBMODULES);
    while let Some(list) = unread.pop().map(|tree| tree.join(".gitmodules")) {
        let Some(metadata) = fs::symlink_metadata(&list).ok().filter(fs::Metadata::is_file) else { continue };
        files.push(list.clone());
        let Some(rest) = bytes_left.checked_sub(metadata.len()) else { continue };
        let listed: Vec<_> = submodules(&list).into_iter().flatten().take(submodules_left).collect();
        (bytes_left, submodules_left) = (rest, submodules_left - listed.len());
        // Git does not enter a submodule through a link either.
        for submodule in
            listed.into_iter().filter(|path| fs::canonicalize(path).is_ok_and(|real| real == *path))
        {
            // The host's `git status` would enter a repository that was made where one is not checked out yet.
            if fs::read_dir(&submodule).is_ok_and(|mut entries| entries.next().is_none()) {
                files.push(submodule);
            } else {
                unread.push(submodule.clone());
                trees.push(submodule);
            }
        }
    }
    files.extend(trees.iter().flat_map(|tree| [tree.join(".git"), tree.join(".maia")]));
    files
}

fn submodules(list: &Path) -> Option<Vec<PathBuf>> {
    let config = read_git_config(list)?;
    let paths = config.sections_by_name("submodule")?.filter_map(|section| section.value("path"));
    let paths = paths.map(|path| PathBuf::from(OsStr::from_bytes(&path)));
    let is_inside = |path: &PathBuf| {
        path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)))
    };
    Some(paths.filter(is_inside).map(|path| list.with_file_name(path)).collect())
}
