//! Turns the rules into the fewest mounts that enforce them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use maia_plan::{Mount, MountKind, Origin, ReadView, Reader, Site, SocketWall, base};

use crate::file_rules::{FileRules, Private};
use crate::host::{Entry, Identity, belongs_to_system, is_in_system_folder, is_reserved, is_system_folder};
use crate::resolve::Context;
use crate::tree::{Access, Role, Rule};

/// From this ABI, Landlock governs connecting to a Unix socket by its path.
const LANDLOCK_SOCKET_ABI: u32 = 9;

/// Something to put at a path.
enum Item<'a> {
    Rule(&'a Rule),
    Private(Private),
    Link(&'a Path),
    File(&'a [u8]),
}

/// What is showing at a path, as the walk passes through it.
#[derive(Clone, Copy, PartialEq)]
enum Showing {
    /// The root, or a scaffold.
    Nothing,
    Private,
    /// The host's files. `owner` is whom the Session stands in for, and `mount` an index into the result.
    Host {
        access: Access,
        owner: Option<u32>,
        mount: Option<usize>,
    },
    /// A [`MountKind::Hide`], which becomes a scaffold if something is granted in it.
    Hidden {
        mount: usize,
    },
}

pub(crate) fn lay_out(context: Context, files: &FileRules, report: &str) -> Vec<Mount> {
    let report_path = Path::new(base::OWN_FOLDER).join("policy.json");

    // Later sources win a path.
    let mut items = BTreeMap::new();
    items.extend(files.links.iter().map(|(path, target)| (&**path, Item::Link(target))));
    items.extend(context.facts.stand_ins.iter().map(|(path, contents)| (&**path, Item::File(contents))));
    items.insert(&report_path, Item::File(report.as_bytes()));
    items.extend(files.tree.iter().map(|(path, rule)| (path, Item::Rule(rule))));
    items.extend(files.private.iter().map(|(path, private)| (&**path, Item::Private(*private))));

    let mut walk = Walk { context, mounts: Vec::new(), stack: Vec::new(), fixed: Vec::new() };
    for (path, item) in items {
        walk.stack.truncate(walk.stack.partition_point(|(above, _)| path.starts_with(above)));
        match item {
            Item::Rule(rule) if rule.access == Access::Deny => walk.deny(path, rule),
            Item::Rule(rule) => walk.grant(path, rule),
            Item::Private(private) => walk.private(path, private),
            Item::Link(target) => walk.link(path, target),
            Item::File(contents) => walk.file(path, contents, files.tree.decide(path).map(|(_, rule)| rule)),
        }
    }
    walk.fixed.extend(files.protections.links.iter().map(|link| &*link.path));
    walk.pin();
    walk.mounts
}

struct Walk<'a> {
    context: Context<'a>,
    mounts: Vec<Mount>,
    /// The mounts that hold the current path, outermost first.
    stack: Vec<(&'a Path, Showing)>,
    /// What must stay where it is, or the next Session would find it uncovered.
    fixed: Vec<&'a Path>,
}

impl<'a> Walk<'a> {
    fn showing(&self) -> Showing {
        self.stack.last().map_or(Showing::Nothing, |(_, showing)| *showing)
    }

    /// Adds a mount and returns its index.
    fn mount(&mut self, path: &'a Path, kind: MountKind, origin: Origin) -> usize {
        let site = match self.showing() {
            Showing::Nothing | Showing::Private => Site::Private,
            Showing::Hidden { mount } => {
                self.mounts[mount].kind = MountKind::Scaffold;
                Site::Private
            }
            Showing::Host { access: Access::Write, .. } => {
                self.fixed.push(path);
                Site::HostWritable
            }
            Showing::Host { .. } => Site::HostReadOnly,
        };
        self.mounts.push(Mount { path: path.into(), kind, site, origin });
        self.mounts.len() - 1
    }

    fn deny(&mut self, path: &'a Path, rule: &Rule) {
        // The base shows it whatever the rules say.
        if is_system_folder(path) && self.context.exists(path) {
            self.stack.push((path, Showing::Host { access: Access::Read, owner: None, mount: None }));
        }
        let Showing::Host { mount: holder, .. } = self.showing() else { return };
        if let Some(MountKind::Read(view)) = holder.map(|holder| &mut self.mounts[holder].kind) {
            let first_missing = path.ancestors().take_while(|it| !self.context.exists(it)).last();
            view.absent.extend(first_missing.map(PathBuf::from));
        }
        let mount = self.mount(path, MountKind::Hide, rule.origin.clone());
        self.stack.push((path, Showing::Hidden { mount }));
    }

    fn grant(&mut self, path: &'a Path, rule: &Rule) {
        let Rule { access, role, .. } = *rule;
        let entry = self.context.entry(path).unwrap_or(Entry::Missing);
        let is_public = matches!(role, Role::Base | Role::Public) || belongs_to_system(path);
        let stands_in =
            self.context.facts.identity == Identity::Unused && (access == Access::Write || !is_public);
        let owner = entry.owner().filter(|_| stands_in);

        if is_system_folder(path) && access == Access::Read {
            return self.stack.push((path, Showing::Host { access, owner: None, mount: None }));
        }
        let adds_nothing = match self.showing() {
            Showing::Host { access: shown, owner: shown_owner, .. } => {
                shown == access
                    && !matches!(role, Role::PackageCache | Role::Git)
                    && (owner.is_none() || owner == shown_owner)
            }
            _ => false,
        };
        // A bound can name a path that is not there. Outside a writable grant, nothing can come of it.
        if adds_nothing || entry.owner().is_none() {
            return;
        }
        let kind = match (access, role) {
            (_, Role::Git) => {
                let workspace = &self.context.facts.workspace;
                let made = workspace.made.as_ref().filter(|_| workspace.git_folder.as_deref() == Some(path));
                MountKind::Git(made.map(|made| made.own.clone()))
            }
            (Access::Write, _) => MountKind::Write { pinned: Vec::new() },
            (_, Role::Protected) if matches!(self.showing(), Showing::Host { access: Access::Write, .. }) => {
                MountKind::Protect
            }
            (_, Role::PackageCache) => MountKind::Layered,
            _ => {
                // Landlock's rights add up along a path, so beneath a writable folder it cannot be the wall.
                let is_writable = |showing: &Showing| {
                    matches!(showing, Showing::Private | Showing::Host { access: Access::Write, .. })
                };
                let landlock_suffices = self.context.facts.landlock_abi >= LANDLOCK_SOCKET_ABI
                    && !self.stack.iter().any(|(_, showing)| is_writable(showing));
                MountKind::Read(ReadView {
                    reader: if is_public { Reader::Anyone } else { Reader::Owner },
                    sockets: if landlock_suffices { SocketWall::Landlock } else { SocketWall::Mount },
                    absent: Vec::new(),
                })
            }
        };
        let mount = self.mount(path, kind, rule.origin.clone());
        self.stack.push((path, Showing::Host { access, owner, mount: Some(mount) }));
    }

    fn private(&mut self, path: &'a Path, private: Private) {
        match private {
            Private::Tmp => {}
            Private::KeptHome => drop(self.mount(path, MountKind::Kept, private.origin())),
            Private::ScratchHome => drop(self.mount(path, MountKind::Scratch, private.origin())),
        }
        self.stack.push((path, Showing::Private));
    }

    fn link(&mut self, path: &'a Path, target: &Path) {
        if !matches!(self.showing(), Showing::Host { .. }) && !is_in_system_folder(path) && !is_reserved(path)
        {
            self.mount(path, MountKind::Link(target.into()), Origin::BuiltIn("a link on the way to a grant"));
        }
    }

    /// A stand-in goes where the Session would have nothing or the system's file, not over a user's rule.
    fn file(&mut self, path: &'a Path, contents: &[u8], rule: Option<&Rule>) {
        let fits = match self.showing() {
            Showing::Nothing | Showing::Private => true,
            Showing::Hidden { .. } => false,
            Showing::Host { .. } => {
                rule.is_some_and(|rule| rule.role == Role::Base)
                    && matches!(self.context.entry(path), Ok(Entry::File { .. } | Entry::Link(_)))
            }
        };
        if fits || path.starts_with(base::OWN_FOLDER) {
            self.mount(path, MountKind::File(contents.into()), Origin::BuiltIn("written for the Session"));
        }
    }

    /// Pins each folder between a writable mount and what is fixed in it, and each fixed link.
    fn pin(&mut self) {
        let by_path: BTreeMap<&Path, usize> =
            self.mounts.iter().enumerate().map(|(at, it)| (&*it.path, at)).collect();
        let mut pins: BTreeMap<usize, BTreeSet<&Path>> = BTreeMap::new();
        for path in &self.fixed {
            let Some(holder) = path.ancestors().skip(1).find_map(|above| by_path.get(above)) else {
                continue;
            };
            let between = path.ancestors().take_while(|above| *above != self.mounts[*holder].path);
            let between = between.filter(|it| !by_path.contains_key(it) && self.context.exists(it));
            pins.entry(*holder).or_default().extend(between);
        }
        for (holder, paths) in pins {
            if let MountKind::Write { pinned } = &mut self.mounts[holder].kind {
                pinned.extend(paths.into_iter().map(PathBuf::from));
            }
        }
    }
}
