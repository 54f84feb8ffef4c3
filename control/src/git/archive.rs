//! Keeps a worktree's work on its branch, and removes the worktree.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use maia_api::{Code, Error, SessionId};
use maia_policy_compiler::Access;
use maia_supervisor_protocol::{Done, Request};

use super::moment::Moment;
use super::site::Site;
use crate::Result;

impl Site<'_> {
    /// Commits all that the worktree holds and its branch does not. Returns the branch's commit.
    pub(crate) async fn commit_rest(
        &self,
        session: SessionId,
        branch: &str,
        start: &Moment,
    ) -> Result<Option<String>> {
        let step = "commit the worktree";
        if !self.place.workspace.as_path().exists() {
            return self.tip_of(branch).await;
        }
        let now = self.record(session, Some(branch), &[start]).await?;
        if let Some(nested) = self.nested_repositories().await?.first() {
            let path = self.place.workspace.as_path().join(OsStr::from_bytes(nested));
            let message =
                format!("{} is a repository of its own, which a commit cannot keep", path.display());
            return Err(Error::new(
                Code::WrongState,
                message,
                "move it out of the worktree or remove it, and archive again",
            ));
        }
        // In the middle of a rebase, HEAD has commits that the branch does not.
        let (tree, head) = (now.tree.expect("it was just recorded"), self.commit_of("HEAD").await?);
        let mut parents = Vec::from_iter(now.tip.clone().or(start.tip.clone()).into_iter().chain(head));
        parents.dedup();
        let last_tree = format!("{}^{{tree}}", parents[0]);
        let last_tree =
            self.in_repository(Access::Read)?.with(["rev-parse", &last_tree]).must(step).await?.text();
        if last_tree == tree && parents.len() == 1 {
            return Ok(parents.pop());
        }
        let common = &self.git_place()?.common;
        let transfer = r#"git --git-dir="$1" pack-objects --quiet --revs --stdout | git --git-dir="$2" unpack-objects -q"#;
        let shell =
            self.command("sh").reach(self.repository(), Access::Write).reach(common.clone(), Access::Write);
        let shell = shell
            .variable("GIT_WORK_TREE", "/tmp")
            .setting("core.fsync", "objects")
            .setting("core.fsyncMethod", "batch");
        let shell = shell.with(["-c", transfer, "sh"]).with([&self.repository(), common.as_path()]);
        shell.input(format!("{tree}\n^{last_tree}\n").into()).must(step).await?;

        let git = || {
            Result::<_>::Ok(self.in_repository(Access::Write)?.setting("core.fsync", "committed,reference"))
        };
        let identity = [("user.name", "Maia"), ("user.email", "maia@localhost")];
        let commit = identity.into_iter().fold(git()?, |git, (key, value)| git.setting(key, value));
        let commit = commit.with([
            "commit-tree",
            "--no-gpg-sign",
            &tree,
            "-m",
            &format!("Keep the uncommitted work of {session}"),
        ]);
        let commit = commit.with(parents.iter().flat_map(|parent| ["-p", parent])).must(step).await?.text();
        let update = git()?.with([
            "update-ref",
            "--no-deref",
            "-m",
            "maia session archive",
            &format!("refs/heads/{branch}"),
            &commit,
        ]);
        update.with([now.tip.unwrap_or_default()]).must(step).await.map(|_| Some(commit))
    }

    /// With `branch` too, for a worktree that was never used.
    pub(crate) async fn remove_worktree(&self, branch: Option<&str>) -> Result<()> {
        let (tree, common) = (self.place.workspace.as_path(), &self.git_place()?.common);
        let holder: PathBuf = tree.parent().expect("a worktree lies in the Node's state").into();
        if holder.exists() {
            // Git's own command gives up at a read-only folder, and package managers make those.
            let remove = r#"chmod -R u+rwX "$1"; rm -rf "$1" && ! [ -e "$1" ]"#;
            let shell =
                self.command("sh").reach(&holder, Access::Write).with(["-c", remove, "sh"]).with([tree]);
            shell.must("remove the worktree").await?;
        }
        // The user may have removed either already.
        let git = || self.in_git_folder(common, Access::Write);
        let _ = git()?.with(["worktree", "remove", "--force", "--force"]).with([tree]).run().await;
        if let Some(branch) = branch {
            let _ = git()?.with(["update-ref", "-d", &format!("refs/heads/{branch}")]).run().await;
        }
        self.service.supervisor.ask::<Done>(Request::Forget(tree.into())).await?;
        let _ = [&holder, &self.store].map(fs::remove_dir_all);
        Ok(())
    }
}
