//! Gives a prepared sandbox its plan and its command.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use maia_channel::{Channel, MAX_DESCRIPTORS};
use maia_plan::Plan;

use crate::files::sources::Sources;
use crate::messages::{Attachment, Setup, Start};
use crate::{Authority, Command, Doing, InputView, Result};

/// Init attaches one batch while the next is being opened, so the first are small. A mount has at most two
/// descriptors.
const LARGEST_BATCH: usize = MAX_DESCRIPTORS / 2;

/// Leads to the init of a prepared sandbox. Closing it before the launch ends the sandbox.
pub type SetupChannel = Channel<Setup, ()>;

/// A prepared sandbox that has been told whom to run as.
pub struct Claimed {
    setup: SetupChannel,
    user: Option<u32>,
}

impl Claimed {
    /// `user` is the unused id to run as, under root.
    pub fn new(setup: SetupChannel, user: Option<u32>) -> Result<Self> {
        let claimed = Self { setup, user };
        user.map_or(Ok(()), |user| claimed.send(Setup::User(user), &[])).map(|()| claimed)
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

pub struct Launch<'a> {
    pub plan: &'a Plan,
    /// The host folder behind [`maia_plan::MountKind::Kept`].
    pub kept: &'a Path,
    /// Where the changes to a [`maia_plan::MountKind::Layered`] folder are stored.
    pub layer_store: &'a dyn Fn(&Path) -> PathBuf,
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

    /// `streams` has a descriptor for each of the command's pipes and files.
    pub fn launch(
        &mut self,
        sandbox: Claimed,
        launch: &Launch,
        command: Command,
        streams: &[BorrowedFd],
    ) -> Result<()> {
        let (plan, user) = (launch.plan, sandbox.user);
        self.sources.forget_mount_table();
        let (mut rest, mut batch) = (&plan.mounts[..], 1);
        while let Some(mounts) = rest.split_off(..batch.min(rest.len())).filter(|mounts| !mounts.is_empty()) {
            batch = LARGEST_BATCH.min(2 * batch);
            let (mut attachments, mut descriptors) = (Vec::new(), Vec::new());
            for mount in mounts {
                let content = self.sources.open(mount, launch, user, &mut descriptors)?;
                attachments.push(Attachment { path: mount.path.clone(), site: mount.site, content });
            }
            sandbox
                .send(Setup::Attach(attachments), &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        }
        let (folder, scratch_bytes) = (plan.folder.as_path().into(), plan.limits.scratch_bytes);
        sandbox.send(Setup::Start(Start { command, folder, user, scratch_bytes }), streams)
    }
}
