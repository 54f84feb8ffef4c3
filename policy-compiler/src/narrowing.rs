//! Profiles that came with a repository, or that a Session could have written. They may only narrow.

use std::path::Path;

use maia_plan::Origin;

use crate::chain::{BuiltInProfile, Chain};
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::environment;
use crate::paths::Located;
use crate::profile::{Profile, VariableRule};
use crate::resolve::Context;
use crate::tree::{Access, RuleTree};

/// A profile that may only narrow, and the work tree that its paths start at.
pub(crate) struct Narrowing<'a> {
    pub(crate) root: &'a Path,
    pub(crate) profile: Profile,
    pub(crate) base: BuiltInProfile,
}

/// Takes the narrowing part out of `chain`, and adds each enclosing work tree's default profile.
pub(crate) fn gather_narrowings<'a>(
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

pub(crate) fn refuse_widening(
    narrowing: &Narrowing,
    rules: &[Located],
    granted: &RuleTree,
    variables: &[&VariableRule],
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
        let is_allowed = match path.strip_prefix(narrowing.root) {
            Ok(inside) => {
                rule.access < Access::Write || !(inside.starts_with(".git") || inside.starts_with(".maia"))
            }
            Err(_) => rule.access <= granted.access(path),
        };
        if !is_allowed {
            refuse(&rule.origin, format!("{} {}", rule.access.name(), path.display()));
        }
    }
    for rule in environment::additions(&narrowing.profile.variables, variables) {
        let verb = if rule.value.is_some() { "set" } else { "pass" };
        refuse(&rule.origin, format!("{verb} the variable {}", rule.name.display()));
    }
}
