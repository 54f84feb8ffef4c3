//! Combines the profile, the repository's narrowing, the flags and the ceiling into one policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use maia_plan::{Bytes, Origin, Plan, base};

use crate::ceiling::{Ceiling, apply_ceiling};
use crate::chain::{BuiltInProfile, Chain};
use crate::diagnostic::{Diagnostics, Problem};
use crate::environment::{self, Environment};
use crate::file_rules::{
    FileRules, Private, TreeBuilder, default_rules, locate_home, tree_of, workspace_rule,
};
use crate::flags::{Flags, flag_origin};
use crate::host::{Facts, Host, belongs_to_system};
use crate::limits::{self, LimitRules, LimitSources};
use crate::narrowing::{gather_narrowings, refuse_widening};
use crate::paths::{check_grant, locate, restrictions_at};
use crate::profile::{MAX_RULES, too_many_rules};
use crate::resolve::Context;
use crate::tree::{Access, RuleTree};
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
    // Before any narrowing, which could otherwise change what counts as protected.
    chain.files.extend(ceiling.files.iter().cloned());
    let mut pinned_links = protections::apply(context, &mut tree, &explicit, &chain.files, diagnostics);
    let variables: Vec<_> = chain.trusted.variables.iter().chain(&flagged.variables).collect();

    let mut bounds = Vec::new();
    for narrowing in &narrowings {
        let allowed = refuse_widening(context, narrowing, &tree, &variables, diagnostics);
        let mut rules = locate(context, allowed, narrowing.root, diagnostics);
        rules.push(workspace_rule(narrowing.root, narrowing.base));
        bounds.push(rules);
    }
    // Restrictions still hold for the work trees around a nested repository.
    for outer in &facts.workspace.enclosing {
        let chosen = narrowings.first().filter(|_| chain.is_base_narrowing).map(|chosen| &chosen.profile);
        bounds.extend(
            chosen.into_iter().chain([&chain.trusted]).map(|it| restrictions_at(context, &it.paths, outer)),
        );
    }
    for rules in &bounds {
        // A repository narrows the profile, not the flags: those are the word of the person who is there.
        tree.narrow(&tree_of(rules.iter().chain(&by_flags)));
    }
    apply_ceiling(&ceiling, &builder, &explicit, &mut tree, diagnostics);

    let restrictions =
        explicit.iter().copied().chain(bounds.iter().flatten()).chain(&ceiling.paths).chain(&ceiling.outer);
    pinned_links
        .extend(restrictions.filter(|it| it.rule.access < Access::Write).flat_map(|it| it.links.clone()));
    let shown = explicit.iter().copied().chain(&defaults).filter(|it| tree.access(&it.path) > Access::Deny);
    // The current folder as the caller's shell spells it.
    let spelled = context.variable("PWD").map(PathBuf::from).filter(|path| path.is_absolute());
    let spelled = spelled.and_then(|path| {
        Some((context.resolve_trusted(&path).ok().filter(|it| it.path == facts.folder)?.links, path))
    });
    let links =
        shown.flat_map(|it| &it.links).chain(&home.links).chain(spelled.iter().flat_map(|(links, _)| links));
    let links = links.map(|link| (link.path.clone(), link.target.clone())).collect();
    private.retain(|path, _| tree.access(path) == Access::Deny);
    let files = FileRules { tree, private, links, pinned_links };
    check_workspace(context, &files.tree, diagnostics);

    let mut located = toolchains.variables;
    located.extend(spelled.map(|(_, path)| ("PWD", path.into())));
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
