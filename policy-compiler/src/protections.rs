//! What stays hidden or read-only inside any grant, so that a Session can neither widen the next one nor
//! have the host run something.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use maia_plan::{Origin, Vacancy};

use crate::controls::Control;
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

/// Each is a mount.
const MOST_CONTROLS: usize = 4096;
/// Each has a process to serve it.
const MOST_VIEWS: usize = 16;

#[derive(Debug, Clone, Default)]
pub(crate) struct Protections {
    /// Links that lead to something hidden or read-only, and must stay as they are.
    pub(crate) links: Vec<Link>,
    pub(crate) vacancies: Vec<(PathBuf, Vacancy)>,
    /// The repositories and the files that host tools run, as far as they are there already.
    pub(crate) known: BTreeSet<PathBuf>,
    pub(crate) git_fallback: Option<String>,
}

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
/// read from.
pub(crate) fn apply(
    context: Context,
    tree: &mut RuleTree,
    explicit: &[&Located],
    policy_files: &[PathBuf],
    diagnostics: &mut Diagnostics,
) -> Protections {
    let (facts, mut protections) = (context.facts, Protections::default());
    // The default folder too: it may be another Node's.
    let default_state = protections.follow(context, &facts.home.join(".maia"), None);
    for state in [Some(facts.state.clone()), default_state].into_iter().flatten() {
        if tree.access(&state) > Access::Deny {
            tree.replace(state, Rule::built_in(Access::Deny, Role::Plain, "Maia's own state"));
        }
    }

    let mut found = BTreeMap::new();
    let profiles = policy_files.iter().map(|file| (file.clone(), Control::RunByHost));
    for (path, control) in gather(context, tree).into_iter().chain(profiles) {
        if control.is_found_by_name() && tree.access(&path) == Access::Write {
            protections.known.insert(path.clone());
        }
        let Some(path) = protections.follow(context, &path, control.stand_in()) else { continue };
        // A `.git` that is a link may lead to a git folder, which is then found by itself.
        found
            .entry(path)
            .and_modify(|it| *it = if control == Control::GitFolder { control } else { *it })
            .or_insert(control);
    }
    protections.vacancies.retain(|(path, _)| tree.access(path) == Access::Write && !is_in(&found, path));
    if found.len() > MOST_CONTROLS {
        let message = format!(
            "more than {MOST_CONTROLS} repositories and settings of host tools would have to be guarded"
        );
        let problem = Problem::new(message, "start from a folder that holds fewer, or remove some");
        diagnostics.push(&Origin::BuiltIn("the workspace"), problem);
    }

    for Located { path, rule, .. } in explicit.iter().filter(|grant| grant.rule.access == Access::Write) {
        if let Some(folder) = path.ancestors().skip(1).find(|it| found.get(*it) == Some(&Control::GitFolder))
        {
            let message = format!("{} is a git folder, and no part of one can be opened", folder.display());
            diagnostics.push(&rule.origin, Problem::new(message, "remove the rule; git works without it"));
        }
    }
    for (path, control) in found {
        let Some((at, rule)) =
            tree.decide(&path).filter(|(_, it)| it.access == Access::Write && it.role != Role::Git)
        else {
            continue;
        };
        let (access, role) = match control {
            Control::GitFolder => (Access::Write, Role::Git),
            Control::Hooks if at == path && matches!(rule.origin, Origin::BuiltIn(_)) => {
                let message = format!("git runs hooks from {}, which is the whole workspace", path.display());
                diagnostics
                    .push(&rule.origin, Problem::new(message, "give core.hooksPath a folder of its own"));
                continue;
            }
            // A rule that names the path itself is the user's decision to open it.
            _ if at == path && control != Control::GitPointer => continue,
            _ => (Access::Read, Role::Protected),
        };
        tree.replace(path, Rule::built_in(access, role, control.purpose()));
    }
    protections
}

fn is_in(controls: &BTreeMap<PathBuf, Control>, path: &Path) -> bool {
    path.ancestors().any(|above| controls.contains_key(above))
}

/// All that lies in a writable folder, or bears on one.
fn gather(context: Context, tree: &RuleTree) -> Vec<(PathBuf, Control)> {
    let mut roots: Vec<&Path> = Vec::new();
    for (path, rule) in tree.iter() {
        let is_covered = roots.last().is_some_and(|root| path.starts_with(root));
        if rule.access == Access::Write && !is_covered {
            roots.push(path);
        }
    }
    let mut controls = Vec::from_iter(roots.into_iter().flat_map(|root| context.host.controls(root)));
    let work_trees =
        controls.iter().filter(|(path, _)| path.ends_with(".git")).filter_map(|(path, _)| path.parent());
    let hooks =
        work_trees.filter_map(|top| Some((top.join(context.facts.git_hooks.as_ref()?), Control::Hooks)));
    controls.extend(Vec::from_iter(hooks));
    controls
}

impl Protections {
    /// What is to be protected for `path` to stay as it is.
    fn follow(&mut self, context: Context, path: &Path, stand_in: Option<Vacancy>) -> Option<PathBuf> {
        let resolved = context.resolve(path).ok()?;
        self.links.extend(resolved.links);
        if resolved.entry != Entry::Missing {
            return Some(resolved.path);
        }
        let (stand_in, nearest) = (stand_in?, resolved.path.ancestors().find(|above| context.exists(above))?);
        if !context.entry(nearest).ok()?.is_folder() {
            return Some(nearest.into());
        }
        self.vacancies.push((resolved.path, stand_in));
        None
    }
}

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
        let inside = Vec::from_iter(
            tree.beneath(&path).filter(|(_, it)| it.role == Role::Git).map(|(at, _)| at.to_owned()),
        );
        let purpose = match () {
            () if tree.get(&path).is_none() => continue,
            () if !context.facts.has_fuse => {
                Some("the git folder is read-only, because the Node cannot use /dev/fuse")
            }
            () if tree.beneath(&path).count() > inside.len() => {
                Some("the git folder is read-only, because a rule names a part of it")
            }
            () if rank >= MOST_VIEWS => Some("the git folder is read-only, because 16 others are live"),
            () => None,
        };
        inside.iter().for_each(|path| tree.remove(path));
        if let Some(purpose) = purpose {
            fallback.get_or_insert(format!("{}: {purpose}", path.display()));
            tree.replace(path, Rule::built_in(Access::Read, Role::Protected, purpose));
        }
    }
    fallback
}
