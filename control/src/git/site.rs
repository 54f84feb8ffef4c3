//! A workspace, its repository, and the Node's own repository in which it is recorded.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use maia_api::work::Kind;
use maia_api::{Caller, Error};
use maia_plan::Bytes;
use maia_policy_compiler::Access;
use maia_supervisor_protocol::{GitPlace, Place};

use super::errand::Command;
use super::listing::{self, Listing};
use crate::Result;
use crate::service::Service;

/// A snapshot keeps each byte as it is. A worktree is compared with a commit, so its line endings are converted.
const EXACTLY: &str = "* -text -eol -ident -filter -working-tree-encoding !diff\n";
const AS_COMMITTED: &str = "* -filter !diff\n";
const SETTINGS: &str = "[core]
repositoryFormatVersion = 1
bare = false
protectNTFS = false
safecrlf = false
# So that all new files go into one pack, which is on the disk before anything relies on it.
bigFileThreshold = 1
compression = 1
fsync = objects
fsyncMethod = batch
[gc]
autoDetach = false
[extensions]
objectFormat = ";

/// While it lives, the Node's git does nothing else there.
pub(crate) struct Site<'a> {
    pub(super) service: &'a Service,
    pub(super) caller: Caller,
    pub(super) place: Place,
    pub(super) kind: Kind,
    /// Holds `repository`, and the lists that go with what is recorded in it.
    pub(super) store: PathBuf,
}

impl<'a> Site<'a> {
    pub(crate) async fn claim(
        service: &'a Service,
        caller: &Caller,
        place: &Place,
        kind: Kind,
    ) -> Result<Self> {
        let store = service.node.home.snapshots(place.workspace.as_path());
        service
            .wait_for(None, || Ok(service.live.claims.borrow_mut().insert(store.clone()).then_some(())))
            .await?;
        let caller = Caller { folder: place.checkout.clone(), identity: None, ..caller.clone() };
        Ok(Self { service, caller, place: place.clone(), kind, store })
    }

    pub(super) fn command(&self, program: &str) -> Command<'_> {
        Command::new(self.service, &self.caller, program)
    }

    pub(crate) fn git_place(&self) -> Result<&GitPlace> {
        self.place.git.as_ref().ok_or_else(|| {
            let message =
                format!("{} is not the work tree of a git repository", self.place.workspace.display());
            Error::invalid(message, "run this in a checkout")
        })
    }

    /// Git in the user's repository. It sees no work tree, and so none of the Session's files.
    pub(super) fn in_repository(&self, access: Access) -> Result<Command<'_>> {
        let GitPlace { own, common } = self.git_place()?;
        // A worktree's git folder goes with it.
        let folder = if self.kind == Kind::Worktree && !self.place.workspace.as_path().exists() {
            common
        } else {
            own
        };
        self.in_git_folder(folder, access)
    }

    pub(super) fn in_git_folder(&self, folder: &Bytes, access: Access) -> Result<Command<'_>> {
        let command = self.command("git").reach(self.git_place()?.common.clone(), access);
        Ok(command.variable("GIT_DIR", folder.clone()).variable("GIT_WORK_TREE", "/tmp"))
    }

    pub(super) fn repository(&self) -> PathBuf {
        self.store.join("repository")
    }

    /// Git in the Node's repository, whose settings no one else writes.
    pub(super) fn in_store(&self) -> Command<'_> {
        let command = self
            .command("git")
            .reach(self.repository(), Access::Write)
            .variable("GIT_DIR", self.repository());
        self.place.git.iter().fold(command, |command, git| command.reach(git.common.clone(), Access::Read))
    }

    /// The same, on the workspace's files. They are always mounted alike, or git would take them all for changed.
    pub(super) fn on_files(&self) -> Command<'_> {
        let workspace = &self.place.workspace;
        let command = self.in_store().reach(workspace.clone(), Access::Write).folder(workspace.clone());
        command.variable("GIT_WORK_TREE", workspace.clone())
    }

    pub(super) async fn files_of(&self, tree: &str) -> Result<Listing> {
        Ok(listing::parse(
            &self.in_store().with(["ls-tree", "-r", "-z", tree]).must("read a snapshot").await?.output,
        ))
    }

    /// Returns the length of an object's name in it.
    pub(super) async fn open_store(&self) -> Result<usize> {
        let settings = self.repository().join("config");
        if !settings.exists() {
            // One that borrows the Project's objects must name them alike.
            let format = match self.kind {
                Kind::Worktree => {
                    self.in_repository(Access::Read)?
                        .with(["rev-parse", "--show-object-format"])
                        .answer()
                        .await?
                }
                Kind::Snapshot => None,
            };
            self.make_store(format.as_deref().unwrap_or("sha1"))
                .map_err(Error::during("make a folder for snapshots"))?;
        }
        let settings = fs::read_to_string(settings).map_err(Error::during("read the snapshots' settings"))?;
        Ok(if settings.ends_with("sha256\n") { 64 } else { 40 })
    }

    fn make_store(&self, format: &str) -> io::Result<()> {
        let repository = self.repository();
        ["objects/info", "objects/pack", "refs", "info"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(repository.join(name)))?;
        let common = self.place.git.as_ref().map(|git| git.common.as_path());
        let exclude = common.unwrap_or(&self.place.workspace.as_path().join(".git")).join("info/exclude");
        let _ = std::os::unix::fs::symlink(exclude, repository.join("info/exclude"));
        // A snapshot has its own copy of everything, since its Session can remove the Project's objects.
        if let Some(common) = common.filter(|_| self.kind == Kind::Worktree) {
            let _ = std::os::unix::fs::symlink(common.join("objects"), repository.join("borrowed"));
            save(&repository.join("objects/info/alternates"), b"../borrowed\n")?;
        }
        let attributes = if self.kind == Kind::Snapshot { EXACTLY } else { AS_COMMITTED };
        save(&repository.join("info/attributes"), attributes.as_bytes())?;
        save(&repository.join("HEAD"), b"ref: refs/heads/none\n")?;
        save(&repository.join("config.new"), format!("{SETTINGS}{format}\n").as_bytes())?;
        fs::rename(repository.join("config.new"), repository.join("config"))
    }
}

/// Returns once it is on the disk.
pub(super) fn save(path: &Path, contents: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = fs::File::create(path)?;
    io::Write::write_all(&mut file, contents).and_then(|()| file.sync_all())
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        self.service.live.claims.borrow_mut().remove(&self.store);
        self.service.live.changed.notify_waiters();
    }
}
