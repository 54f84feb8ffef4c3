//! Combines the profile, the repository's narrowing, the flags and the ceiling into one policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use maia_plan::{Bytes, Origin, Plan, base};

use crate::ceiling::Ceiling;
use crate::chain::{BuiltInProfile, Chain};
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::environment::{self, Environment};
use crate::flags::{Flags, flag_origin};
use crate::host::{Entry, Facts, Host, belongs_to_system, is_in_system_folder, is_reserved};
use crate::limits::{self, LimitRules, LimitSources};
use crate::paths::{Located, check_grant, locate, locate_bounds};
use crate::profile::{MAX_RULES, PathRule, Profile, too_many_rules};
use crate::resolve::{Context, Link, Resolved};
use crate::tree::{Access, Role, Rule, RuleTree};
use crate::{mounts, protections, toolchains};

/// A compiled policy: the plan, and the reasons behind it.
#[derive(Debug, Clone)]
pub struct Policy {
    pub(crate) profile_name: String,
    pub(crate) workspace: PathBuf,
    pub(crate) files: FileRules,
    pub(crate) environment: Environment,
    pub(crate) limits: LimitRules,
    pub plan: Plan,
}

/// What the Session sees of the file system.
#[derive(Debug, Clone)]
pub(crate) struct FileRules {
    /// Access to the host's files.
    pub(crate) tree: RuleTree,
    /// Folders where the Session has its own files in place of the host's.
    pub(crate) private: BTreeMap<PathBuf, Private>,
    /// The links that granted paths were named through, with their targets.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    /// Links that lead to something hidden or read-only.
    pub(crate) pinned_links: Vec<Link>,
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

/// A profile that may only narrow, and the work tree that its paths start at.
struct Narrowing<'a> {
    root: &'a Path,
    profile: Profile,
    base: BuiltInProfile,
}

pub fn compile(host: &dyn Host, facts: &Facts, flags: &Flags) -> Result<Policy, Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    match compile_with(Context { host, facts }, flags, &mut diagnostics) {
        Some(policy) if diagnostics.is_empty() => Ok(policy),
        _ => Err(diagnostics),
    }
}

fn compile_with(context: Context, flags: &Flags, diagnostics: &mut Diagnostics) -> Option<Policy> {
    let facts = context.facts;
    let ceiling = Ceiling::load(context, diagnostics);
    let flagged = flags.to_profile(diagnostics);
    let mut chain = Chain::follow(context, flagged.extends.as_ref(), &facts.folder, diagnostics);
    if chain.rule_count() + flagged.rule_count() > MAX_RULES {
        diagnostics.push(&Origin::BuiltIn("the flags"), too_many_rules());
        return None;
    }
    let narrowings = gather_narrowings(context, &mut chain, diagnostics);
    let is_read_only = [Some(chain.base), ceiling.closed.as_ref().map(|(base, _)| *base)]
        .into_iter()
        .flatten()
        .chain(narrowings.iter().map(|narrowing| narrowing.base))
        .any(|base| base == BuiltInProfile::ReadOnly);

    let home = locate_home(context, diagnostics)?;
    let mut private: BTreeMap<_, _> =
        base::SCRATCH_FOLDERS.iter().map(|it| (it.into(), Private::Tmp)).collect();
    private.insert(home.path.clone(), if is_read_only { Private::ScratchHome } else { Private::KeptHome });
    let toolchains = toolchains::find(context, &home.path);
    let defaults = default_rules(context, toolchains.rules, is_read_only);
    let builder = TreeBuilder { context, private: &private, defaults: &defaults };

    let root = &facts.workspace.root;
    let by_profile = locate(context, &chain.trusted.paths, root, diagnostics);
    let by_flags = locate(context, &flagged.paths, &facts.folder, diagnostics);
    let explicit: Vec<_> = by_profile.iter().chain(&by_flags).collect();
    let mut tree = builder.build(chain.base, &explicit);
    let variables: Vec<_> = chain.trusted.variables.iter().chain(&flagged.variables).collect();

    let mut bounds = Vec::new();
    for narrowing in &narrowings {
        let mut rules = locate(context, &narrowing.profile.paths, narrowing.root, diagnostics);
        refuse_widening(narrowing, &rules, &tree, &variables, diagnostics);
        rules.push(workspace_rule(narrowing.root, narrowing.base));
        bounds.push(rules);
    }
    // The user's restrictions still hold for the work trees around a nested repository.
    let restricts = |rule: &&PathRule| rule.access < Access::Write && rule.written.is_relative();
    for outer in &facts.workspace.enclosing {
        let rules = locate_bounds(context, chain.trusted.paths.iter().filter(restricts), outer);
        bounds.push(
            rules
                .into_iter()
                .filter(|it| it.rule.access == Access::Deny || context.exists(&it.path))
                .collect(),
        );
    }
    for rules in &bounds {
        // A repository narrows the profile, not the flags: those are the word of the person who is there.
        tree.narrow(&tree_of(rules.iter().chain(&by_flags)));
    }
    apply_ceiling(&ceiling, &builder, &explicit, &mut tree, diagnostics);

    chain.files.extend(ceiling.files);
    let mut pinned_links = protections::apply(context, &mut tree, &explicit, &chain.files, diagnostics);
    let restrictions = explicit.iter().copied().chain(bounds.iter().flatten()).chain(&ceiling.paths);
    pinned_links
        .extend(restrictions.filter(|it| it.rule.access < Access::Write).flat_map(|it| it.links.clone()));
    let shown = explicit.iter().copied().chain(&defaults).filter(|it| tree.access(&it.path) > Access::Deny);
    let links = shown.flat_map(|it| &it.links).chain(&home.links);
    let links = links.map(|link| (link.path.clone(), link.target.clone())).collect();
    private.retain(|path, _| tree.access(path) == Access::Deny);
    let files = FileRules { tree, private, links, pinned_links };
    check_workspace(context, &files.tree, diagnostics);

    let mut located = toolchains.variables;
    located.push(("GIT_CONFIG_SYSTEM", Path::new(base::OWN_FOLDER).join("gitconfig").into()));
    let environment =
        environment::build(context, located, &variables, &ceiling.profile.variables, diagnostics);
    let no_limits = flags.no_limits.then(|| flag_origin("no-limits", ""));
    let sources = LimitSources {
        profile: &chain.trusted.limits,
        repositories: narrowings.iter().map(|narrowing| &narrowing.profile.limits).collect(),
        flags: &flagged.limits,
        no_limits: no_limits.as_ref(),
        ceiling: &ceiling.profile.limits,
    };
    let limits = limits::combine(&sources, facts.memory_bytes, diagnostics);
    if !diagnostics.is_empty() {
        return None;
    }

    let plan = Plan {
        mounts: Vec::new(),
        limits: limits::to_plan(&limits),
        environment: environment
            .iter()
            .map(|(name, (value, _))| (Bytes::from(name), Bytes::from(value)))
            .collect(),
        folder: facts.folder.clone(),
    };
    let profile_name =
        flags.execution_profile.as_ref().map_or(chain.base.name().into(), |it| it.display().to_string());
    let mut policy = Policy { profile_name, workspace: root.clone(), files, environment, limits, plan };
    policy.plan.mounts = mounts::lay_out(context, &policy);
    Some(policy)
}

/// Takes the narrowing part out of `chain`, and adds each enclosing work tree's default profile.
fn gather_narrowings<'a>(
    context: Context<'a>,
    chain: &mut Chain,
    diagnostics: &mut Diagnostics,
) -> Vec<Narrowing<'a>> {
    let workspace = &context.facts.workspace;
    let mut narrowings = Vec::new();
    if chain.is_base_narrowing {
        let (profile, base) = (std::mem::take(&mut chain.narrowing), std::mem::take(&mut chain.base));
        narrowings.push(Narrowing { root: &workspace.root, profile, base });
    }
    for root in std::iter::once(&workspace.root).chain(&workspace.enclosing) {
        if let Some(default) = Chain::of_repository(context, root, diagnostics) {
            chain.files.extend(default.files);
            narrowings.push(Narrowing { root, profile: default.narrowing, base: default.base });
        }
    }
    narrowings
}

fn locate_home(context: Context, diagnostics: &mut Diagnostics) -> Option<Resolved> {
    let home = context.resolve_trusted(&context.facts.home).and_then(|home| {
        let can_be_made = home.entry == Entry::Missing && !is_in_system_folder(&home.path);
        let is_usable = context.facts.home.is_absolute() && (home.entry.is_folder() || can_be_made);
        let is_taken = home.path.parent().is_none() || is_reserved(&home.path);
        if is_usable && !is_taken && !base::SYSTEM_FOLDERS.iter().any(|folder| home.path == Path::new(folder))
        {
            return Ok(home);
        }
        let message = format!("HOME is {:?}, where a private home cannot be put", context.facts.home);
        Err(Problem::new(message, "set HOME to the absolute path of a folder of your own"))
    });
    diagnostics.keep(&Origin::BuiltIn("the private home"), home)
}

/// What a Session sees unless a rule of the user's covers it.
fn default_rules(context: Context, toolchains: Vec<Located>, is_read_only: bool) -> Vec<Located> {
    let built_in = |path: &Path, role, purpose| Located {
        path: path.into(),
        links: Vec::new(),
        rule: Rule::built_in(Access::Read, role, purpose),
    };
    let system = base::SYSTEM_FOLDERS.iter().map(Path::new).filter(|folder| context.exists(folder));
    let mut rules: Vec<_> =
        system.map(|folder| built_in(folder, Role::Base, "the system's folders")).collect();
    let git_folder = context.facts.workspace.git_folder.as_ref();
    rules.extend(git_folder.map(|folder| built_in(folder, Role::Plain, protections::GIT_FOLDER)));
    rules.extend(protections::system_secrets(context));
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

fn workspace_rule(root: &Path, base: BuiltInProfile) -> Located {
    let (access, origin) = base.workspace_rule();
    Located { path: root.into(), links: Vec::new(), rule: Rule::new(access, origin) }
}

fn tree_of<'a>(rules: impl IntoIterator<Item = &'a Located>) -> RuleTree {
    let mut tree = RuleTree::default();
    for Located { path, rule, .. } in rules {
        tree.add(path.clone(), rule.clone());
    }
    tree
}

struct TreeBuilder<'a> {
    context: Context<'a>,
    private: &'a BTreeMap<PathBuf, Private>,
    defaults: &'a [Located],
}

impl TreeBuilder<'_> {
    /// The tree of a profile that extends `base` with `rules`.
    fn build(&self, base: BuiltInProfile, rules: &[&Located]) -> RuleTree {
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

fn refuse_widening(
    narrowing: &Narrowing,
    rules: &[Located],
    granted: &RuleTree,
    variables: &[&crate::profile::VariableRule],
    diagnostics: &mut Diagnostics,
) {
    let mut refuse = |origin: &Origin, request: String| {
        let message = format!("a repository's profile can only narrow, and this one asks to {request}");
        let suggestion = "remove the rule; if you want it, give it as a flag or in a profile of your own \
                          (`maia policy init NAME`)";
        diagnostics.push_about(Subject::Widening, origin, Problem::new(message, suggestion));
    };
    for Located { path, rule, .. } in rules {
        // In its own work tree it may name what the default profile gives, even when this launch has less.
        let is_own = path.strip_prefix(narrowing.root).is_ok_and(|inside| {
            rule.access < Access::Write || !(inside.starts_with(".git") || inside.starts_with(".maia"))
        });
        let is_within = |access| if path.starts_with(narrowing.root) { false } else { rule.access <= access };
        if !is_own && !is_within(granted.access(path)) {
            refuse(&rule.origin, format!("{} {}", rule.access.name(), path.display()));
        }
    }
    for rule in environment::additions(&narrowing.profile.variables, variables) {
        let verb = if rule.value.is_some() { "set" } else { "pass" };
        refuse(&rule.origin, format!("{verb} the variable {}", rule.name.display()));
    }
}

fn apply_ceiling(
    ceiling: &Ceiling,
    builder: &TreeBuilder,
    explicit: &[&Located],
    tree: &mut RuleTree,
    diagnostics: &mut Diagnostics,
) {
    let bound = match &ceiling.closed {
        None => tree_of(&ceiling.paths),
        Some((base, origin)) => {
            let mut bound = builder.build(*base, &ceiling.paths.iter().collect::<Vec<_>>());
            bound.add("/".into(), Rule::new(Access::Deny, origin.clone()));
            // What the ceiling takes from its built-in profile is still the ceiling's doing.
            let built_in = bound.iter().filter(|(_, rule)| matches!(rule.origin, Origin::BuiltIn(_)));
            let built_in: Vec<_> = built_in.map(|(path, rule)| (path.to_owned(), rule.access)).collect();
            for (path, access) in built_in {
                bound.replace(path, Rule::new(access, origin.clone()));
            }
            bound
        }
    };
    for Located { path, rule, .. } in explicit {
        let asked = rule.access.min(tree.access(path));
        if let Some((_, most)) = bound.decide(path).filter(|(_, most)| most.access < asked) {
            let verb = if most.access == Access::Read { "writing" } else { "access" };
            let message =
                format!("the Node's ceiling does not allow {verb} to {} ({})", path.display(), most.origin);
            let problem = Problem::new(message, "remove the rule, or raise the ceiling in config.jsonc");
            diagnostics.push_about(Subject::Ceiling, &rule.origin, problem);
        }
    }
    tree.narrow(&bound);
}

fn check_workspace(context: Context, tree: &RuleTree, diagnostics: &mut Diagnostics) {
    let Facts { workspace, folder, .. } = context.facts;
    if let Some((_, rule)) = tree.decide(folder).filter(|(_, rule)| rule.access == Access::Deny) {
        let message = format!("this hides the current folder, {}", folder.display());
        diagnostics
            .push(&rule.origin, Problem::new(message, "remove the rule, or start from another folder"));
    }
    if belongs_to_system(&workspace.root) {
        let root = context.resolve(&workspace.root);
        let checked = root.and_then(|root| check_grant(context, tree.access(&workspace.root), &root));
        diagnostics.keep(&Origin::BuiltIn("the workspace"), checked);
    }
}
