//! The Node's `ceiling` setting, which bounds every Session.

use std::path::PathBuf;

use jsonc_parser::ast::Value;
use maia_plan::Origin;

use crate::chain::{BuiltInProfile, Chain};
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::file_rules::{TreeBuilder, tree_of};
use crate::host::Facts;

use crate::paths::{Located, locate, locate_bounds, restrictions_at};
use crate::profile::Profile;
use crate::resolve::Context;
use crate::settings;
use crate::tree::{Access, Rule, RuleTree};

#[derive(Default)]
pub(crate) struct Ceiling {
    pub(crate) profile: Profile,
    pub(crate) paths: Vec<Located>,
    /// Its restrictions, for the work trees around a nested repository.
    pub(crate) outer: Vec<Located>,
    /// Set when the ceiling names a profile or a grant: then what it does not grant, no Session gets.
    pub(crate) closed: Option<(BuiltInProfile, Origin)>,
    /// The files that it was read from.
    pub(crate) files: Vec<PathBuf>,
}

impl Ceiling {
    pub(crate) fn load(context: Context, diagnostics: &mut Diagnostics) -> Self {
        let mut own = Diagnostics::default();
        let ceiling = Self::read(context, &mut own).unwrap_or_default();
        diagnostics.append_about(Subject::Settings, own);
        ceiling
    }

    fn read(context: Context, diagnostics: &mut Diagnostics) -> Option<Self> {
        let Facts { state, workspace, .. } = context.facts;
        let (document, file) = settings::open(context, diagnostics)?;
        let properties = document.parse(diagnostics)?.properties;
        for (at, property) in properties.iter().enumerate() {
            let before = properties[..at].iter().map(|earlier| earlier.name.as_str());
            diagnostics
                .keep(&document.origin(&property.name), settings::check_key(property.name.as_str(), before));
        }
        let value =
            properties.into_iter().find(|property| property.name.as_str() == settings::CEILING)?.value;
        let origin = document.origin(&value);
        let mut profile = match &value {
            Value::Object(object) => Profile::read(&document, object, diagnostics),
            Value::StringLit(name) => {
                Profile { extends: Some((name.value.as_ref().into(), origin.clone())), ..Profile::default() }
            }
            _ => {
                let suggestion = "write a profile's name, or an object with a profile's keys";
                diagnostics
                    .push(&origin, Problem::new("\"ceiling\" must be a string or an object", suggestion));
                return None;
            }
        };
        let chain = Chain::follow(context, profile.extends.as_ref(), state, diagnostics);
        if chain.first_narrowing.is_some() {
            diagnostics.push(&origin, settings::could_be_rewritten());
        }
        let files = chain.files().cloned().chain([file]).collect();
        profile.inherit(chain.trusted);

        // A grant that the ceiling allows need not exist for every workspace.
        let (denials, grants): (Vec<_>, Vec<_>) =
            profile.paths.drain(..).partition(|rule| rule.access == Access::Deny);
        let closed = (profile.extends.is_some() || !grants.is_empty()).then_some((chain.base, origin));
        let mut paths = locate(context, &denials, &workspace.root, diagnostics);
        let is_honest =
            |grant: &Located| !grant.links.iter().any(|link| context.session_could_write(&link.path));
        paths.extend(locate_bounds(context, &grants, &workspace.root).into_iter().filter(is_honest));
        let at_outer = |root: &PathBuf| restrictions_at(context, denials.iter().chain(&grants), root);
        let outer = workspace.enclosing.iter().flat_map(at_outer).collect();
        Some(Self { profile, paths, outer, closed, files })
    }
}

/// Lowers `tree` to the ceiling, and refuses each of the user's `explicit` rules that asks for more.
pub(crate) fn apply_ceiling(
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
    tree.narrow(&tree_of(&ceiling.outer));
}
