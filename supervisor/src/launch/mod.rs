//! What launches need for as long as the Node runs: the control groups, the authority and the prepared sandboxes.

mod command;

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use maia_api::{Caller, Error, Home};
use maia_keeper::{Confinement, to_error};
use maia_plan::{Bytes, GroupLimits, Limits, LiveLimits, MountKind, Plan};
use maia_policy_compiler::{Flags, Settings};
use maia_sandbox::cgroups::Tree;
use maia_sandbox::{Authority, Launcher, Watch, wall};
use maia_supervisor_protocol::{Foreseen, Forgotten, GitPlace, Place, Resolved, SandboxId};

use crate::keepers::Keepers;
use crate::policies::Policies;
use crate::pool::Pool;
use crate::sandboxes::Sandboxes;
use crate::spawner::{Grouping, Kind, Spawner};
use crate::storage::{WorkspaceStore, digest};

/// A Node starts even on a host that cannot launch, so that it can say why.
pub(crate) struct Launches {
    home: Home,
    keepers: Keepers,
    pub(crate) tree: Result<Tree, Error>,
    default_limits: Limits,
    settings: Settings,
    pub(crate) authority: Result<Authority, Error>,
    pub(crate) sandboxes: Result<Sandboxes, Error>,
}

impl Launches {
    pub(crate) fn start(
        home: &Home,
        keepers: Keepers,
        tree: Result<Tree, Error>,
        policies: &mut Policies,
        settings: Settings,
    ) -> Self {
        tree.iter().for_each(|tree| tree.sweep(|name| keepers.has(name)));
        let default_limits = policies.default_limits();
        let authority = Authority::acquire().map_err(to_error);
        let sandboxes = authority.clone().and_then(|authority| {
            wall::abi().map_err(to_error)?;
            policies.has_fuse = maia_sandbox::mount_fuse().is_ok();
            let keeper_user = policies.users.draw_from(&authority)?;
            let spawner = Spawner {
                authority: authority.clone(),
                confinement: Confinement::new(keeper_user).map_err(to_error)?,
                view_confinement: maia_git::Confinement::new().map_err(to_error)?,
                keepers: &keepers,
                tree: tree.as_ref().ok(),
                default_limits,
            };
            let spawner = spawner.start().map_err(Error::during("start the spawner"))?;
            let grouping = if tree.is_ok() { Grouping::Limited } else { Grouping::Unlimited };
            let usual = Kind { grouping, watch: Watch::Refusals };
            Sandboxes::new(Launcher::new(authority), Pool::new(spawner, usual))
        });
        Self { home: home.clone(), keepers, tree, default_limits, settings, authority, sandboxes }
    }

    /// Refuses all that a launch would refuse before it takes a sandbox.
    pub(crate) fn resolve(
        &self,
        policies: &mut Policies,
        caller: &Caller,
        flags: &Flags,
    ) -> Result<Foreseen, Error> {
        self.sandboxes.as_ref().map_err(Clone::clone)?;
        let situation = policies.situate(caller)?;
        let plan = policies.plan(caller, &situation.facts, flags)?;
        limited(&self.tree, &plan)?;
        let resolved = Resolved { place: situation.place(), policy: plan.report.clone() };
        Ok(Foreseen {
            resolved,
            limits: plan.limits.into(),
            wishes: plan.wishes.clone(),
            writes_workspace: writable(&plan).any(|path| path == situation.facts.workspace.root),
            account: plan.provisions.account.clone(),
            permission: plan.provisions.permission,
            consulted: caller.consulted.take(),
        })
    }

    pub(crate) fn limit(&self, sandbox: SandboxId, limits: &LiveLimits) -> Result<(), Error> {
        let (tree, name) = (self.tree.as_ref().map_err(Clone::clone)?, sandbox.to_string());
        if let Some((limit, in_use)) = limits.memory_bytes.zip(tree.meters(&name).memory_bytes())
            && limit < in_use
        {
            let message = format!(
                "the Session holds {} MiB, so that limit would kill one of its processes",
                in_use.div_ceil(1 << 20)
            );
            return Err(Error::invalid(message, "ask for more than that, or stop it first"));
        }
        tree.limit(&name, limits).map_err(to_error)
    }

    /// Under root its files are another user's, so control cannot remove them.
    pub(crate) fn forget(&self, place: &Place, what: Forgotten) {
        let private = private_git(&self.home, place);
        let folders = match (what, &place.git) {
            (Forgotten::All, _) => vec![private],
            (Forgotten::Gone(folders), _) => {
                let gone =
                    folders.iter().map(Bytes::as_path).filter(|it| it.try_exists().is_ok_and(|is| !is));
                gone.flat_map(|folder| maia_sandbox::git_stores(&private, folder, digest)).collect()
            }
            (Forgotten::Rebase, None) => Vec::new(),
            (Forgotten::Rebase, Some(GitPlace { own, common })) => {
                let Ok(store) = maia_sandbox::git_store(&private, common.as_path(), digest) else { return };
                let own = store.join(own.as_path().strip_prefix(common.as_path()).unwrap_or("".as_ref()));
                ["rebase-merge", "rebase-apply", "sequencer"].map(|name| own.join(name)).into()
            }
        };
        folders.into_iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    }

    /// The spawner that would have removed its groups may have been killed.
    pub(crate) fn tidy(&self, sandbox: SandboxId) {
        self.tree.iter().for_each(|tree| tree.remove(&sandbox.to_string()));
    }

    pub(crate) fn finish(self, running: Vec<SandboxId>, stopper: Option<BorrowedFd>) {
        let is_left_to_spawner = self.sandboxes.is_ok_and(|it| it.pool.finish(running, stopper));
        if let (false, Ok(tree)) = (is_left_to_spawner, self.tree) {
            tree.close(|name| self.keepers.has(name));
        }
    }
}

fn private_git(home: &Home, Place { workspace, checkout, .. }: &Place) -> PathBuf {
    match workspace == checkout {
        true => WorkspaceStore::new(home, workspace.as_path()).git(),
        false => home.snapshots(workspace.as_path()).join("private"),
    }
}

fn writable(plan: &Plan) -> impl Iterator<Item = &Path> {
    plan.mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Write { .. })).map(|mount| &*mount.path)
}

fn limited<'a>(tree: &'a Result<Tree, Error>, plan: &Plan) -> Result<Option<(&'a Tree, GroupLimits)>, Error> {
    plan.limits.group.map(|limits| Ok((tree.as_ref().map_err(Clone::clone)?, limits))).transpose()
}

pub(crate) fn control_groups(tree: &Tree) -> Vec<String> {
    tree.paths().map(|path| path.display().to_string()).collect()
}
