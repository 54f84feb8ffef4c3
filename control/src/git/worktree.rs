//! Makes a Session's own worktree and branch.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use maia_api::work::Kind;
use maia_api::{Code, Error, SessionId};
use maia_plan::{Bytes, OwnBranch};
use maia_policy_compiler::{Access, MadeWorktree};
use maia_supervisor_protocol::{GitPlace, Place};

use super::listing::{self, is_gitlink, records};
use super::moment::{Head, Moment};
use super::site::{Site, save};
use crate::Result;
use crate::store::json;

const LONGEST_NAME: usize = 48;
const PREFIX: &str = "maia";

/// As a branch can have it, and as it is easy to type.
fn slug(title: &str) -> Option<String> {
    let words = title.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-").to_lowercase();
    Some(slug[..slug.floor_char_boundary(LONGEST_NAME)].trim_end_matches('-').to_owned())
        .filter(|it| !it.is_empty())
}

impl Site<'_> {
    /// Returns where it is, and how it starts.
    pub(crate) async fn add_worktree(
        &self,
        session: SessionId,
        title: Option<&str>,
        base: &str,
    ) -> Result<(Place, Moment)> {
        let common = &self.git_place()?.common;
        let commit = self.base_commit(base).await?;
        let digits = &session.to_string()[SessionId::KIND.len() + 1..][..12];
        let holder = self.service.node.home.path().join(MadeWorktree::FOLDER).join(digits);
        // Tools take a project's name from its folder's.
        let name = self.place.project.as_path().file_name().filter(|name| *name != MadeWorktree::FILE);
        let tree = holder.join(name.unwrap_or("work".as_ref()));
        if holder.exists() {
            self.clear_away(&holder, &tree).await?;
        }
        let branch = self.free_branch(&title.and_then(slug).unwrap_or(digits.into())).await?;
        fs::create_dir_all(&tree).map_err(Error::during("make a folder for the worktree"))?;

        let made = self.check_out(&tree, &branch, &commit).await;
        let worktree = made.inspect_err(|_| drop(fs::remove_dir_all(&holder)))?;
        let git = Some(GitPlace {
            own: common.as_path().join("worktrees").join(&worktree).into(),
            common: common.clone(),
        });
        let head = Some(Head::Branch(branch.clone()));
        let (checkout, project) = (self.place.checkout.as_path().into(), self.place.project.as_path().into());
        let origin = MadeWorktree { checkout, project, own: OwnBranch { branch, worktree } };
        save(&holder.join(MadeWorktree::FILE), json(&origin).as_bytes())
            .map_err(Error::during("record the worktree"))?;
        let tip = Some(commit);
        let start = Moment { tree: tip.clone(), head, commit: tip.clone(), tip, ..Moment::blank() };
        Ok((Place { workspace: tree.into(), git, ..self.place.clone() }, start))
    }

    /// A Node died while it made this worktree for a Routine's fire. Nothing has run in it.
    async fn clear_away(&self, holder: &Path, tree: &Path) -> Result<()> {
        let origin = fs::read(holder.join(MadeWorktree::FILE)).unwrap_or_default();
        let branch = serde_json::from_slice(&origin).ok().map(|it: MadeWorktree| it.own.branch);
        let place = Place { workspace: tree.into(), ..self.place.clone() };
        Site::claim(self.service, &self.caller, &place, Kind::Worktree)
            .await?
            .remove_worktree(branch.as_deref())
            .await
    }

    pub(crate) async fn base_commit(&self, base: &str) -> Result<String> {
        if let Some(commit) = self.commit_of(base).await? {
            return Ok(commit);
        }
        let any = self
            .in_repository(Access::Read)?
            .with(["for-each-ref", "--count=1"])
            .must("read the repository")
            .await?;
        Err(match any.output.is_empty() {
            true => Error::new(
                Code::NotFound,
                "the repository has no commits to make a worktree from",
                "commit first, or use --snapshot",
            ),
            false => Error::new(
                Code::NotFound,
                format!("{base:?} is not a commit of this repository"),
                "name a branch, a tag or a commit that `git log` shows",
            ),
        })
    }

    async fn free_branch(&self, name: &str) -> Result<String> {
        let list = self.in_repository(Access::Read)?.with(["for-each-ref", "--format=%(refname:lstrip=2)"]);
        let list = list.with([PREFIX, &format!("{PREFIX}-*")].map(|it| format!("refs/heads/{it}")));
        let taken = list.must("list the branches").await?.text();
        // A branch cannot also be a folder of branches.
        let name = format!("{PREFIX}{}{name}", if taken.lines().any(|it| it == PREFIX) { '-' } else { '/' });
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        Ok(candidates
            .find(|name| !taken.lines().any(|it| Path::new(it).starts_with(name)))
            .expect("they never run out"))
    }

    /// Returns the name of the worktree's git folder.
    async fn check_out(&self, tree: &Path, branch: &str, commit: &str) -> Result<String> {
        let step = "make the worktree";
        let filters = self
            .in_repository(Access::Read)?
            .with(["config", "-z", "--name-only", "--get-regexp", r"^filter\."])
            .run()
            .await?;
        // A filter may be a script among the files that are checked out, and this git can write the git folder.
        let mut git =
            self.in_git_folder(&self.git_place()?.common, Access::Write)?.reach(tree, Access::Write);
        for key in records(&filters.output) {
            git = git.setting(OsStr::from_bytes(key), if key.ends_with(b".required") { "false" } else { "" });
        }
        let git = git
            .setting("core.sparseCheckout", "false")
            .setting("checkout.workers", "0")
            .setting("worktree.useRelativePaths", "false");
        git.with(["worktree", "add", "--quiet", "--no-track", "-b", branch])
            .with([tree])
            .with([commit])
            .must(step)
            .await?;
        let pointer = fs::read(tree.join(".git")).map_err(Error::during(step))?;
        let name = Path::new(OsStr::from_bytes(pointer.trim_ascii_end())).file_name().and_then(OsStr::to_str);
        let name =
            name.ok_or("the name of the Project's folder is not UTF-8").map_err(Error::during(step))?;
        let smudges = records(&filters.output)
            .filter_map(|key| str::from_utf8(key).ok()?.strip_prefix("filter.")?.rsplit_once('.'));
        self.apply_filters(tree, name, smudges.map(|(filter, _)| filter).collect())
            .await
            .map(|()| name.into())
    }

    /// Checks out again the files that have one of the repository's own filters, with its git folder read-only.
    async fn apply_filters(&self, tree: &Path, worktree: &str, filters: BTreeSet<&str>) -> Result<()> {
        let (step, own) = (
            "run the repository's filters",
            Bytes::from(self.git_place()?.common.as_path().join("worktrees").join(worktree)),
        );
        if filters.is_empty() {
            return Ok(());
        }
        let in_tree = |access| {
            Result::<_>::Ok(
                self.in_git_folder(&own, Access::Read)?
                    .reach(tree, access)
                    .folder(tree)
                    .variable("GIT_WORK_TREE", tree),
            )
        };
        let list = || Result::<_>::Ok(in_tree(Access::Read)?.with(["ls-files", "--stage", "-z"]));
        let filtered = list()?
            .with(filters.iter().map(|filter| format!(":(attr:filter={filter})")))
            .must(step)
            .await?
            .output;
        if filtered.is_empty() {
            return Ok(());
        }
        let mut smudge = in_tree(Access::Write)?.reach(tree.join(".git"), Access::Read);
        for (name, _) in
            listing::parse(&list()?.must(step).await?.output).iter().filter(|(_, it)| is_gitlink(Some(it)))
        {
            smudge = smudge.reach(tree.join(OsStr::from_bytes(name)), Access::Read);
        }
        // One that needs the network or a key leaves the file as it is stored.
        let smudge = filters
            .iter()
            .fold(smudge, |git, filter| git.setting(format!("filter.{filter}.required"), "false"));
        let remove =
            self.command("xargs").reach(tree, Access::Write).folder(tree).with(["-0", "rm", "-f", "--"]);
        let names = listing::to_input(listing::parse(&filtered).keys());
        remove.input(names.clone()).must(step).await?;
        smudge.with(["checkout-index", "-z", "--stdin"]).input(names).must(step).await?;
        // So that git compares them by their contents, and not by their old sizes.
        let forget = self.in_git_folder(&own, Access::Write)?.with(["update-index", "-z", "--index-info"]);
        forget.input(filtered).must(step).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::slug;

    #[test]
    fn any_title_gives_a_plain_name_or_none() {
        assert_eq!(slug("Fix: the login.lock ../bug!").as_deref(), Some("fix-the-login-lock-bug"));
        assert_eq!(slug("--\n$()"), None);
        assert_eq!(slug(&"é".repeat(99)).map(|it| it.len()), Some(48));
    }
}
