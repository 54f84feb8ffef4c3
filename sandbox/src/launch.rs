//! Gives a prepared sandbox its plan, and then its command.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use maia_channel::{Channel, MAX_DESCRIPTORS};
use maia_plan::network::describe_hosts;
use maia_plan::{Command, MountKind, Plan};

use crate::files::anchors::Anchors;
use crate::files::sources::Sources;
use crate::messages::{Attachment, Content, Setup, Start};
use crate::{Authority, Doing, GitView, InputView, Manner, Result};

/// Init attaches one batch while the next is being opened, so the first are small. A mount has at most two
/// descriptors.
const LARGEST_BATCH: usize = MAX_DESCRIPTORS / 2;

/// Leads to the init of a prepared sandbox. Closing it before the launch ends the sandbox.
pub type SetupChannel = Channel<Setup, ()>;

/// A plan, with what it leaves to the host.
#[derive(Clone)]
pub struct Launch {
    pub plan: Rc<Plan>,
    /// The unused id to run as, under root.
    pub user: Option<u32>,
    /// The host folder behind [`MountKind::Kept`].
    pub kept: PathBuf,
    /// Holds the changes to each [`MountKind::Layered`] folder, under the name that `layer_name` gives it.
    pub layers: PathBuf,
    pub layer_name: fn(&Path) -> String,
    /// Holds the private part of each [`MountKind::Git`], named likewise.
    pub git: PathBuf,
}

impl Launch {
    pub(crate) fn layer_store(&self, layered: &Path) -> PathBuf {
        self.layers.join((self.layer_name)(layered))
    }

    pub(crate) fn make_git_store(&self, folder: &Path) -> io::Result<PathBuf> {
        let store = git_store(&self.git, folder, self.layer_name)?;
        if !fs::metadata(&store).is_ok_and(|it| self.user.is_none_or(|user| it.uid() == user)) {
            fs::create_dir_all(&store)?;
            std::os::unix::fs::chown(&store, self.user, self.user)?;
        }
        Ok(store)
    }
}

/// Where in `stores` a git folder's private part is. A repository that is made anew in the same place gets another.
pub fn git_store(stores: &Path, folder: &Path, name: fn(&Path) -> String) -> io::Result<PathBuf> {
    let born = fs::metadata(folder)?.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    Ok(stores.join(format!("{}-{}", name(folder), born.unwrap_or_default().as_nanos())))
}

/// Each [`git_store`] that a git folder in this place has had.
pub fn git_stores(stores: &Path, folder: &Path, name: fn(&Path) -> String) -> Vec<PathBuf> {
    let (all, lead) = (fs::read_dir(stores).into_iter().flatten().flatten(), name(folder) + "-");
    all.filter(|it| it.file_name().as_encoded_bytes().starts_with(lead.as_bytes()))
        .map(|it| it.path())
        .collect()
}

/// A sandbox that has its mounts, and waits for a command.
pub struct Furnished {
    setup: SetupChannel,
    launch: Launch,
    /// Set if it can be kept for later.
    anchors: Option<Anchors>,
    /// For the caller to have served.
    pub views: Vec<GitView>,
}

impl Furnished {
    pub fn plan(&self) -> &Rc<Plan> {
        &self.launch.plan
    }

    /// `streams` has a descriptor for each of the command's pipes and files.
    pub fn start(self, command: Command, manner: Manner, streams: &[BorrowedFd]) -> Result<()> {
        let Launch { plan, user, .. } = &self.launch;
        let (folder, scratch_bytes) = (plan.folder.as_path().into(), plan.limits.scratch_bytes);
        self.send(Setup::Start(Start { command, manner, folder, user: *user, scratch_bytes }), streams)
    }

    /// What goes wrong inside the sandbox is not an error here: init reports it.
    fn send(&self, message: Setup, descriptors: &[BorrowedFd]) -> Result<()> {
        match self.setup.send(&message, descriptors) {
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                Ok(())
            }
            sent => sent.doing("send the plan to the sandbox"),
        }
    }
}

impl AsFd for Furnished {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.setup.as_fd()
    }
}

/// Keeps the id maps and overlays that launches share. Its process must have one thread.
pub struct Launcher {
    sources: Sources,
}

impl Launcher {
    pub fn new(authority: Authority) -> Self {
        Self { sources: Sources::new(authority) }
    }

    pub fn view_input(&mut self, input: BorrowedFd, user: Option<u32>) -> Option<InputView> {
        InputView::open(&mut self.sources, input, user)
    }

    pub fn furnish(&mut self, setup: SetupChannel, launch: Launch) -> Result<Furnished> {
        self.send_mounts(Furnished { setup, launch, anchors: None, views: Vec::new() })
    }

    /// For a launch that may come later. `None` if it could not be told then whether the mounts are still right.
    pub fn furnish_ahead(
        &mut self,
        setup: impl FnOnce() -> Option<SetupChannel>,
        launch: Launch,
    ) -> Option<Furnished> {
        // First, so that a change during the mounting shows later.
        let anchors = Some(Anchors::cast(&launch)?);
        self.send_mounts(Furnished { setup: setup()?, launch, anchors, views: Vec::new() })
            .ok()
            .filter(|it| it.anchors.is_some())
    }

    /// Whether a sandbox that was furnished ahead shows what it would if it were furnished now. The caller
    /// answers for the plan, and for the table of mounts.
    pub fn bring_up_to_date(&mut self, sandbox: &Furnished) -> bool {
        let Furnished { launch, anchors, .. } = sandbox;
        let mut layered = launch.plan.mounts.iter().filter(|mount| mount.kind == MountKind::Layered);
        anchors.as_ref().is_some_and(Anchors::hold)
            && layered.all(|mount| self.sources.layers.refresh(&launch.layer_store(&mount.path)).is_ok())
    }

    fn send_mounts(&mut self, mut sandbox: Furnished) -> Result<Furnished> {
        let launch = &sandbox.launch;
        launch.user.map_or(Ok(()), |user| sandbox.send(Setup::User(user), &[]))?;
        let Plan { network, summary, .. } = &*launch.plan;
        let summary = summary.clone() + &describe_hosts(network.rules());
        sandbox.send(
            Setup::Equip { summary, listeners: network.ports().standing_listeners(network.rules()) },
            &[],
        )?;
        self.sources.forget_mount_table();
        let (mut rest, mut batch) = (&launch.plan.mounts[..], 1);
        while let Some(mounts) = rest.split_off(..batch.min(rest.len())).filter(|mounts| !mounts.is_empty()) {
            batch = LARGEST_BATCH.min(2 * batch);
            let (mut attachments, mut descriptors) = (Vec::new(), Vec::new());
            for mount in mounts {
                let content = self.sources.open(mount, launch, &mut descriptors, &mut sandbox.views)?;
                // A folder that is rebuilt entry by entry shows the entries that it had then.
                sandbox
                    .anchors
                    .take_if(|_| matches!(&content, Content::Read(Some(seal)) if !seal.submounts.is_empty()));
                attachments.push(Attachment { path: mount.path.clone(), site: mount.site, content });
            }
            sandbox
                .send(Setup::Attach(attachments), &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        }
        if !sandbox.views.is_empty() {
            sandbox.send(Setup::Greet, &[])?;
        }
        Ok(sandbox)
    }
}
