//! The one path by which a Session is launched.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use maia_api::network::Allowance;
use maia_api::session::Enforcement;
use maia_api::{Code, Error};
use maia_keeper::{Adopt, Purpose, StandIn, to_error};
use maia_plan::agent::{Access, Account};
use maia_plan::{Bytes, Command, Limits, MountKind, Wishes};
use maia_sandbox::Watch;
use maia_supervisor_protocol::visit::{self, Hello};
use maia_supervisor_protocol::{Holder, Launch, Launched, Outcome, Work};

use super::{Launches, control_groups, limited, private_git, writable};
use crate::policies::{Policies, Situation};
use crate::publish::take_ports;
use crate::sandboxes::Sandbox;
use crate::storage::{WorkspaceStore, digest};
use crate::streams::Wiring;

/// For a background Session's caller to get its answer. Its command is not worth waiting for, as a short one is.
const BACKGROUND_START: Duration = Duration::from_millis(5);

/// Of the paths that a Session can write to, whose volumes are watched.
const MOST_WATCHED: usize = 64;

impl Launches {
    /// On success the Session's keeper has what was `passed` for it.
    pub(crate) fn launch(
        &mut self,
        policies: &mut Policies,
        launch: Launch,
        passed: &mut Vec<OwnedFd>,
    ) -> Result<Outcome, Error> {
        let is_background = matches!(launch.holder, Holder::Keeper { .. });
        let launched = self.start_command(policies, launch, passed);
        if let Ok(sandboxes) = &mut self.sandboxes {
            sandboxes.restock();
            if is_background {
                sandboxes.pool.hurry(BACKGROUND_START);
            }
        }
        launched
    }

    fn start_command(
        &mut self,
        policies: &mut Policies,
        launch: Launch,
        passed: &mut Vec<OwnedFd>,
    ) -> Result<Outcome, Error> {
        let Launch { session, note, caller, work, arguments, holder } = launch;
        let sandboxes = self.sandboxes.as_mut().map_err(|error| error.clone())?;
        let situation = policies.situate(&caller)?;
        let (place, Situation { facts, user }) = (situation.place(), situation);
        let (plan, purpose) = match work {
            Work::Session { flags, is_recorded, seat, busy } => {
                let plan = policies.plan(&caller, &facts, &flags)?;
                if let Some(account) =
                    plan.provisions.account.as_ref().filter(|it| seat.as_ref() != Some(&it.id))
                {
                    return Ok(Outcome::Unseated(account.id.clone()));
                }
                if plan.wishes != Wishes::default() && !is_recorded {
                    return Ok(Outcome::Wishes(place, plan.wishes.clone()));
                }
                let is_shared =
                    |it: &Bytes| *it == place.workspace && writable(&plan).any(|path| path == it.as_path());
                let notice = busy
                    .into_iter()
                    .find(|(it, _)| place.git.is_some() && is_shared(it))
                    .map(|(_, text)| text);
                let git_fallback = plan.git_fallback.clone();
                (plan, Purpose::Session { is_recorded, notice, git_fallback })
            }
            Work::Errand(errand) => {
                let limits = Limits {
                    group: self.default_limits.group.filter(|_| self.tree.is_ok()),
                    ..self.default_limits
                };
                (policies.plan_errand(&caller, &facts, errand, limits), Purpose::Errand)
            }
        };
        let run = match &holder {
            Holder::Caller { .. } => 1,
            Holder::Keeper { run, recorded, .. }
                if recorded.place == place && recorded.policy == plan.report =>
            {
                *run
            }
            Holder::Keeper { .. } => {
                let message = "the policy changed while the Session was starting";
                return Err(Error::new(
                    Code::Failed,
                    message,
                    "`maia session start` runs it with the new one",
                ));
            }
        };
        let limited = limited(&self.tree, &plan)?;
        let (published, listeners): (_, Vec<_>) = take_ports(&plan.network)?.into_iter().unzip();
        let is_session = matches!(purpose, Purpose::Session { .. });
        is_session.then(|| policies.note_launch(&facts, &plan)).transpose()?;
        // A worktree of Maia's shares its checkout's home, and so its packages.
        let store = WorkspaceStore::new(&self.home, facts.workspace.checkout());
        let (kept, layers) = (store.home(plan.provisions.has_home_apart), store.layers());
        if plan.mounts.iter().any(|mount| mount.kind == MountKind::Kept) {
            store.make_home(&kept, user).map_err(Error::during("make the private home"))?;
        }
        // Only opened: the key is never in this process's memory, nor in that of a sandbox forked from it.
        let gateway = plan.provisions.account.as_ref().filter(|it| matches!(it.access, Access::Gateway(_)));
        let key = gateway.map(|it| File::open(self.home.keys().join(&it.id)).map(OwnedFd::from)).transpose();
        let key =
            key.map_err(Error::during("open the Connection's key (`maia login gateway` stores it again)"))?;
        let stand_in = gateway.map(|_| StandIn {
            token: format!("maia-{:032x}", maia_api::random()),
            patience: self.settings.agent_patience,
        });

        let watch = if matches!(holder, Holder::Caller { watches_files: true, .. }) {
            Watch::Files
        } else {
            Watch::Refusals
        };
        let git = private_git(&self.home, &place);
        let furnishing =
            maia_sandbox::Launch { plan: plan.clone(), user, kept, layers, layer_name: digest, git };
        let Sandbox { id, keeper, furnished, views } = if is_session {
            sandboxes.take(furnishing, watch)
        } else {
            sandboxes.furnish(furnishing, watch)
        }?;
        if let Some((tree, limits)) = limited.filter(|_| plan.limits.group != self.default_limits.group) {
            tree.limit(&id.to_string(), &limits.into()).map_err(to_error)?;
        }

        let wiring =
            Wiring::new(&holder, std::mem::take(passed), |file| sandboxes.launcher.view_input(file, user))?;
        let Wiring { manner, streams, for_command, for_keeper } = wiring;
        let mut environment = plan.environment.clone();
        environment.push(("MAIA_SESSION".into(), session.to_string().into()));
        for (name, it) in plan.provisions.token_variables.iter().zip(stand_in.iter().cycle()) {
            environment.push(((*name).into(), it.token.clone().into()));
        }
        let command = Command { arguments, environment, inherited: caller.inherited, streams };
        furnished
            .start(command, manner, &Vec::from_iter(for_command.iter().map(AsFd::as_fd)))
            .map_err(to_error)?;

        let parents = limited.map(|(tree, _)| control_groups(tree)).unwrap_or_default();
        let enforcement = Enforcement {
            landlock_abi: facts.landlock_abi,
            uid: policies.users.ids(user).0,
            control_groups: parents.iter().map(|parent| format!("{parent}/{id}")).collect(),
            limits: plan.limits.into(),
            network: plan.network.allow.iter().map(Allowance::planned).collect(),
        };
        let accounts = self.home.path().join(Account::FOLDER);
        let hosts_own = writable(&plan).filter(|path| !path.starts_with(&accounts));
        let tripwire = is_session.then(|| policies.findings.census.get_mut().tripwire(hosts_own)).flatten();
        let writable = writable(&plan).take(MOST_WATCHED).map(Bytes::from).collect();
        let (version, started_at) = (visit::VERSION, None);
        let hello = Hello { version, session, run, place, enforcement, writable, note, started_at };
        let (ports, proxy, summary_bytes) =
            (plan.network.ports(), self.settings.upstream_proxy.clone(), plan.summary.len() as u64);
        let (view_count, has_tripwire) = (views.len(), tripwire.is_some());
        let (terminal, executor) = if let Holder::Keeper { terminal, executor, .. } = holder {
            (terminal, executor)
        } else {
            (None, None)
        };
        let adopt = Adopt {
            hello,
            manner,
            ports,
            published,
            proxy,
            summary_bytes,
            view_count,
            has_tripwire,
            purpose,
            rights: plan.terminal.clone(),
            terminal,
            executor,
            stand_in,
        };
        let others =
            tripwire.iter().flatten().chain(&key).chain(&listeners).chain(&for_keeper).map(AsFd::as_fd);
        let for_keeper = Vec::from_iter(views.iter().map(AsFd::as_fd).chain(others));
        keeper.send(&adopt, &for_keeper).map_err(Error::during("reach the Session's keeper"))?;
        Ok(Outcome::Launched(
            Launched { sandbox: id, hello: adopt.hello, policy: plan.report.clone() }.into(),
        ))
    }
}
