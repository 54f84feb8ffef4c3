//! Finds a sandbox for a launch, with the plan's mounts in it.
//!
//! An agent runs command after command in one place. So when a plan has been used twice running, a spare is
//! furnished with it ahead of the next launch, and used if nothing that it shows has changed by then.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use maia_api::Error;
use maia_git::ViewChannel;
use maia_keeper::{KeeperChannel, to_error};
use maia_plan::Plan;
use maia_sandbox::{Furnished, Launch, Launcher, Watch};
use maia_supervisor_protocol::SandboxId;

use crate::pool::{Pool, are_open};
use crate::spawner::{Grouping, Kind};

/// With two, one is ready while the other is being replaced.
const SPARES: usize = 2;

pub(crate) struct Sandbox {
    pub(crate) id: SandboxId,
    pub(crate) keeper: KeeperChannel,
    pub(crate) furnished: Furnished,
    pub(crate) views: Vec<ViewChannel>,
}

pub(crate) struct Sandboxes {
    pub(crate) launcher: Launcher,
    pub(crate) pool: Pool,
    /// Has priority data when the host's mounts have changed.
    mount_table: File,
    last_plan: Option<Rc<Plan>>,
    /// To furnish a spare with, once the launch that asked for it is out of the way.
    expected: Option<Launch>,
    ahead: Option<Sandbox>,
}

impl Sandboxes {
    pub(crate) fn new(launcher: Launcher, pool: Pool) -> Result<Self, Error> {
        let mount_table =
            File::open("/proc/self/mountinfo").map_err(Error::during("watch the host's mounts"))?;
        let mut sandboxes =
            Self { launcher, pool, mount_table, last_plan: None, expected: None, ahead: None };
        sandboxes.restock();
        sandboxes.pool.hurry(Duration::ZERO);
        Ok(sandboxes)
    }

    pub(crate) fn take(&mut self, launch: Launch, watch: Watch) -> Result<Sandbox, Error> {
        if watch == Watch::Files {
            return self.furnish(launch, watch);
        }
        let is_repeated =
            self.last_plan.replace(launch.plan.clone()).is_some_and(|last| Rc::ptr_eq(&last, &launch.plan));
        let ahead =
            self.ahead.take_if(|ahead| is_repeated || Rc::ptr_eq(ahead.furnished.plan(), &launch.plan));
        self.expected = (is_repeated || ahead.is_some()).then(|| launch.clone());
        if let Some(ahead) = ahead
            && Rc::ptr_eq(ahead.furnished.plan(), &launch.plan)
            && are_open([ahead.furnished.as_fd(), ahead.keeper.as_fd()])
            && ahead.views.iter().all(|view| are_open([view.as_fd()]))
            && self.launcher.bring_up_to_date(&ahead.furnished)
        {
            return Ok(ahead);
        }
        self.furnish(launch, watch)
    }

    /// For a plan that is not worth expecting again.
    pub(crate) fn furnish(&mut self, launch: Launch, watch: Watch) -> Result<Sandbox, Error> {
        let spare = self.pool.take(kind(&launch, watch))?;
        let furnished = self.launcher.furnish(spare.setup, launch).map_err(to_error)?;
        self.serve_views(spare.id, spare.keeper, furnished)
    }

    fn serve_views(
        &self,
        id: SandboxId,
        keeper: KeeperChannel,
        mut furnished: Furnished,
    ) -> Result<Sandbox, Error> {
        let views =
            furnished.views.drain(..).map(|view| self.pool.serve(id, view)).collect::<Result<_, _>>()?;
        Ok(Sandbox { id, keeper, furnished, views })
    }

    pub(crate) fn restock(&mut self) {
        self.pool.restock(SPARES - usize::from(self.ahead.is_some()));
    }

    /// Takes in the spawner's deliveries. Returns whether it is still there.
    pub(crate) fn hear_spawner(&mut self) -> bool {
        let is_there = self.pool.collect();
        if let Some(launch) = self.expected.take() {
            let (wanted, mut taken) = (kind(&launch, Watch::Refusals), None);
            let take = || {
                let spare = self.pool.take_ready(wanted)?;
                taken = Some((spare.id, spare.keeper));
                Some(spare.setup)
            };
            let furnished = self.launcher.furnish_ahead(take, launch);
            self.ahead = furnished
                .zip(taken)
                .and_then(|(furnished, (id, keeper))| self.serve_views(id, keeper, furnished).ok());
            // Not after every delivery: a host on which preparing fails would never come to rest.
            self.restock();
        }
        is_there
    }

    pub(crate) fn mount_table(&self) -> BorrowedFd<'_> {
        self.mount_table.as_fd()
    }

    /// A sandbox that was furnished ahead would miss a new mount, and keep an unmounted disk in use.
    pub(crate) fn notice_mounts(&mut self) {
        if self.ahead.take().is_some() {
            self.restock();
        }
    }
}

fn kind(launch: &Launch, watch: Watch) -> Kind {
    let grouping = if launch.plan.limits.group.is_some() { Grouping::Limited } else { Grouping::Unlimited };
    Kind { grouping, watch }
}
