//! Finds profiles by name or path, and follows `extends`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_plan::Origin;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostics, Problem, nearest};
use crate::host::{Entry, Facts, Host, is_reserved, is_state};
use crate::jsonc::Document;
use crate::network::everywhere;
use crate::profile::{MAX_RULES, Profile, too_many_rules};
use crate::resolve::Context;
use crate::tree::Access;

/// In the Node's state folder.
pub(crate) const USER_PROFILES: &str = "execution-profiles";
/// In a workspace.
pub(crate) const REPOSITORY_PROFILES: &str = ".maia/execution-profiles";
/// The one among a repository's profiles that applies unasked.
pub(crate) const DEFAULT_PROFILE: &str = "default.jsonc";
const MAX_CHAIN_LENGTH: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BuiltInProfile {
    #[default]
    WorkspaceWrite,
    ReadOnly,
    Online,
}

impl BuiltInProfile {
    const ALL: [Self; 3] = [Self::WorkspaceWrite, Self::ReadOnly, Self::Online];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::WorkspaceWrite => "workspace-write",
            Self::ReadOnly => "read-only",
            Self::Online => "online",
        }
    }

    pub(crate) fn named(name: &OsStr) -> Option<Self> {
        Self::ALL.into_iter().find(|profile| name == profile.name())
    }

    fn description(self) -> &'static str {
        match self {
            Self::WorkspaceWrite => "Writes the workspace and a private home. The default.",
            Self::ReadOnly => "Reads the workspace. Nothing that it writes is kept.",
            Self::Online => "The default, and any public host on ports 80 and 443.",
        }
    }

    pub(crate) fn workspace_rule(self) -> (Access, Origin) {
        match self {
            Self::WorkspaceWrite => {
                (Access::Write, Origin::BuiltIn("the workspace, in profile workspace-write"))
            }
            Self::ReadOnly => (Access::Read, Origin::BuiltIn("the workspace, in profile read-only")),
            Self::Online => (Access::Write, Origin::BuiltIn("the workspace, in profile online")),
        }
    }
}

/// A profile with all that it extends.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    /// What only the user can have written.
    pub(crate) trusted: Profile,
    /// All from the first file that came with a repository or that a Session could have written.
    pub(crate) narrowing: Profile,
    pub(crate) base: BuiltInProfile,
    /// Each file that was read, with its digest.
    pub(crate) sources: Vec<(PathBuf, String)>,
    /// Where in `sources` `narrowing` begins. With one, `narrowing` is what named `base`.
    pub(crate) first_narrowing: Option<usize>,
}

impl Chain {
    /// Follows `extends` from `first`, whose relative file names start at `folder`.
    pub(crate) fn follow(
        context: Context,
        first: Option<&(std::ffi::OsString, Origin)>,
        folder: &Path,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut chain = Self::default();
        let (mut next, mut folder) = (first.cloned(), folder.to_owned());
        while let Some((name, origin)) = next.take() {
            if let Some(base) = BuiltInProfile::named(&name) {
                chain.base = base;
                if base == BuiltInProfile::Online {
                    chain.inherit(Profile { network: vec![(everywhere(), origin)], ..Profile::default() });
                }
                break;
            }
            let file = if chain.first_narrowing.is_some() {
                find_beside(context, &name, &folder)
            } else {
                find(context, &name, &folder)
            };
            let file = file.and_then(|file| chain.check_next(file));
            let document = file.and_then(|file| Ok((Document::read(context.host, &file)?, file)));
            let Some((document, file)) = diagnostics.keep(&origin, document) else { break };
            // A file that was cut to nothing must not pass for a profile with no restrictions.
            if document.is_blank() {
                diagnostics.push(
                    &origin,
                    Problem::new(
                        format!("{} is empty", file.display()),
                        "for a profile with no rules, write {}",
                    ),
                );
            }
            let Some(object) = document.parse(diagnostics) else { break };
            let mut profile = Profile::read(&document, &object, diagnostics);

            next = profile.extends.take();
            folder = file.parent().unwrap_or(&file).to_owned();
            if context.session_could_write(&file) || is_in_repository_folder(context, &file) {
                chain.first_narrowing.get_or_insert(chain.sources.len());
            }
            chain.sources.push((file, document.digest.clone()));
            if chain.rule_count() + profile.rule_count() > MAX_RULES {
                diagnostics.push(&document.origin(&object), too_many_rules());
                return Self::default();
            }
            chain.inherit(profile);
        }
        chain
    }

    fn inherit(&mut self, parent: Profile) {
        if self.first_narrowing.is_some() { &mut self.narrowing } else { &mut self.trusted }.inherit(parent);
    }

    /// The profile with this file `name` in the work tree at `root`, if it has one.
    pub(crate) fn of_repository(
        context: Context,
        root: &Path,
        name: &OsStr,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let file = root.join(REPOSITORY_PROFILES).join(name);
        let origin = Origin::BuiltIn("a repository's profile");
        let resolved = diagnostics.keep(&origin, context.resolve(&file))?;
        let is_present = resolved.entry != Entry::Missing && !is_state(&resolved.path, &context.facts.state);
        is_present.then(|| Self::follow(context, Some(&(file.into(), origin)), root, diagnostics))
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().map(|(file, _)| file)
    }

    pub(crate) fn rule_count(&self) -> usize {
        self.trusted.rule_count() + self.narrowing.rule_count()
    }

    fn check_next(&self, file: PathBuf) -> Result<PathBuf, Problem> {
        if let Some(start) = self.files().position(|seen| *seen == file) {
            let cycle: Vec<_> =
                self.files().skip(start).chain([&file]).map(|it| it.display().to_string()).collect();
            let message = format!("these profiles extend each other in a cycle: {}", cycle.join(" -> "));
            return Err(Problem::new(message, "make one of them extend workspace-write or read-only"));
        }
        if self.sources.len() == MAX_CHAIN_LENGTH {
            let message = format!("more than {MAX_CHAIN_LENGTH} profiles extend each other");
            return Err(Problem::new(message, "merge some of them"));
        }
        Ok(file)
    }
}

/// Whether `file` is among the profiles of any repository, not only the current one.
fn is_in_repository_folder(context: Context, file: &Path) -> bool {
    !is_state(file, &context.facts.state)
        && file.ancestors().any(|folder| folder.ends_with(REPOSITORY_PROFILES))
}

/// The user's folder comes first, so that a repository cannot put its own profile in place of the user's.
fn folders(facts: &Facts) -> [(ProfileSource, PathBuf); 2] {
    [
        (ProfileSource::User, facts.state.join(USER_PROFILES)),
        (ProfileSource::Repository, facts.workspace.checkout().join(REPOSITORY_PROFILES)),
    ]
}

/// An error quotes the line that it is about, so a profile that is not the user's must not choose what is read.
fn find_beside(context: Context, name: &OsStr, folder: &Path) -> Result<PathBuf, Problem> {
    let name = Path::new(name);
    let name = name.strip_prefix(".").unwrap_or(name);
    if name.file_name() != Some(name.as_os_str()) {
        let message = "a repository's profile can extend only a built-in profile, or one in its own folder";
        return Err(Problem::new(message, "name one of those"));
    }
    let file = folder.join(name);
    let has_extension = name.extension().is_some_and(|extension| extension == "jsonc");
    Ok(context.resolve_trusted(&if has_extension { file } else { file.with_added_extension("jsonc") })?.path)
}

/// As opposed to a profile's name.
pub fn names_a_file(profile: &Path) -> bool {
    profile.as_os_str().as_bytes().contains(&b'/')
        || profile.extension().is_some_and(|it| it == "jsonc" || it == "json")
}

fn find(context: Context, name: &OsStr, folder: &Path) -> Result<PathBuf, Problem> {
    let path = Path::new(name);
    if names_a_file(path) {
        let file = context.absolute(path, folder);
        if is_reserved(&file) {
            return Err(Problem::new(
                format!("{} is not a file", file.display()),
                "save the profile to a file",
            ));
        }
        return Ok(context.resolve_trusted(&file)?.path);
    }
    for (_, folder) in folders(context.facts) {
        let file = folder.join(path).with_added_extension("jsonc");
        if !name.is_empty() && context.resolve(&file)?.entry != Entry::Missing {
            return Ok(context.resolve_trusted(&file)?.path);
        }
    }
    let known = list_profiles(context.host, context.facts);
    let suggestion = match nearest(&name.to_string_lossy(), known.iter().map(|profile| &profile.name)) {
        Some(name) => format!("did you mean {name:?}?"),
        None => "`maia policy list` shows the names; for a file, write a path such as ./NAME".into(),
    };
    Err(Problem::new(format!("there is no profile named {name:?}"), suggestion))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedProfile {
    pub name: String,
    pub source: ProfileSource,
    pub file: Option<String>,
    pub description: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ProfileSource {
    BuiltIn,
    User,
    Repository,
}

/// Every profile that has a name, in the order in which a name is looked up.
pub fn list_profiles(host: &dyn Host, facts: &Facts) -> Vec<ListedProfile> {
    let context = Context { host, facts };
    let mut profiles = Vec::from(BuiltInProfile::ALL.map(|profile| ListedProfile {
        name: profile.name().into(),
        source: ProfileSource::BuiltIn,
        file: None,
        description: Some(profile.description().into()),
    }));
    let describe = |file: &Path| {
        let ignored = &mut Diagnostics::default();
        let document = Document::read(host, &context.resolve_trusted(file).ok()?.path).ok()?;
        Profile::read(&document, &document.parse(ignored)?, ignored).description
    };
    for (source, folder) in folders(facts) {
        let Ok(resolved) = context.resolve_trusted(&folder) else { continue };
        let mut files: Vec<_> =
            host.list(&resolved.path).into_iter().flatten().map(|name| folder.join(name)).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonc"));
        files.sort();
        profiles.extend(files.iter().map(|file| ListedProfile {
            name: file.file_stem().unwrap_or_default().to_string_lossy().into(),
            source,
            file: Some(file.display().to_string()),
            description: describe(file),
        }));
    }
    profiles
}
