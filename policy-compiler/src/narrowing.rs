//! Profiles that came with a repository, or that a Session could have written. They may only narrow.

use std::path::Path;

use maia_plan::Origin;

use crate::chain::{BuiltInProfile, Chain, DEFAULT_PROFILE, REPOSITORY_PROFILES};
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::environment;

use crate::profile::{PathRule, Profile, VariableRule};
use crate::resolve::Context;
use crate::tree::{Access, RuleTree};

/// A profile that may only narrow, and the work tree that its paths start at.
pub(crate) struct Narrowing<'a> {
    pub(crate) root: &'a Path,
    pub(crate) profile: Profile,
    pub(crate) base: BuiltInProfile,
}

/// Takes the narrowing part out of `chain`, and adds the profiles that apply unasked.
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
    // A Session could make a nested repository, with a looser profile under the name that the user will ask for.
    let named =
        chain.files.iter().find_map(|file| file.strip_prefix(workspace.root.join(REPOSITORY_PROFILES)).ok());
    let named = named.map(|name| name.as_os_str().to_owned()).filter(|name| name != DEFAULT_PROFILE);
    let namesakes = workspace.enclosing.iter().filter_map(|root| Some((root, named.as_deref()?)));
    let defaults = std::iter::once(&workspace.root)
        .chain(&workspace.enclosing)
        .map(|root| (root, DEFAULT_PROFILE.as_ref()));
    for (root, name) in defaults.chain(namesakes) {
        if let Some(found) = Chain::of_repository(context, root, name, diagnostics) {
            chain.files.extend(found.files);
            narrowings.push(Narrowing { root, profile: found.narrowing, base: found.base });
        }
    }
    narrowings
}

/// Returns the rules that ask for no more than is `granted`. The others are not looked into, because an error
/// about them would tell what exists outside.
pub(crate) fn refuse_widening<'a>(
    context: Context,
    narrowing: &'a Narrowing,
    granted: &RuleTree,
    variables: &[&VariableRule],
    diagnostics: &mut Diagnostics,
) -> Vec<&'a PathRule> {
    let mut refuse = |origin: &Origin, request: String| {
        let message = format!("a repository's profile can only narrow, and this one asks to {request}");
        let suggestion = "remove the rule; if you want it, give it as a flag or in a profile of your own \
                          (`maia policy init NAME`)";
        diagnostics.push_about(Subject::Widening, origin, Problem::new(message, suggestion));
    };
    let mut allowed = Vec::new();
    for rule in &narrowing.profile.paths {
        let written = context.absolute(&rule.written, narrowing.root);
        let path = &context.resolve(&written).map_or(written, |resolved| resolved.path);
        // In its own work tree it may name what the default profile gives, even when this launch has less.
        let is_allowed = match path.strip_prefix(narrowing.root) {
            Ok(inside) => {
                rule.access < Access::Write || !(inside.starts_with(".git") || inside.starts_with(".maia"))
            }
            Err(_) => rule.access <= granted.access(path),
        };
        if is_allowed {
            allowed.push(rule);
        } else {
            refuse(&rule.origin, format!("{} {}", rule.access.name(), rule.written.display()));
        }
    }
    for rule in environment::additions(&narrowing.profile.variables, variables) {
        let verb = if rule.value.is_some() { "set" } else { "pass" };
        refuse(&rule.origin, format!("{verb} the variable {}", rule.name.display()));
    }
    allowed
}
