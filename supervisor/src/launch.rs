//! The one path by which a Session is launched.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use maia_api::{Code, Error, Exec, Home, Input, Output};
use maia_keeper::{Adopt, Confinement, to_error};
use maia_plan::{Limits, MountKind};
use maia_sandbox::cgroups::Tree;
use maia_sandbox::{Authority, Command, Launch, Launcher, Stream, wall};

use crate::keepers::{Keepers, SessionId};
use crate::policies::{Policies, Situation};
use crate::pool::{Pool, are_open};
use crate::sandboxes::{Sandbox, Sandboxes};
use crate::spawner::{Grouping, Spawner};
use crate::storage::{WorkspaceStore, digest};

/// A Node starts even on a host that cannot launch, so that it can say why.
pub(crate) struct Launches {
    home: Home,
    tree: Result<Tree, Error>,
    default_limits: Limits,
    pub(crate) authority: Result<Authority, Error>,
    pub(crate) sandboxes: Result<Sandboxes, Error>,
}

impl Launches {
    pub(crate) fn start(
        home: &Home,
        keepers: &Keepers,
        tree: Result<Tree, Error>,
        policies: &mut Policies,
    ) -> Self {
        let default_limits = policies.default_limits();
        let authority = Authority::acquire().map_err(to_error);
        let sandboxes = authority.clone().and_then(|authority| {
            wall::abi().map_err(to_error)?;
            let keeper_user = policies.users.draw_from(&authority)?;
            let spawner = Spawner {
                authority: authority.clone(),
                confinement: Confinement::new(keeper_user).map_err(to_error)?,
                keepers,
                tree: tree.as_ref().ok(),
                default_limits,
            };
            let spawner = spawner.start().map_err(Error::during("start the spawner"))?;
            let usual = if tree.is_ok() { Grouping::Limited } else { Grouping::Unlimited };
            Sandboxes::new(Launcher::new(authority), Pool::new(spawner, usual))
        });
        Self { home: home.clone(), tree, default_limits, authority, sandboxes }
    }

    /// On success the Session's keeper has `connection`, and answers on it.
    pub(crate) fn exec(
        &mut self,
        policies: &mut Policies,
        exec: Exec,
        connection: OwnedFd,
        passed: Vec<OwnedFd>,
    ) -> Result<(), Error> {
        let launched = self.launch(policies, exec, connection, passed);
        self.sandboxes.iter_mut().for_each(Sandboxes::restock);
        launched
    }

    fn launch(
        &mut self,
        policies: &mut Policies,
        exec: Exec,
        connection: OwnedFd,
        mut passed: Vec<OwnedFd>,
    ) -> Result<(), Error> {
        check_request(&exec, passed.len())?;
        let Exec { caller, flags, arguments, inherited, input, outputs } = exec;
        let sandboxes = self.sandboxes.as_mut().map_err(|error| error.clone())?;
        let Situation { facts, user } = policies.situate(&caller)?;
        let plan = policies.plan_launch(&caller, &facts, &flags)?;
        let limited = plan.limits.group.map(|limits| self.tree.as_ref().map(|tree| (tree, limits)));
        let limited = limited.transpose().map_err(Clone::clone)?;
        let store = WorkspaceStore::new(&self.home, &facts.workspace.root);
        if plan.mounts.iter().any(|mount| mount.kind == MountKind::Kept) {
            store.make_home(user).map_err(Error::during("make the private home"))?;
        }

        let launch = Launch {
            plan: plan.clone(),
            user,
            kept: store.home(),
            layers: store.layers(),
            layer_name: digest,
        };
        let Sandbox { id, keeper, furnished } = sandboxes.take(launch)?;
        if let Some((tree, limits)) = limited.filter(|_| plan.limits.group != self.default_limits.group) {
            tree.limit(&id.to_string(), &limits).map_err(to_error)?;
        }

        let view = (input == Input::PipeOrFile)
            .then(|| sandboxes.launcher.view_input(passed.remove(1).as_fd(), user))
            .flatten();
        let mut descriptors: Vec<_> = passed.iter().map(AsFd::as_fd).collect();
        let input = match (input, &view) {
            (_, Some(view)) => {
                descriptors[0] = view.as_fd();
                Stream::File
            }
            (Input::Null, _) => Stream::Null,
            (Input::Terminal, _) => Stream::Terminal,
            (Input::Pipe | Input::PipeOrFile, _) => Stream::Pipe,
        };
        let [output, error] = outputs.map(|output| match output {
            Output::Null => Stream::Null,
            Output::Terminal => Stream::Terminal,
            Output::Pipe => Stream::Pipe,
        });
        let mut environment = plan.environment.clone();
        environment.push(("MAIA_SESSION".into(), id.to_string().into()));
        let command = Command { arguments, environment, inherited, streams: [input, output, error] };
        // A request may have waited a long time. One that was given up must not act after its retry has.
        if !are_open([connection.as_fd()]) {
            return Err(Error::new(
                Code::InvalidInput,
                "the caller left before the command started",
                "keep the connection open, and silent, until it has",
            ));
        }
        furnished.start(command, &descriptors).map_err(to_error)?;

        let for_keeper: Vec<_> =
            [connection.as_fd()].into_iter().chain(view.as_ref().map(AsFd::as_fd)).collect();
        let adopt = Adopt { timeout: plan.limits.timeout };
        keeper.send(&adopt, &for_keeper).map_err(Error::during("reach the Session's keeper"))
    }

    pub(crate) fn control_groups(&self) -> Result<Vec<String>, Error> {
        let tree = self.tree.as_ref().map_err(Clone::clone)?;
        Ok(tree.paths().map(|path| path.display().to_string()).collect())
    }

    pub(crate) fn finish(self, running: Vec<SessionId>, stopper: Option<BorrowedFd>) {
        let is_left_to_spawner = self.sandboxes.is_ok_and(|it| it.pool.finish(running, stopper));
        if let (false, Ok(tree)) = (is_left_to_spawner, self.tree) {
            tree.close();
        }
    }
}

fn check_request(exec: &Exec, descriptors: usize) -> Result<(), Error> {
    let for_input = match exec.input {
        Input::Null | Input::Terminal => 0,
        Input::Pipe => 1,
        Input::PipeOrFile => 2,
    };
    let expected = for_input + exec.outputs.iter().filter(|output| **output == Output::Pipe).count();
    if descriptors != expected || exec.arguments.is_empty() {
        let next_step = format!("send a command, with {expected} descriptors for these streams");
        return Err(Error::new(Code::InvalidInput, "the request is incomplete", next_step));
    }
    Ok(())
}
