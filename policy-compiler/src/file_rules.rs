//! Builds a profile's tree of rules, with the built-in ones beneath the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use maia_plan::{Origin, base};

use crate::agent::{AgentRules, Fit};
use crate::chain::BuiltInProfile;
use crate::diagnostic::{Diagnostics, Problem};
use crate::host::{Entry, is_in_system_folder, is_reserved, is_system_folder};
use crate::paths::Located;
use crate::protections::{self, Protections};
use crate::resolve::{Context, Resolved};
use crate::tree::{Access, Role, Rule, RuleTree};

/// What the Session sees of the file system.
#[derive(Debug, Clone)]
pub(crate) struct FileRules {
    /// Access to the host's files.
    pub(crate) tree: RuleTree,
    /// Folders where the Session has its own files in place of the host's.
    pub(crate) private: BTreeMap<PathBuf, Private>,
    /// The links that granted paths were named through, with their targets.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) protections: Protections,
}

impl FileRules {
    /// Last, since no rule of a user's reaches into the Node's state. Returns whether the private home is one apart.
    pub(crate) fn provide(&mut self, agent: &AgentRules, fit: Fit) -> bool {
        for folder in agent.folder.iter().cloned() {
            self.tree
                .replace(folder, Rule::built_in(Access::Write, Role::Account, "the Connection's sign-in"));
        }
        // An executor's conversation is in its home, and must be there for a resume.
        let scratch = self.private.values_mut().find(|it| fit.is_executor && **it == Private::ScratchHome);
        scratch.map(|it| *it = Private::KeptHome).is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Private {
    KeptHome,
    ScratchHome,
    Tmp,
}

impl Private {
    pub(crate) fn origin(self) -> Origin {
        Origin::BuiltIn(match self {
            Self::KeptHome => "the private home, kept for this workspace",
            Self::ScratchHome => "the private home, thrown away at the end",
            Self::Tmp => "private scratch space",
        })
    }
}

pub(crate) fn locate_home(context: Context, diagnostics: &mut Diagnostics) -> Option<Resolved> {
    let home = context.resolve_trusted(&context.facts.home).and_then(|home| {
        let can_be_made = home.entry == Entry::Missing && !is_in_system_folder(&home.path);
        let is_usable = context.facts.home.is_absolute() && (home.entry.is_folder() || can_be_made);
        let is_taken = home.path.parent().is_none() || is_reserved(&home.path);
        if is_usable && !is_taken && !is_system_folder(&home.path) {
            return Ok(home);
        }
        let message = format!("HOME is {:?}, where a private home cannot be put", context.facts.home);
        Err(Problem::new(message, "set HOME to the absolute path of a folder of your own"))
    });
    diagnostics.keep(&Origin::BuiltIn("the private home"), home)
}

fn to_read(path: &Path, role: Role, purpose: &'static str) -> Located {
    Located { path: path.into(), links: Vec::new(), rule: Rule::built_in(Access::Read, role, purpose) }
}

pub(crate) fn system_rules(context: Context) -> Vec<Located> {
    let system = base::SYSTEM_FOLDERS.iter().map(Path::new).filter(|folder| context.exists(folder));
    let system = system.map(|folder| to_read(folder, Role::Base, "the system's folders"));
    system.chain(protections::system_secrets(context)).collect()
}

/// What a Session sees unless a rule of the user's covers it.
pub(crate) fn default_rules(context: Context, toolchains: Vec<Located>, is_read_only: bool) -> Vec<Located> {
    let mut rules = system_rules(context);
    let git_folder = context.facts.workspace.git_folder.as_ref();
    rules.extend(git_folder.map(|folder| to_read(folder, Role::Plain, "the workspace's git folder")));
    rules.extend(toolchains.into_iter().map(|mut found| {
        // A cache's private layer is kept with the private home.
        if is_read_only && found.rule.role == Role::PackageCache {
            found.rule.role = Role::Plain;
        }
        found
    }));
    rules.sort_by(|left, right| left.path.cmp(&right.path));
    rules
}

pub(crate) fn workspace_rule(root: &Path, base: BuiltInProfile) -> Located {
    let (access, origin) = base.workspace_rule();
    Located { path: root.into(), links: Vec::new(), rule: Rule::new(access, origin) }
}

pub(crate) fn tree_of<'a>(rules: impl IntoIterator<Item = &'a Located>) -> RuleTree {
    let mut tree = RuleTree::default();
    for Located { path, rule, .. } in rules {
        tree.add(path.clone(), rule.clone());
    }
    tree
}

pub(crate) struct TreeBuilder<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) private: &'a BTreeMap<PathBuf, Private>,
    pub(crate) defaults: &'a [Located],
}

impl TreeBuilder<'_> {
    /// The tree of a profile that extends `base` with `rules`.
    pub(crate) fn build(&self, base: BuiltInProfile, rules: &[&Located]) -> RuleTree {
        let workspace = workspace_rule(&self.context.facts.workspace.root, base);
        let mut tree = tree_of(rules.iter().copied().chain([&workspace]));
        self.spread_root(&mut tree);
        let explicit = tree.clone();

        for (path, private) in self.private {
            tree.add_if_absent(path, Rule::new(Access::Deny, private.origin()));
        }
        for Located { path, rule, .. } in self.defaults {
            let (covering, nearest) = (explicit.decide(path), tree.decide(path));
            let is_overruled = covering.is_some_and(|(at, covering)| match rule.access {
                // A token stays hidden in a wider grant, and a private folder hides a wider grant.
                Access::Deny => at == path,
                _ if covering.access == Access::Deny => true,
                _ => !self.private.keys().any(|it| path.starts_with(it) && it.starts_with(at) && it != at),
            });
            let is_shown = nearest.is_some_and(|(_, nearest)| nearest.access == Access::Read);
            let adds_nothing = is_shown && rule.access == Access::Read && rule.role != Role::PackageCache;
            if !is_overruled && !adds_nothing {
                tree.add(path.clone(), rule.clone());
            }
        }
        tree
    }

    /// A sandbox has its own root, so a rule for `/` stands for one rule for each thing in it.
    fn spread_root(&self, tree: &mut RuleTree) {
        let root = Path::new("/");
        let Some(rule) = tree.get(root).filter(|rule| rule.access > Access::Deny).cloned() else { return };
        tree.remove(root);
        for path in self.context.host.list(root).into_iter().flatten().map(|name| root.join(name)) {
            let is_plain = matches!(self.context.entry(&path), Ok(Entry::Folder { .. } | Entry::File { .. }));
            if is_plain
                && !is_reserved(&path)
                && !is_in_system_folder(&path)
                && !self.private.contains_key(&path)
            {
                tree.add_if_absent(&path, Rule { role: Role::Public, ..rule.clone() });
            }
        }
    }
}
