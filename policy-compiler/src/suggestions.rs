//! Turns the paths that a command missed into the few flags that would give them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use maia_plan::MountKind;
use maia_plan::watched::Miss;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compile::Policy;
use crate::credentials::Credentials;
use crate::explain::{Operation, Verdict};
use crate::flags::spell_flag;
use crate::host::{Entry, Facts, Host, belongs_to_system, is_reserved, workspace_objection};
use crate::paths::check_grant;
use crate::resolve::Context;
use crate::tree::{Access, Role};

/// In one question.
pub const MOST_MISSES: usize = 4096;
/// Each is searched for credentials. Those that need no warning come first.
const MOST_GROUPS: usize = 64;
const MOST_EXAMPLES: usize = 3;

/// Folders that hold many programs' files, in the home and on the host. No flag is widened to one of them.
const CROWDED_IN_HOME: &[&str] = &[".cache", ".config", ".local", ".local/share", ".local/state"];
const CROWDED: &[&str] = &["/home", "/media", "/mnt", "/srv", "/var/cache", "/var/lib", "/var/log"];
/// What the C library and Python try in passing, and do without.
const INCIDENTAL: &[&str] = &["/run/nscd", "/run/systemd", "/run/dbus", "/run/avahi-daemon", "/var/lib/sss"];
const BYTECODE: &str = "__pycache__";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suggestions {
    /// At most 64.
    pub items: Vec<Suggestion>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    /// Holds all the paths that this is about.
    pub path: String,
    pub wants_to_write: bool,
    /// Otherwise it was only read-only.
    pub is_hidden: bool,
    pub count: usize,
    pub examples: Vec<String>,
    /// Null where no flag can give it. Then `warning` says why.
    pub flag: Option<String>,
    /// What to know before granting it.
    pub warning: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Caution {
    None,
    Credentials,
    Socket,
    /// No flag helps.
    Barred(String),
}

/// Paths that one flag can give.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    caution: Caution,
    top: PathBuf,
    wants_to_write: bool,
}

impl Policy {
    /// Leaves out what the Session could have had, and what the host does not have either.
    pub fn suggest(&self, host: &dyn Host, facts: &Facts, misses: &[Miss]) -> Suggestions {
        let context = Context { host, facts };
        let credentials = &Credentials::find(context);
        let mut groups: BTreeMap<Group, BTreeMap<PathBuf, PathBuf>> = BTreeMap::new();
        let placed: Vec<_> =
            misses.iter().filter_map(|miss| self.place(context, credentials, miss)).collect();
        // Programs look at each folder on the way to a file, and granting the file gives them those.
        let passed: BTreeSet<_> =
            placed.iter().flat_map(|(_, path, _)| path.ancestors().skip(1).map(Path::to_owned)).collect();
        for (group, missed, needed) in
            placed.into_iter().filter(|(group, path, _)| group.wants_to_write || !passed.contains(path))
        {
            groups.entry(group).or_default().insert(missed, needed);
        }
        let mut items: Vec<_> = groups
            .into_iter()
            .take(MOST_GROUPS)
            .map(|(group, paths)| self.sum_up(credentials, group, &paths))
            .collect();
        let written = items.iter().filter(|it| it.wants_to_write && it.warning.is_none());
        let written: Vec<_> = written.map(|it| PathBuf::from(&it.path)).collect();
        // At a tie the read would win, and so undo the write.
        items.retain(|it| {
            it.wants_to_write
                || it.warning.is_some()
                || !written.iter().any(|above| Path::new(&it.path).starts_with(above))
        });
        Suggestions { items }
    }

    /// Also returns the path that was missed, and the one that must be granted for it.
    fn place(
        &self,
        context: Context,
        credentials: &Credentials,
        miss: &Miss,
    ) -> Option<(Group, PathBuf, PathBuf)> {
        let wanted = context.absolute(miss.path.as_path(), &context.facts.folder);
        let found = context.resolve(&wanted).ok().filter(|_| !wanted.starts_with("/proc"))?;
        let is_incidental = INCIDENTAL.iter().any(|it| found.path.starts_with(it))
            || found.path.iter().any(|it| it == BYTECODE);
        let is_socket = matches!(found.entry, Entry::Endpoint { .. });
        // A flag must name a link that the Session lacks, or it would give the target and still no way to it.
        let leads_there =
            |path: &PathBuf| context.resolve_trusted(path).is_ok_and(|it| it.path == found.path);
        let spelled = self.resolve_inside(context, &wanted).ok().map(|it| it.path).filter(leads_there);
        let (path, wants_to_write) =
            (spelled.unwrap_or(found.path.clone()), miss.wants_to_write || is_socket);
        let needed = match found.entry {
            _ if is_incidental => return None,
            Entry::Missing => {
                path.parent().filter(|parent| wants_to_write && context.exists(parent))?.to_owned()
            }
            _ => path.clone(),
        };
        let operation = if wants_to_write { Operation::Write } else { Operation::Read };
        // The folders on the way to a grant are there, though with nothing else in them.
        let is_on_the_way = !wants_to_write
            && self.plan.mounts.iter().any(|it| it.kind != MountKind::Hide && it.path.starts_with(&path));
        let is_own = self.files.private.contains_key(&needed)
            || self.files.tree.access(&path) > Access::Deny
            || is_reserved(&path);
        let (verdict, ..) = self.judge(operation, &path);
        if verdict == Verdict::Allowed || is_on_the_way || (verdict == Verdict::Private && is_own) {
            return None;
        }

        let access = if wants_to_write { Access::Write } else { Access::Read };
        let restriction = [&path, &found.path].into_iter().filter_map(|it| self.files.tree.decide(it)).find(
            |(at, rule)| {
                (rule.access == Access::Deny && !self.files.private.contains_key(*at))
                    || rule.role == Role::Protected
            },
        );
        let refusal = context.resolve(&needed).and_then(|it| check_grant(context, access, &it)).err();
        let top = needed.ancestors().take_while(|it| !self.is_crowded(context, it)).last();
        let (caution, top) = match (restriction, refusal, top) {
            (Some((at, rule)), ..) => {
                (Caution::Barred(format!("the rule for {} decides ({})", at.display(), rule.origin)), at)
            }
            _ if is_reserved(&path) => (
                Caution::Barred("no flag gives the host's /dev or /sys".into()),
                path.ancestors().take_while(|it| is_reserved(it)).last()?,
            ),
            (_, Some(problem), _) => (Caution::Barred(problem.message), &*needed),
            (.., None) => {
                (Caution::Barred("it holds too much else: use a folder of its own in there".into()), &*needed)
            }
            _ if is_socket => (Caution::Socket, &*needed),
            (.., Some(top)) if credentials.are_around(&needed) => (Caution::Credentials, top),
            (.., Some(top)) => (Caution::None, top),
        };
        let group = Group { caution, top: top.into(), wants_to_write };
        Some((group, path, needed))
    }

    fn is_crowded(&self, Context { facts, .. }: Context, folder: &Path) -> bool {
        workspace_objection(folder, &[&facts.home], &facts.state).is_some()
            || (facts.workspace.root.starts_with(folder) && folder != facts.workspace.root)
            || (belongs_to_system(folder) && folder.components().count() < 3)
            || CROWDED.iter().any(|it| folder == Path::new(it))
            || CROWDED_IN_HOME.iter().any(|it| folder == facts.home.join(it))
    }

    fn sum_up(
        &self,
        credentials: &Credentials,
        group: Group,
        paths: &BTreeMap<PathBuf, PathBuf>,
    ) -> Suggestion {
        let Group { caution, top, wants_to_write } = group;
        let holds_all = |above: &&Path| paths.values().all(|path| path.starts_with(above));
        let path = paths.values().next().and_then(|first| first.ancestors().find(holds_all)).unwrap_or(&top);
        let name = if wants_to_write { Access::Write } else { Access::Read }.name();
        let flag =
            (!matches!(caution, Caution::Barred(_))).then(|| spell_flag(name, &path.to_string_lossy()));
        let warning = match caution {
            Caution::Barred(why) => Some(why),
            Caution::Socket => Some("a socket gives control of the service behind it".into()),
            Caution::None if !credentials.are_beneath(path) => None,
            Caution::None | Caution::Credentials => Some("it may hold credentials".into()),
        };
        Suggestion {
            path: path.display().to_string(),
            wants_to_write,
            is_hidden: paths.keys().any(|it| self.files.tree.access(it) == Access::Deny),
            count: paths.len(),
            examples: paths.keys().take(MOST_EXAMPLES).map(|it| it.display().to_string()).collect(),
            flag,
            warning,
        }
    }
}
