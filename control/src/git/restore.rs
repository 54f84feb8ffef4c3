//! Takes a workspace back over one span of time, and leaves what was done outside it.

use std::collections::{BTreeSet, HashMap};

use maia_api::work::Kind;
use maia_api::{Code, Error, SessionId, Time};
use maia_policy_compiler::Access;
use serde::{Deserialize, Serialize};

use super::listing::{self, Edits, Listing, Name, differences, is_gitlink};
use super::moment::{Head, Moment};
use super::site::Site;
use crate::Result;

const STEP: &str = "restore the files";
const MOST_NAMED: usize = 50;
const REASON: &str = "maia session undo";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) before: Moment,
    /// It may have been recorded well after `ended_at`.
    pub(crate) after: Moment,
    pub(crate) ended_at: Time,
}

/// All that an undo would do. Nothing has been changed.
pub(crate) struct Restoration {
    session: SessionId,
    branch: Option<String>,
    now: Moment,
    goal: Moment,
    /// The files as they are, and as they are to be.
    files: [Listing; 2],
    staged: [Listing; 2],
    /// Where the branch was. It has been pruned, so only the files can be restored.
    lost_commit: Option<String>,
}

fn shown(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}

fn short(commit: Option<&String>) -> &str {
    commit.map_or("nothing", |commit| &commit[..commit.len().min(12)])
}

/// What `now` is to become: `before`, if the span changed it. `None` if it has been changed again since.
fn revert<T: PartialEq>([before, after, now]: [T; 3]) -> Option<T> {
    if before == after { Some(now) } else { (now == after || now == before).then_some(before) }
}

/// Also returns the paths that have been changed again.
fn revert_all(before: &Listing, after: &Listing, now: &Listing) -> (Listing, BTreeSet<Name>) {
    let (mut goal, mut conflicts) = (now.clone(), BTreeSet::new());
    for name in differences(before, after) {
        match revert([before, after, now].map(|listing| listing.get(name))) {
            Some(Some(entries)) => drop(goal.insert(name.clone(), entries.clone())),
            Some(None) => drop(goal.remove(name)),
            None => drop(conflicts.insert(name.clone())),
        }
    }
    (goal, conflicts)
}

impl Site<'_> {
    pub(crate) async fn plan_undo(
        &self,
        session: SessionId,
        branch: Option<&str>,
        span: &Span,
    ) -> Result<Restoration> {
        let Span { before, after, ended_at } = span;
        let now = self.record(session, branch, &[before, after]).await?;
        let files_of = async |moment: &Moment| {
            let mut files = self
                .files_of(moment.tree.as_ref().or(now.tree.as_ref()).expect("it was just recorded"))
                .await?;
            files.retain(|_, entries| !is_gitlink(Some(entries)));
            Result::<_>::Ok(files)
        };
        let (old, present) = (files_of(before).await?, files_of(&now).await?);
        let (files, mut conflicts) = revert_all(&old, &files_of(after).await?, &present);

        // What was changed between the end and the record of it is in that record, and is not the Session's.
        let unseen = *ended_at..=if after.tree.is_some() { after.at } else { now.at };
        let (times, left_out) = (self.times_of_change().await?, self.left_out_of(session, &now)?);
        let staying =
            listing::Cover(files.keys().filter(|name| present.contains_key(*name)).cloned().collect());
        for name in differences(&present, &files) {
            let is_late = times.get(name).is_some_and(|at| at != ended_at && unseen.contains(at));
            let is_blocked = !present.contains_key(name) && (left_out.blocks(name) || staying.blocks(name));
            conflicts.extend((is_late || is_blocked).then(|| name.clone()));
        }
        let mut conflicts = Vec::from_iter(conflicts.iter().map(|name| shown(name)));
        let tip =
            revert([&before.tip, &after.tip, &now.tip].map(|tip| tip.as_ref().filter(|_| branch.is_some())));
        let head = revert(
            [&before.head, &after.head, &now.head]
                .map(|head| head.as_ref().filter(|_| before.head.is_some())),
        );
        conflicts.extend(branch.filter(|_| tip.is_none()).map(|branch| format!("the branch {branch}")));
        conflicts.extend(head.is_none().then(|| "what is checked out".into()));
        if !conflicts.is_empty() {
            let more = conflicts.drain(conflicts.len().min(MOST_NAMED)..).count();
            conflicts.extend((more > 0).then(|| format!("{more} more")));
            let message =
                format!("nothing was undone, because these have changed since: {}", conflicts.join(", "));
            return Err(Error::new(
                Code::UndoConflict,
                message,
                "put them back or move them away, and try again",
            ));
        }

        let mut goal = Moment { head: head.flatten().cloned(), tip: tip.flatten().cloned(), ..now.clone() };
        let (mut staged, mut lost_commit) = (self.plan_index(session, span, &now, old).await?, None);
        if let Some(commit) = goal.tip.clone().filter(|_| goal.tip != now.tip)
            && self.commit_of(&commit).await?.is_none()
        {
            (goal, staged, lost_commit) = (now.clone(), Default::default(), Some(commit));
        }
        Ok(Restoration {
            lost_commit,
            session,
            branch: branch.map(Into::into),
            now,
            goal,
            files: [present, files],
            staged,
        })
    }

    /// The user's index as it is, and as it is to be. What has been staged since stays.
    async fn plan_index(
        &self,
        session: SessionId,
        span: &Span,
        now: &Moment,
        first_files: Listing,
    ) -> Result<[Listing; 2]> {
        let read = |moment: &Moment| {
            self.list(session, moment.staged.as_ref()).map(|list| list.map(|it| listing::parse(&it)))
        };
        let Some(mut present) = read(now)? else { return Ok(Default::default()) };
        present.retain(|_, entries| !is_gitlink(Some(entries)));
        // A new worktree has its commit staged.
        let before = read(&span.before)?.or((self.kind == Kind::Worktree).then_some(first_files));
        let Some(before) = before else { return Ok(Default::default()) };
        let (mut goal, _) = revert_all(&before, &read(&span.after)?.unwrap_or(present.clone()), &present);
        goal.retain(|_, entries| !is_gitlink(Some(entries)));
        Ok([present, goal])
    }

    /// As the last record found them.
    async fn times_of_change(&self) -> Result<HashMap<Name, Time>> {
        let output = self.in_store().with(["ls-files", "--debug", "-z"]).must(STEP).await?.output;
        let (mut times, mut rest) = (HashMap::new(), &output[..]);
        // Each name is followed by five lines, of which the first is `  ctime: SECONDS:NANOSECONDS`.
        while let Some(end) = rest.iter().position(|byte| *byte == 0) {
            let mut lines = rest[end + 1..].splitn(6, |byte| *byte == b'\n');
            let mut read = || {
                let (seconds, nanoseconds) =
                    str::from_utf8(lines.next()?).ok()?.strip_prefix("  ctime: ")?.split_once(':')?;
                Some((
                    Time(seconds.parse::<u64>().ok()? * 1000 + nanoseconds.parse::<u64>().ok()? / 1_000_000),
                    lines.nth(4)?,
                ))
            };
            let (time, after) =
                read().ok_or("git's answer is in an unknown form").map_err(Error::during(STEP))?;
            times.insert(rest[..end].to_vec(), time);
            rest = after;
        }
        Ok(times)
    }

    fn edits(id_length: usize, [present, goal]: &[Listing; 2], is_wanted: impl Fn(&Name) -> bool) -> Edits {
        let mut edits = Edits::new(id_length);
        differences(present, goal)
            .into_iter()
            .filter(|name| is_wanted(name))
            .for_each(|name| edits.set(name, goal.get(name)));
        edits
    }

    /// The span that the restoration is about to make, so that it can be undone even if it is cut short.
    pub(crate) async fn foresee(&self, plan: &Restoration) -> Result<Span> {
        let tree = self.tree_with(plan, |_| true).await?;
        let staged = plan.now.staged.as_ref().map(|_| {
            let mut all = Edits::new(0);
            plan.staged[1].iter().for_each(|(name, entries)| all.add(name, entries));
            self.keep_list(plan.session, &all.into_input().unwrap_or_default())
        });
        let staged =
            if plan.staged[0] == plan.staged[1] { plan.now.staged.clone() } else { staged.transpose()? };
        let after = Moment { tree: Some(tree), staged, ..plan.goal.clone() };
        Ok(Span { before: plan.now.clone(), ended_at: after.at, after })
    }

    /// The present tree, with those of the changes that are wanted.
    async fn tree_with(&self, plan: &Restoration, is_wanted: impl Fn(&Name) -> bool) -> Result<String> {
        let (index, edits) = (
            self.repository().join("planned"),
            Self::edits(self.open_store().await?, &plan.files, is_wanted),
        );
        let _ = std::fs::remove_file(index.with_extension("lock"));
        let git = || self.in_store().variable("GIT_INDEX_FILE", index.clone());
        git().with(["read-tree"]).with(&plan.now.tree).must(STEP).await?;
        git()
            .with(["update-index", "-z", "--index-info"])
            .input(edits.into_input().unwrap_or_default())
            .must(STEP)
            .await?;
        self.keep_tree(plan.session, git()).await
    }

    pub(crate) async fn restore(&self, plan: &Restoration) -> Result<()> {
        let Restoration { now, goal, files: [present, files], .. } = plan;
        // First the files of which there is a copy. Git checks that each is still as it was recorded.
        let halfway = self.tree_with(plan, |name| present.contains_key(name)).await?;
        self.on_files().with(["read-tree", "-m", "-u"]).with(&now.tree).with([halfway]).must(STEP).await?;
        // Then the missing ones, in a way that never replaces anything.
        self.edit_index(Self::edits(self.open_store().await?, &plan.files, |name| {
            !present.contains_key(name)
        }))
        .await?;
        let missing = listing::to_input(files.keys().filter(|name| !present.contains_key(*name)));
        self.on_files()
            .with(["checkout-index", "--index", "-z", "--stdin"])
            .input(missing)
            .must(STEP)
            .await?;
        if self.place.git.is_none() {
            return Ok(());
        }

        let (git, step) = (|| self.in_repository(Access::Write), "restore the branch");
        if let Some(branch) = plan.branch.as_ref().filter(|_| goal.tip != now.tip) {
            let update = git()?.with(["update-ref", "--no-deref", "--create-reflog", "-m", REASON]);
            let update =
                update.with(goal.tip.is_none().then_some("-d")).with([format!("refs/heads/{branch}")]);
            update.with(&goal.tip).with([now.tip.as_deref().unwrap_or_default()]).must(step).await?;
        }
        match goal.head.as_ref().filter(|_| goal.head != now.head) {
            Some(Head::Branch(name)) => drop(
                git()?
                    .with(["symbolic-ref", "-m", REASON, "HEAD", &format!("refs/heads/{name}")])
                    .must(step)
                    .await?,
            ),
            Some(Head::Detached(commit)) => drop(
                git()?.with(["update-ref", "--no-deref", "-m", REASON, "HEAD", commit]).must(step).await?,
            ),
            None => {}
        }
        let id_length =
            plan.staged.iter().flat_map(Listing::values).flatten().next().map_or(0, |entry| entry.id.len());
        if let Some(input) = Self::edits(id_length, &plan.staged, |_| true).into_input() {
            git()?
                .with(["update-index", "-z", "--index-info"])
                .input(input)
                .must("restore the index")
                .await?;
        }
        Ok(())
    }
}

impl Restoration {
    /// Empty if there is nothing to do.
    pub(crate) fn effects(&self) -> Vec<String> {
        let [present, files] = &self.files;
        let changed = differences(present, files);
        let describe = |name: &&Name| match (present.contains_key(*name), files.contains_key(*name)) {
            (true, true) => format!("Restore {}", shown(name)),
            (false, _) => format!("Bring back {}", shown(name)),
            (_, false) => format!("Remove {}", shown(name)),
        };
        let mut lines = Vec::from_iter(changed.iter().take(MOST_NAMED).map(describe));
        if let more @ 1.. = changed.len().saturating_sub(MOST_NAMED) {
            let digest = maia_policy_compiler::sha256(listing::to_input(changed));
            lines.push(format!(
                "Change {more} more files, which `maia session diff --stat` lists ({digest:.12})"
            ));
        }
        if let Some(branch) = self.branch.as_ref().filter(|_| self.goal.tip != self.now.tip) {
            lines.push(format!(
                "Move the branch {branch} from {} to {}",
                short(self.now.tip.as_ref()),
                short(self.goal.tip.as_ref())
            ));
        }
        lines.extend(self.goal.head.as_ref().filter(|_| self.goal.head != self.now.head).map(
            |head| match head {
                Head::Branch(name) => format!("Switch to the branch {name}"),
                Head::Detached(commit) => format!("Switch to the commit {}", short(Some(commit))),
            },
        ));
        lines.extend((self.staged[0] != self.staged[1]).then(|| "Restore what was staged".into()));
        let lost = self.lost_commit.as_ref().filter(|_| !lines.is_empty());
        lines.extend(
            lost.map(|commit| format!("Leave the branch: the repository no longer has the commit {commit}")),
        );
        lines
    }
}
