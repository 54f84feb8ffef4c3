//! What stays hidden or read-only inside any grant, so that a Session cannot widen the next one.

use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostics, Problem};
use crate::host::{Entry, Identity};
use crate::paths::Located;
use crate::resolve::{Context, Link};
use crate::tree::{Access, Role, Rule, RuleTree};

/// Groups such as shadow and ssl-cert can read these, and an ordinary user's groups cannot be dropped.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/sudoers",
    "/etc/sudoers.d",
];

pub(crate) const GIT_FOLDER: &str = "the git folder is read-only";

pub(crate) fn system_secrets(context: Context) -> Vec<Located> {
    let is_exposed = |path: &&&str| {
        context.facts.identity == Identity::NodeOwner && context.host.is_privately_readable(Path::new(path))
    };
    let hide = |path: &&str| Located {
        path: path.into(),
        links: Vec::new(),
        rule: Rule::built_in(Access::Deny, Role::Plain, "a system secret"),
    };
    SYSTEM_SECRETS.iter().filter(is_exposed).map(hide).collect()
}

/// Adds the protections to `tree`. `explicit` are the user's own rules, and `policy_files` what the policy was
/// read from. Returns the links that lead to something protected, which must stay as they are.
pub(crate) fn apply(
    context: Context,
    tree: &mut RuleTree,
    explicit: &[&Located],
    policy_files: &[PathBuf],
    diagnostics: &mut Diagnostics,
) -> Vec<Link> {
    let facts = context.facts;
    let mut links = Vec::new();
    let mut follow = |path: &Path| {
        let resolved =
            context.resolve(path).ok().filter(|it| it.entry != Entry::Missing || !it.links.is_empty())?;
        links.extend(resolved.links);
        (resolved.entry != Entry::Missing).then_some(resolved.path)
    };

    // The default folder too: it may be another Node's.
    let states = [Some(facts.state.clone()), follow(&facts.home.join(".maia"))];
    for state in
        states.into_iter().flatten().filter(|state| tree.access(state) > Access::Deny).collect::<Vec<_>>()
    {
        tree.replace(state, Rule::built_in(Access::Deny, Role::Plain, "Maia's own state"));
    }

    let writable = tree.iter().filter(|(_, rule)| rule.access == Access::Write).map(|(path, _)| path);
    let roots: Vec<&Path> =
        writable.filter(|path| context.entry(path).is_ok_and(|it| it.is_folder())).collect();
    let roots = || roots.iter().copied().chain(facts.workspace.enclosing.iter().map(PathBuf::as_path));
    let git_folders = roots().map(|root| root.join(".git")).chain([facts.workspace.root.join(".git")]);
    let git_folders = git_folders
        .chain(facts.workspace.claimed_git_folder.clone())
        .chain(facts.workspace.git_folder.clone());
    let git_folders: std::collections::BTreeSet<_> = git_folders.filter_map(|path| follow(&path)).collect();
    let profiles = roots().map(|root| root.join(".maia")).chain(policy_files.iter().cloned());
    let profiles: Vec<_> = profiles.filter_map(|path| follow(&path)).collect();

    let nested = roots().flat_map(|root| context.host.nested_controls(root));
    let nested: Vec<_> = nested.filter_map(|path| follow(&path)).collect();

    for grant in explicit.iter().filter(|grant| grant.rule.access == Access::Write) {
        if let Some(folder) = grant.path.ancestors().find(|folder| git_folders.contains(*folder)) {
            let message = format!("{} is a git folder, which a Session may only read", folder.display());
            let suggestion =
                "remove the rule, and commit from outside; git runs commands that are named in there";
            diagnostics.push(&grant.rule.origin, Problem::new(message, suggestion));
        }
    }
    let git_folders = git_folders.into_iter().map(|path| (path, GIT_FOLDER));
    let profiles = profiles.into_iter().map(|path| (path, "a Session cannot edit profiles"));
    let nested = nested.into_iter().map(|path| (path, "it controls a nested repository"));
    for (path, purpose) in git_folders.chain(profiles).chain(nested) {
        // A rule that names the path itself is the user's decision to open it.
        if tree.access(&path) == Access::Write && tree.get(&path).is_none() {
            tree.replace(path, Rule::built_in(Access::Read, Role::Protected, purpose));
        }
    }
    links
}
