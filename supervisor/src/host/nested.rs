//! Repositories inside a folder, found without searching it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::ledger::Ledger;
use super::workspace::read_git_config;

/// Bounds the work that a made-up `.gitmodules` can cause.
const MAX_TREES: usize = 1024;

/// What decides how git and Maia treat the submodules in `folder`, and the work trees in it that were launched
/// in. Not all of it exists.
pub(super) fn controlling_files(folder: &Path, ledger: &Ledger) -> Vec<PathBuf> {
    let mut trees: Vec<_> = ledger.work_trees_in(folder).collect();
    let mut files = Vec::new();
    let mut unread = vec![folder.to_owned()];
    while let Some(list) =
        unread.pop().filter(|_| trees.len() < MAX_TREES).map(|tree| tree.join(".gitmodules"))
    {
        let Some(submodules) = submodules(&list) else { continue };
        files.push(list);
        for submodule in submodules {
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
    Some(paths.filter(is_inside).take(MAX_TREES).map(|path| list.with_file_name(path)).collect())
}
