//! The parent of every keeper, init and git view.
//!
//! It is forked before the Node has seen a request, so its children hold nothing of any caller's. After the
//! Node has stopped it stays until the last Session ends, to remove that Session's control groups.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use maia_channel::{Channel, Ready};
use maia_keeper::{Confinement, KeeperChannel, Post};
use maia_plan::Limits;
use maia_sandbox::cgroups::Tree;
use maia_sandbox::process::{Fork, signal_queue, wait_for};
use maia_sandbox::{Authority, Doing, GitView, Result, SetupChannel, ViewTerms, Watch, Workshop};
use maia_supervisor_protocol::SandboxId;
use nix::sys::signal::Signal;
use rustix::process::{Pid, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::keepers::Keepers;

/// Preparing the next sandbox would compete with a short command, so it waits for that to end, or this long.
const RESTOCK_DELAY: Duration = Duration::from_millis(20);
/// How long a stop waits for a keeper that is still passing on what its Session sent.
const LINGERING: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Grouping {
    /// In control groups that have the default limits.
    Limited,
    Unlimited,
}

/// All that must be known of a sandbox before it is prepared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kind {
    pub(crate) grouping: Grouping,
    pub(crate) watch: Watch,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered, in order, with the sandbox's setup channel and its keeper's channel.
    Prepare(SandboxId, Kind),
    /// Comes with a [`GitView`]'s descriptors, then the far end of its keeper's channel.
    Serve(SandboxId, ViewTerms),
    /// What has been asked for is wanted within this time.
    Hurry(Duration),
    /// The Node is ending. A descriptor that comes with it is closed once all but these Sessions are gone.
    Finish(Vec<SandboxId>),
}

pub(crate) type SpawnerChannel = Channel<Request, Result<()>>;

enum Child {
    Init(SandboxId),
    Keeper(SandboxId),
    View(SandboxId),
}

pub(crate) struct Spawner<'a> {
    pub(crate) authority: Authority,
    pub(crate) confinement: Confinement,
    pub(crate) view_confinement: maia_git::Confinement,
    pub(crate) keepers: &'a Keepers,
    pub(crate) tree: Option<&'a Tree>,
    pub(crate) default_limits: Limits,
}

impl Spawner<'_> {
    /// The process must have one thread.
    pub(crate) fn start(self) -> io::Result<SpawnerChannel> {
        let (ours, theirs) = SpawnerChannel::pair()?;
        let keep = self.tree.into_iter().flat_map(Tree::descriptors);
        let fork = Fork::new(
            c"maia-spawner",
            keep.chain([theirs.as_raw_fd(), self.keepers.descriptor(), self.confinement.descriptor()]),
        );
        let leaf = self.tree.map(Tree::open_leaf).transpose()?.flatten();
        let fork = fork.in_group(leaf.as_ref().map(AsFd::as_fd));
        let body = || self.run(theirs).unwrap_or_else(|error| eprintln!("spawner: {error}"));
        // SAFETY: `self` refers only to descriptors that are kept.
        unsafe { fork.run(body) }?;
        Ok(ours)
    }

    fn run(&self, mut channel: Channel<Result<()>, Request>) -> io::Result<()> {
        crate::start::close_output()?;
        let signals = signal_queue([Signal::SIGCHLD])?;
        let workshop = Workshop::open(self.authority.clone());
        let mut children = HashMap::new();
        let (mut wanted, mut due) = (VecDeque::new(), None);
        let (mut running, mut stopper) = (Vec::new(), None::<OwnedFd>);
        loop {
            match channel.receive_ready()? {
                Ready::Message(Request::Prepare(id, kind)) => {
                    wanted.push_back((id, kind));
                    due.get_or_insert(Instant::now() + RESTOCK_DELAY);
                }
                Ready::Message(Request::Serve(id, terms)) => {
                    let mut next = || channel.take_descriptor();
                    let view = GitView { device: next()?, shared: next()?, private: next()?, terms };
                    // The sandbox is left with a git folder that cannot be used, and its keeper says so.
                    match self.serve(view, next()?) {
                        Ok(pid) => _ = children.insert(pid, Child::View(id)),
                        Err(error) => eprintln!("spawner: {error}"),
                    }
                }
                Ready::Message(Request::Hurry(time)) => {
                    due = due.into_iter().chain([Instant::now() + time]).min()
                }
                Ready::Message(Request::Finish(sessions)) => {
                    wanted.clear();
                    (running, stopper) = (sessions, channel.take_descriptor().ok());
                }
                Ready::Closed => break,
                Ready::Nothing => {
                    wait_for([channel.as_fd(), signals.as_fd()], due)?;
                    signals.read_signal()?;
                    let mut has_reaped = false;
                    while let Ok(Some((pid, _))) = rustix::process::wait(WaitOptions::NOHANG) {
                        has_reaped |= self.clean_up_after(children.remove(&pid));
                    }
                    if due.take_if(|due| has_reaped || *due <= Instant::now()).is_some() {
                        // Each child would come to hold its own copy of the free pages.
                        maia_sandbox::process::release_memory();
                        for (id, kind) in wanted.drain(..) {
                            let prepared = workshop
                                .as_ref()
                                .map_err(Clone::clone)
                                .and_then(|workshop| self.prepare(workshop, id, kind, &mut children));
                            self.deliver(id, prepared, &channel);
                        }
                    }
                }
            }
        }
        drop(channel);
        let deadline = Instant::now() + LINGERING;
        while !children.is_empty() {
            let is_running =
                |(Child::Init(id) | Child::Keeper(id) | Child::View(id)): &Child| running.contains(id);
            let is_late = Instant::now() >= deadline;
            stopper.take_if(|_| {
                children.values().all(|it| is_running(it) || (is_late && !matches!(it, Child::Init(_))))
            });
            match rustix::process::wait(WaitOptions::NOHANG)? {
                Some((pid, _)) => drop(self.clean_up_after(children.remove(&pid))),
                None => {
                    wait_for([signals.as_fd()], (!is_late).then_some(deadline))?;
                    signals.read_signal()?;
                }
            }
        }
        self.tree.inspect(|tree| tree.close(|name| self.keepers.has(name)));
        // It closes as the process ends.
        std::mem::forget(stopper);
        Ok(())
    }

    fn serve(&self, view: GitView, keeper: OwnedFd) -> io::Result<Pid> {
        let fork = Fork::new(
            c"maia-git",
            [&view.device, &view.shared, &view.private, &keeper].map(AsRawFd::as_raw_fd),
        );
        let body = || {
            let served = maia_git::serve(view, Channel::new(keeper), &self.view_confinement);
            served.unwrap_or_else(|error| eprintln!("git view: {error}"));
        };
        // SAFETY: the view is given only the descriptors that are kept.
        unsafe { fork.run(body) }
    }

    /// Whether a sandbox has gone.
    fn clean_up_after(&self, child: Option<Child>) -> bool {
        match child {
            Some(Child::Init(id)) => drop(self.tree.inspect(|tree| tree.remove(&id.to_string()))),
            Some(Child::Keeper(id)) => self.keepers.forget(id),
            Some(Child::View(_)) | None => {}
        }
        matches!(child, Some(Child::Init(_)))
    }

    fn deliver(
        &self,
        id: SandboxId,
        prepared: Result<(SetupChannel, KeeperChannel)>,
        channel: &Channel<Result<()>, Request>,
    ) {
        // A supervisor that has gone is noticed by reading.
        drop(match prepared {
            Ok((setup, keeper)) => channel.send(&Ok(()), &[setup.as_fd(), keeper.as_fd()]),
            Err(failure) => {
                self.clean_up_after(Some(Child::Init(id)));
                self.clean_up_after(Some(Child::Keeper(id)));
                channel.send(&Err(failure), &[])
            }
        });
    }

    fn prepare(
        &self,
        workshop: &Workshop,
        id: SandboxId,
        Kind { grouping, watch }: Kind,
        children: &mut HashMap<Pid, Child>,
    ) -> Result<(SetupChannel, KeeperChannel)> {
        let (entrance, meters) = match (grouping, self.tree.zip(self.default_limits.group)) {
            (Grouping::Unlimited, _) => Default::default(),
            (Grouping::Limited, Some((tree, limits))) => {
                (tree.create(&id.to_string(), &limits)?, tree.meters(&id.to_string()))
            }
            (Grouping::Limited, None) => unreachable!("limits are refused without a tree"),
        };
        let sandbox = workshop.prepare(entrance, self.default_limits.scratch_bytes, watch)?;
        children.insert(sandbox.init, Child::Init(id));

        let listener = self.keepers.listen(id).doing("make the keeper's socket")?;
        let (ours, theirs) = KeeperChannel::pair().doing("make a socket")?;
        let keep = [
            theirs.as_raw_fd(),
            sandbox.channel.as_raw_fd(),
            sandbox.porter.as_raw_fd(),
            listener.as_raw_fd(),
            self.confinement.descriptor(),
        ];
        let fork = Fork::new(c"maia-keeper", keep.into_iter().chain(meters.descriptors()));
        let post = Post { init: sandbox.channel, porter: sandbox.porter, listener, meters };
        let body = || maia_keeper::run(theirs, post, &self.confinement);
        // SAFETY: the keeper is given only the descriptors that are kept.
        children.insert(unsafe { fork.run(body) }.doing("fork a keeper")?, Child::Keeper(id));
        Ok((sandbox.setup, ours))
    }
}
