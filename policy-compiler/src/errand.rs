//! The plan for a command of the Node's own: git, on files that a Session has had its hands on.

use std::collections::BTreeMap;
use std::path::Path;

use maia_plan::{Bytes, Limits, Plan, base};
use serde::{Deserialize, Serialize};

use crate::file_rules::{FileRules, Private, system_rules, tree_of};
use crate::host::{Facts, Host};
use crate::mounts;
use crate::resolve::Context;
use crate::tree::{Access, Role, Rule};

/// No profile has a say in it, and it has no network.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Errand {
    /// All that it sees beside the system. The paths are free of links.
    pub reach: Vec<(Bytes, Access)>,
    pub folder: Bytes,
    pub environment: Vec<(Bytes, Bytes)>,
}

impl Errand {
    pub fn plan(self, host: &dyn Host, facts: &Facts, limits: Limits) -> Plan {
        let context = Context { host, facts };
        let mut tree = tree_of(&system_rules(context));
        let named = facts.named_files.iter().filter_map(|file| context.resolve_trusted(file).ok());
        let (named, links): (Vec<_>, Vec<_>) = named.map(|it| ((it.path, Access::Read), it.links)).unzip();
        for (path, access) in
            self.reach.into_iter().map(|(path, access)| (path.0.into(), access)).chain(named)
        {
            tree.add(path, Rule::built_in(access, Role::Plain, "the Node's errand"));
        }
        let private = BTreeMap::from_iter(base::SCRATCH_FOLDERS.iter().map(|it| (it.into(), Private::Tmp)));
        let links = links.into_iter().flatten().map(|link| (link.path, link.target)).collect();
        let files = FileRules { tree, private, links, protections: Default::default() };
        let settings = Path::new(base::OWN_FOLDER).join("gitconfig");
        let own = [
            ("PATH", Path::new("/usr/local/bin:/usr/bin:/bin")),
            ("HOME", Path::new("/tmp")),
            ("GIT_CONFIG_SYSTEM", &settings),
        ];
        Plan {
            terminal: Vec::new(),
            provisions: Default::default(),
            mounts: mounts::lay_out(context, &files, "{}"),
            network: Default::default(),
            limits,
            environment: own
                .map(|(name, value)| (name.into(), value.into()))
                .into_iter()
                .chain(self.environment)
                .collect(),
            folder: self.folder.0.into(),
            report: String::new(),
            summary: String::new(),
            vacancies: Vec::new(),
            wishes: Default::default(),
            git_fallback: None,
        }
    }
}
