//! Profiles that came with a repository, or that a Session could have written. They may only narrow, until a
//! person admits them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use maia_plan::Origin;

use crate::admission::Admission;
use crate::chain::{BuiltInProfile, Chain, DEFAULT_PROFILE, REPOSITORY_PROFILES};
use crate::controls::is_run_by_host;
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::environment;
use crate::file_rules::tree_of;
use crate::host::Host;
use crate::paths::{Located, locate};
use crate::profile::{PathRule, Profile, VariableRule};
use crate::resolve::Context;
use crate::tree::{Access, RuleTree};
use crate::values::sha256;

/// A repository's profile, and the work tree that its paths start at.
pub(crate) struct Narrowing<'a> {
    pub(crate) root: &'a Path,
    pub(crate) profile: Profile,
    pub(crate) base: BuiltInProfile,
    /// What would let it widen. Of what it adds, only the paths are filled in.
    pub(crate) admission: Admission,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Admitted,
    Edited,
    Unknown,
}

impl<'a> Narrowing<'a> {
    /// Takes the narrowing part out of `chain`, if it has one.
    pub(crate) fn take(
        context: Context,
        admitter: &dyn Host,
        root: &'a Path,
        chain: &mut Chain,
    ) -> Option<Self> {
        let sources = &chain.sources[chain.first_narrowing?..];
        let digest = match sources {
            [(_, only)] => only.clone(),
            _ => sha256(sources.iter().map(|(_, digest)| format!("{digest}\n")).collect::<String>()),
        };
        let admission = Admission {
            workspace: holder_of_profiles(context, root).into(),
            file: sources[0].0.clone(),
            digest,
            adds: Vec::new(),
        };
        let (profile, base) = (std::mem::take(&mut chain.narrowing), std::mem::take(&mut chain.base));
        let mut narrowing = Self { root, profile, base, admission, standing: Standing::Unknown };
        // As the person was shown it, who admitted it for the checkout.
        let describe = |rule: &PathRule| {
            let path = narrowing.follow(context, rule);
            let shown = path.strip_prefix(root).map(|inside| narrowing.admission.workspace.join(inside));
            format!("{} {}", rule.access.name(), shown.as_ref().unwrap_or(&path).display())
        };
        narrowing.admission.adds = narrowing.requests(context).map(describe).collect();
        if let Some(admitted) = admitter.admission(&narrowing.admission.workspace, &narrowing.admission.file)
        {
            let (now, shown) = (&narrowing.admission, BTreeSet::from_iter(&admitted.adds));
            let is_same =
                admitted.digest == now.digest && now.adds.iter().all(|addition| shown.contains(addition));
            narrowing.standing = if is_same { Standing::Admitted } else { Standing::Edited };
        }
        Some(narrowing)
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.standing == Standing::Admitted
    }

    /// The rules that may give more than the default profile does.
    pub(crate) fn requests(&self, context: Context) -> impl Iterator<Item = &PathRule> {
        self.profile.paths.iter().filter(move |rule| self.widens(context, rule, &RuleTree::default()))
    }

    fn follow(&self, context: Context, rule: &PathRule) -> PathBuf {
        let written = context.absolute(&rule.written, self.root);
        context.resolve(&written).map_or(written, |resolved| resolved.path)
    }

    fn widens(&self, context: Context, rule: &PathRule, granted: &RuleTree) -> bool {
        let path = &self.follow(context, rule);
        // In its own work tree it may name what the default profile gives, even when this launch has less.
        match path.strip_prefix(self.root) {
            Ok(inside) => {
                rule.access == Access::Write
                    && inside.iter().any(|name| name == ".git" || is_run_by_host(name))
            }
            Err(_) => rule.access > granted.access(path),
        }
    }

    /// Returns the rules that ask for no more than is `granted`. The others are not looked into, because an
    /// error about them would tell what exists outside.
    pub(crate) fn refuse_widening(
        &self,
        context: Context,
        granted: &RuleTree,
        variables: &[&VariableRule],
        diagnostics: &mut Diagnostics,
    ) -> Vec<&PathRule> {
        if self.is_admitted() {
            return self.profile.paths.iter().collect();
        }
        let (refused, allowed): (Vec<_>, _) =
            self.profile.paths.iter().partition(|rule| self.widens(context, rule, granted));
        for PathRule { access, written, origin } in refused {
            self.refuse(origin, format!("{} {}", access.name(), written.display()), diagnostics);
        }
        for rule in environment::additions(&self.profile.variables, variables) {
            let verb = if rule.value.is_some() { "set" } else { "pass" };
            self.refuse(&rule.origin, format!("{verb} the variable {}", rule.name.display()), diagnostics);
        }
        allowed
    }

    pub(crate) fn refuse(&self, origin: &Origin, request: String, diagnostics: &mut Diagnostics) {
        let message = match self.standing {
            Standing::Edited => {
                format!(
                    "this profile, or where its paths lead, has changed since it was admitted, and asks to {request}"
                )
            }
            _ => format!(
                "until it is admitted a repository's profile can only narrow, and this one asks to {request}"
            ),
        };
        let file = self.admission.file.to_string_lossy();
        let file = shlex::try_quote(&file).expect("a path holds no NUL");
        let suggestion = format!("to see all that it adds, and allow it: maia policy admit {file}");
        diagnostics.push_about(Subject::Widening, origin, Problem::new(message, suggestion));
    }
}

fn holder_of_profiles<'a>(context: Context<'a>, root: &'a Path) -> &'a Path {
    let workspace = &context.facts.workspace;
    if root == workspace.root { workspace.checkout() } else { root }
}

/// Takes the narrowing part out of `chain`, and adds the profiles that apply unasked.
pub(crate) fn gather_narrowings<'a>(
    context: Context<'a>,
    on_shelf: Context,
    chain: &mut Chain,
    diagnostics: &mut Diagnostics,
) -> Vec<Narrowing<'a>> {
    let workspace = &context.facts.workspace;
    let mut narrowings = Vec::from_iter(Narrowing::take(context, on_shelf.host, &workspace.root, chain));
    // A Session could make a nested repository, with a looser profile under the name that the user will ask for.
    let named =
        chain.files().find_map(|file| file.strip_prefix(workspace.checkout().join(REPOSITORY_PROFILES)).ok());
    let named = named.map(|name| name.as_os_str().to_owned()).filter(|name| name != DEFAULT_PROFILE);
    let namesakes = workspace.enclosing.iter().filter_map(|root| Some((root, named.as_deref()?)));
    let defaults = std::iter::once(&workspace.root)
        .chain(&workspace.enclosing)
        .map(|root| (root, DEFAULT_PROFILE.as_ref()));
    for (root, name) in defaults.chain(namesakes) {
        if let Some(mut found) =
            Chain::of_repository(on_shelf, holder_of_profiles(context, root), name, diagnostics)
        {
            narrowings.extend(Narrowing::take(context, on_shelf.host, root, &mut found));
            found.sources.retain(|source| !chain.sources.contains(source));
            chain.sources.extend(found.sources);
        }
    }
    narrowings
}

/// The paths that admitted profiles add, as far as the rules of the user's `own` and their `base` let them.
pub(crate) fn admitted_paths<'a>(
    context: Context,
    narrowings: &[Narrowing],
    (own, base): (impl Iterator<Item = &'a Located>, BuiltInProfile),
    diagnostics: &mut Diagnostics,
) -> Vec<Located> {
    let admitted = narrowings.iter().filter(|narrowing| narrowing.is_admitted());
    let mut paths: Vec<_> =
        admitted.flat_map(|it| locate(context, it.requests(context), it.root, diagnostics)).collect();
    if paths.is_empty() {
        return paths;
    }
    let own = tree_of(own);
    for Located { rule, .. } in &mut paths {
        rule.access = rule.access.min(base.workspace_rule().0);
    }
    paths.retain(|it| own.decide(&it.path).is_none_or(|(_, rule)| rule.access > Access::Deny));
    paths
}
