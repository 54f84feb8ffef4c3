//! Settles what the Session sees of the file system, from all who have a say in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use maia_plan::{Origin, base};

use crate::ceiling::{Ceiling, apply_ceiling};
use crate::chain::{BuiltInProfile, Chain};
use crate::diagnostic::{Diagnostics, Problem};
use crate::file_rules::{
    FileRules, Private, TreeBuilder, default_rules, locate_home, tree_of, workspace_rule,
};
use crate::flags::Flags;
use crate::host::{Facts, belongs_to_system};
use crate::narrowing::{Narrowing, admitted_paths};
use crate::paths::{Located, check_grant, locate, restrictions_at};
use crate::profile::{Profile, VariableRule};
use crate::resolve::{Context, Link};
use crate::tree::{Access, RuleTree};
use crate::{git_views, protections, toolchains};

#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub(crate) chain: &'a Chain,
    pub(crate) narrowings: &'a [Narrowing<'a>],
    pub(crate) flagged: &'a Profile,
    pub(crate) ceiling: &'a Ceiling,
}

/// Also returns the variables that say where things are.
pub(crate) fn settle_files(
    context: Context,
    asked: Asked,
    (flags, variables): (&Flags, &[&VariableRule]),
    diagnostics: &mut Diagnostics,
) -> Option<(FileRules, Vec<(&'static str, OsString)>)> {
    let (facts, Asked { chain, narrowings, flagged, ceiling }) = (context.facts, asked);
    let is_read_only = [Some(chain.base), ceiling.closed.as_ref().map(|(base, _)| *base)]
        .into_iter()
        .flatten()
        .chain(narrowings.iter().map(|narrowing| narrowing.base))
        .any(|base| base == BuiltInProfile::ReadOnly);

    let home = locate_home(context, diagnostics)?;
    let mut private: BTreeMap<_, _> =
        base::SCRATCH_FOLDERS.iter().map(|it| (it.into(), Private::Tmp)).collect();
    private.insert(home.path.clone(), if is_read_only { Private::ScratchHome } else { Private::KeptHome });
    let toolchains = toolchains::find(context, &home.path, flags.role.and(facts.program.as_deref()));
    let defaults = default_rules(context, toolchains.rules, is_read_only);
    let builder = TreeBuilder { context, private: &private, defaults: &defaults };

    let by_profile = locate(context, &chain.trusted.paths, &facts.workspace.root, diagnostics);
    let by_flags = locate(context, &flagged.paths, &facts.folder, diagnostics);
    let own = by_profile.iter().chain(&by_flags);
    let admitted = admitted_paths(context, narrowings, (own.clone(), chain.base), diagnostics);
    let explicit: Vec<_> = own.chain(&admitted).collect();
    let mut tree = builder.build(chain.base, &explicit);
    // Before any narrowing, which could otherwise change what counts as protected.
    let policy_files: Vec<_> = chain.files().chain(&ceiling.files).cloned().collect();
    let mut protections = protections::apply(context, &mut tree, &explicit, &policy_files, diagnostics);

    let bounds = bounds(context, asked, &tree, variables, diagnostics);
    for rules in &bounds {
        // A repository narrows the profile, not the flags: those are the word of the person who is there.
        tree.narrow(&tree_of(rules.iter().chain(&by_flags)));
    }
    apply_ceiling(ceiling, &builder, &explicit, &mut tree, diagnostics);
    check_workspace(context, &tree, diagnostics);

    let restrictions =
        explicit.iter().copied().chain(bounds.iter().flatten()).chain(&ceiling.paths).chain(&ceiling.outer);
    let restrictions = restrictions.filter(|it| it.rule.access < Access::Write);
    protections.links.extend(restrictions.clone().flat_map(|it| it.links.clone()));
    protections.git_fallback = git_views::settle_views(context, &mut tree, restrictions);
    let shown = explicit.iter().copied().chain(&defaults).filter(|it| tree.access(&it.path) > Access::Deny);
    let spelled = spelled_folder(context);
    let links =
        shown.flat_map(|it| &it.links).chain(&home.links).chain(spelled.iter().flat_map(|(links, _)| links));
    let links = links.map(|link| (link.path.clone(), link.target.clone())).collect();
    private.retain(|path, _| tree.access(path) == Access::Deny);

    let mut located = toolchains.variables;
    located.extend(spelled.map(|(_, path)| ("PWD", path.into())));
    located.push(("GIT_CONFIG_SYSTEM", Path::new(base::OWN_FOLDER).join("gitconfig").into()));
    Some((FileRules { tree, private, links, protections }, located))
}

/// Each is a set of rules that the Session may not exceed.
fn bounds(
    context: Context,
    Asked { chain, narrowings, .. }: Asked,
    granted: &RuleTree,
    variables: &[&VariableRule],
    diagnostics: &mut Diagnostics,
) -> Vec<Vec<Located>> {
    let mut bounds = Vec::new();
    for narrowing in narrowings {
        let allowed = narrowing.refuse_widening(context, granted, variables, diagnostics);
        let mut rules = locate(context, allowed, narrowing.root, diagnostics);
        rules.push(workspace_rule(narrowing.root, narrowing.base));
        bounds.push(rules);
    }
    // Restrictions still hold for the work trees around a nested repository.
    for outer in &context.facts.workspace.enclosing {
        let chosen = chain.first_narrowing.and(narrowings.first()).map(|chosen| &chosen.profile);
        bounds.extend(
            chosen.into_iter().chain([&chain.trusted]).map(|it| restrictions_at(context, &it.paths, outer)),
        );
    }
    bounds
}

/// The current folder as the caller's shell spells it, and the links on the way.
fn spelled_folder(context: Context) -> Option<(Vec<Link>, PathBuf)> {
    let path = context.variable("PWD").map(PathBuf::from).filter(|path| path.is_absolute())?;
    Some((context.resolve_trusted(&path).ok().filter(|it| it.path == context.facts.folder)?.links, path))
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
