//! Keeps a worktree's work on its branch, and removes the worktree.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use maia_api::{Code, Error, SessionId};
use maia_policy_compiler::Access;
use maia_supervisor_protocol::{Done, Forgotten, GitPlace, Request};

use super::listing::{self, Name, is_gitlink};
use super::moment::{Head, Moment};
use super::site::Site;
use crate::Result;

const STEP: &str = "read the worktree";
/// Prints the tree that `git add --all` would give, less any nested repository, and a pack of its new objects. It can
/// write nothing that lasts, because the repository's filters may be the Session's scripts.
const STAGE_ALL: &str = r#"set -e; mkdir -p /tmp/objects/info; printf '%s\n' "$0" >/tmp/objects/info/alternates
    export GIT_OBJECT_DIRECTORY=/tmp/objects GIT_INDEX_FILE=/tmp/index
    { cp -p "$GIT_DIR/index" /tmp && git ls-files; } >/dev/null 2>&1 || { rm -f /tmp/index; git read-tree HEAD; }
    git add --update >&2; git ls-files --others --exclude-standard -z >/tmp/new
    grep -zv '/$' /tmp/new | git update-index --add --replace -z --stdin
    tree=$(git write-tree); echo "$tree"; echo "$tree" | git pack-objects --quiet --revs --local --stdout"#;

impl Site<'_> {
    /// What the worktree holds, as the repository's own settings would have it committed. It is kept in the store.
    pub(crate) async fn stage_all(&self) -> Result<String> {
        let (GitPlace { own, common }, tree) = (self.git_place()?, &self.place.workspace);
        self.open_store().await?;
        let shell = self
            .command("sh")
            .reach(common.clone(), Access::Read)
            .reach(tree.clone(), Access::Read)
            .folder(tree.clone());
        let shell = shell.variable("GIT_DIR", own.clone()).variable("GIT_WORK_TREE", tree.clone());
        let shell = shell.setting("core.splitIndex", "false").setting("core.safecrlf", "false");
        let staged = shell.with(["-c", STAGE_ALL]).with([common.as_path().join("objects")]).run().await?;
        let mut output =
            staged.checked(STEP, "commit or remove that file in the worktree, and try again")?.output;
        let pack = output.split_off(output.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        self.in_store().with(["unpack-objects", "-q"]).input(pack).must(STEP).await?;
        let name = Some(output.trim_ascii())
            .filter(|name| !name.is_empty() && name.iter().all(u8::is_ascii_hexdigit));
        name.map(|name| String::from_utf8_lossy(name).into())
            .ok_or("git named no tree")
            .map_err(Error::during(STEP))
    }

    /// Also one that has taken the place of a file.
    async fn nested_repository(&self, tree: &str, start: &Moment) -> Result<Option<Name>> {
        let known = self.files_of(start.tree.as_deref().unwrap_or(tree)).await?;
        let staged =
            self.in_repository(Access::Read)?.with(["ls-files", "--stage", "-z"]).run().await?.output;
        let (staged, mut files) = (listing::parse(&staged), self.files_of(tree).await?);
        files.retain(|name, entries| {
            is_gitlink(Some(entries)) && !is_gitlink(known.get(name)) && !is_gitlink(staged.get(name))
        });
        Ok(self.nested_repositories().await?.into_iter().chain(files.into_keys()).next())
    }

    pub(crate) async fn tree_of(&self, commit: &str) -> Result<String> {
        Ok(self
            .in_repository(Access::Read)?
            .with(["rev-parse", &format!("{commit}^{{tree}}")])
            .must(STEP)
            .await?
            .text())
    }

    /// Commits all that the worktree holds and its branch does not.
    pub(crate) async fn commit_rest(&self, session: SessionId, branch: &str, start: &Moment) -> Result<()> {
        let step = "commit the worktree";
        if !self.place.workspace.as_path().exists() {
            return Ok(());
        }
        let (now, tree) = (self.record_refs(Some(branch)).await?, self.stage_all().await?);
        if let Some(nested) = self.nested_repository(&tree, start).await? {
            let path = self.place.workspace.as_path().join(OsStr::from_bytes(&nested));
            let message =
                format!("{} is a repository of its own, which a commit cannot keep", path.display());
            return Err(Error::new(
                Code::WrongState,
                message,
                "move it out of the worktree or remove it, and archive again",
            ));
        }
        // In the middle of a rebase, HEAD has commits that the branch does not.
        let mut parents = Vec::from_iter(now.tip.iter().chain(&now.commit).cloned());
        parents.extend(start.tip.clone().filter(|_| parents.is_empty()));
        parents.dedup();
        let last_tree = self.tree_of(&parents[0]).await?;
        let is_on_a_branch = now.tip.is_some() || matches!(now.head, Some(Head::Branch(_)));
        if last_tree == tree && parents.len() == 1 && is_on_a_branch {
            return Ok(());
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
        update.with([now.tip.unwrap_or_default()]).must(step).await.map(drop)
    }

    /// Git refuses if someone has it checked out, and then it stays.
    pub(crate) async fn remove_branch(&self, branch: &str) -> Result<()> {
        self.in_repository(Access::Write)?.with(["branch", "-D", "--", branch]).run().await.map(drop)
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
        self.service.supervisor.ask::<Done>(Request::Forget(self.place.clone(), Forgotten::All)).await?;
        let _ = [&holder, &self.store].map(fs::remove_dir_all);
        Ok(())
    }
}
