//! Which git folders a Session can write to, through a view.

use crate::controls::Control;
use crate::paths::Located;
use crate::resolve::Context;
use crate::tree::{Access, Role, Rule, RuleTree};

/// Each has a process to serve it.
const MOST_VIEWS: usize = 16;

/// Once all have had their say: settles which git folders get a view, and makes the others read-only. Returns why,
/// for the first of those.
pub(crate) fn settle_views<'a>(
    context: Context,
    tree: &mut RuleTree,
    mut restrictions: impl Iterator<Item = &'a Located>,
) -> Option<String> {
    let mut fallback = None;
    let workspace = &context.facts.workspace;
    if let Some(folder) = &workspace.git_folder
        && (tree.access(&workspace.root), tree.access(folder)) == (Access::Write, Access::Read)
        && !restrictions.any(|it| it.path == *folder)
    {
        tree.replace(folder.clone(), Rule::built_in(Access::Write, Role::Git, Control::GitFolder.purpose()));
    }
    let own = workspace.git_folder.clone().unwrap_or(workspace.root.join(".git"));
    let mut views = Vec::from_iter(
        tree.iter().filter(|(_, rule)| rule.role == Role::Git).map(|(path, _)| path.to_owned()),
    );
    views.sort_by_key(|path| (*path != own, path.iter().count()));
    for (rank, path) in views.into_iter().enumerate() {
        let purpose = match () {
            () if !context.facts.has_fuse => {
                Some("the git folder is read-only, because the Node cannot use /dev/fuse")
            }
            () if tree.beneath(&path).next().is_some() => {
                Some("the git folder is read-only, because a rule names a part of it")
            }
            () if rank >= MOST_VIEWS => Some("the git folder is read-only, because 16 others are live"),
            () => None,
        };
        if let Some(purpose) = purpose {
            fallback.get_or_insert(format!("{}: {purpose}", path.display()));
            tree.replace(path, Rule::built_in(Access::Read, Role::Protected, purpose));
        }
    }
    fallback
}
