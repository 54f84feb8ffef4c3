//! Flags that were typed in a checkout, for a launch in a worktree of it.

use std::path::{Component, Path, PathBuf};

use maia_plan::Bytes;

use crate::chain::names_a_file;
use crate::{Flags, Report};

#[derive(Clone, Copy)]
pub struct Relocation<'a> {
    /// Where the flags were typed.
    pub folder: &'a Path,
    pub checkout: &'a Path,
    pub worktree: &'a Path,
}

impl Relocation<'_> {
    /// The same place in the worktree, for a path in the checkout.
    pub fn counterpart(self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(self.checkout).ok().map(|inside| self.worktree.iter().chain(inside).collect())
    }

    /// Has `flags` mean in the worktree what they meant in the checkout, where they gave `policy`.
    pub fn apply(self, flags: &mut Flags, policy: &Report, exists: impl Fn(&Path) -> bool) {
        for path in [&mut flags.read, &mut flags.write, &mut flags.deny].into_iter().flatten() {
            if path.as_path().is_relative() && !path.as_path().starts_with("~") {
                let meant = self.folder.join(&path.0);
                *path = Bytes::from(self.counterpart(&lexically(&meant)).unwrap_or(meant));
            }
        }
        // However a file was denied in the checkout, its copy is too.
        let copies = policy.denied_in_workspace().into_iter().map(|it| self.worktree.join(it));
        for copy in copies.filter(|it| exists(it)).map(Bytes::from) {
            if !flags.deny.contains(&copy) {
                flags.deny.push(copy);
            }
        }
        // Profiles are the checkout's.
        if let Some(file) = flags.execution_profile.as_mut().filter(|it| names_a_file(it.as_path()))
            && exists(&self.folder.join(&file.0))
        {
            *file = self.folder.join(&file.0).into();
        }
        flags.base = None;
    }
}

/// Takes each `..` to undo the name before it.
pub fn lexically(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut whole, part| {
        match part {
            Component::ParentDir => _ = whole.pop(),
            part => whole.push(part),
        }
        whole
    })
}
