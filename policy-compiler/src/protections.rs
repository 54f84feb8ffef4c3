//! What stays hidden or read-only inside any grant, so that a Session can neither widen the next one nor
//! have the host run something.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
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
        let (path, control) = match closed_folder(context, &path) {
            Some(closed) => (closed, Control::Unsearchable),
            None => (path, control),
        };
        let Some(path) = protections.follow(context, &path, control.stand_in()) else { continue };
        // A `.git` that is a link may lead to a git folder. Otherwise the stricter wins.
        match (found.get(&path), control) {
            (Some(Control::GitFolder), Control::GitPointer) => {}
            (None | Some(Control::GitFolder | Control::GitPointer), _) => _ = found.insert(path, control),
            (Some(_), Control::Unsearchable | Control::Unreadable) => _ = found.insert(path, control),
            (Some(_), _) => {}
        }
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
            Control::Unsearchable if at == path => {
                let message = format!("{} cannot be searched for repositories to guard", path.display());
                diagnostics.push(&rule.origin, Problem::new(message, "make it readable, as with chmod u+rx"));
                continue;
            }
            Control::Unreadable if at == path => {
                let message = format!(
                    "git's settings or index for {} cannot be read, so what git runs there cannot be guarded",
                    path.display()
                );
                let next_step = "see what `git status` says: each file of settings must be readable, valid and at most 16 MiB";
                diagnostics.push(&rule.origin, Problem::new(message, next_step));
                continue;
            }
            // A rule that names the path itself is the user's decision to open it.
            _ if at == path && !path.ends_with(".git") => continue,
            _ => (Access::Read, Role::Protected),
        };
        tree.replace(path, Rule::built_in(access, role, control.purpose()));
    }
    protections
}

/// The folder on the way to `path` that cannot be looked into.
fn closed_folder(context: Context, path: &Path) -> Option<PathBuf> {
    let is_closed =
        |it: &&Path| context.host.entry(it).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    Some(path.ancestors().take_while(is_closed).last()?.parent()?.into())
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
    roots.into_iter().flat_map(|root| context.host.controls(root)).collect()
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
