//! What a person is shown before they let a repository's profile widen.

use std::path::{Path, PathBuf};

use maia_plan::Origin;
use serde::{Deserialize, Serialize};

use crate::chain::{Chain, REPOSITORY_PROFILES};
use crate::diagnostic::{Diagnostics, Problem};
use crate::host::{Facts, Host};
use crate::narrowing::Narrowing;
use crate::paths::locate;
use crate::resolve::Context;
use crate::{environment, limits};

/// One exact content of a profile, for one work tree.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Admission {
    #[serde(with = "maia_plan::bytes")]
    pub workspace: PathBuf,
    #[serde(with = "maia_plan::bytes")]
    pub file: PathBuf,
    /// Covers the profiles that it extends too.
    pub digest: String,
    /// What the person was shown. A path that has come to lead elsewhere is not among it.
    pub adds: Vec<String>,
}

/// The work tree that `file` is a profile of, going by its path.
pub fn work_tree_of_profile(file: &Path) -> Option<&Path> {
    let folder = file.parent().filter(|folder| folder.ends_with(REPOSITORY_PROFILES))?;
    folder.parent()?.parent()
}

/// What admitting the profile called `name` would bind.
pub fn examine(host: &dyn Host, facts: &Facts, name: &Path) -> Result<Admission, Diagnostics> {
    let (context, mut diagnostics) = (Context { host, facts }, Diagnostics::default());
    let origin = Origin::BuiltIn("the profile to admit");
    let mut chain =
        Chain::follow(context, Some(&(name.into(), origin.clone())), &facts.folder, &mut diagnostics);
    let Some(narrowing) = Narrowing::take(context, context.host, &facts.workspace.root, &mut chain) else {
        if diagnostics.is_empty() {
            let message =
                format!("{} is not a repository's profile, so it needs no admission", name.display());
            diagnostics.push(&origin, Problem::new(message, "use it as it is, with -x"));
        }
        return Err(diagnostics);
    };
    locate(context, &narrowing.profile.paths, narrowing.root, &mut diagnostics);
    let variables = environment::additions(&narrowing.profile.variables, &[]);
    let variables = variables.iter().map(|rule| match &rule.value {
        Some(value) => format!("set the variable {} to {value:?}", rule.name.display()),
        None => format!("pass your variable {}", rule.name.display()),
    });
    let raised = limits::above_defaults(&narrowing.profile.limits, facts.memory_bytes);
    let raised = raised
        .map(|(limit, value)| format!("raise the limit on {} to {}", limit.name(), limit.format(value)));
    let network = narrowing.profile.network.iter().map(|(rule, _)| rule.describe());
    let terminal = narrowing.profile.terminal.iter().map(|(right, _)| right.describe().into());
    let agent = crate::agent::requests(&narrowing.profile).map(|(request, _)| request);
    let mut admission = narrowing.admission;
    admission.adds.extend(network.chain(terminal).chain(agent).chain(variables).chain(raised));
    if diagnostics.is_empty() { Ok(admission) } else { Err(diagnostics) }
}
