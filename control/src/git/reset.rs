//! The part of an undo that changes the user's repository: the branch, HEAD, the index and a merge under way.

use std::collections::HashSet;

use maia_api::SessionId;
use maia_api::work::Kind;
use maia_policy_compiler::Access;
use maia_supervisor_protocol::{Done, Forgotten, Request};

use super::listing::{self, Edits, FLAG_OPTIONS, Listing, differences, is_gitlink};
use super::moment::{Head, Moment};
use super::restore::{Span, revert, revert_all};
use super::site::Site;
use crate::Result;

const STEP: &str = "restore the branch and the index";
const REASON: &str = "maia session undo";

pub(super) struct Reset {
    branch: Option<String>,
    pub(super) now: Moment,
    pub(super) goal: Moment,
    /// The index as it is, and as it is to be.
    pub(super) staged: [Listing; 2],
    /// What cannot be restored, because the repository has pruned it.
    pub(super) losses: Vec<String>,
}

fn short(commit: Option<&String>) -> &str {
    commit.map_or("nothing", |commit| &commit[..commit.len().min(12)])
}

impl Reset {
    /// Adds to `conflicts` what has been changed since.
    pub(super) fn new(
        branch: Option<&str>,
        Span { before, after, .. }: &Span,
        now: Moment,
        conflicts: &mut Vec<String>,
    ) -> Self {
        let (moments, mut goal) = ([before, after, &now], now.clone());
        // The repository may be one that the Session made.
        if before.head.is_some() {
            // On another branch, the Session's changes may be anybody's.
            let is_elsewhere = now.head != after.head && now.head != before.head;
            conflicts.extend(is_elsewhere.then(|| "what is checked out".into()));
            goal.head = before.head.clone();
            match revert(moments.map(|it| &it.markers)) {
                Some(markers) => goal.markers = markers.clone(),
                None => conflicts.push("the merge that is under way".into()),
            }
        }
        match branch.map(|branch| (branch, revert(moments.map(|it| &it.tip)))) {
            Some((_, Some(tip))) => goal.tip = tip.clone(),
            Some((branch, None)) => conflicts.push(format!("the branch {branch}")),
            None => {}
        }
        Self { branch: branch.map(Into::into), now, goal, staged: Default::default(), losses: Vec::new() }
    }

    pub(super) fn effects(&self) -> Vec<String> {
        let Self { now, goal, .. } = self;
        let moved = self.branch.as_ref().filter(|_| goal.tip != now.tip).map(|branch| {
            format!(
                "Move the branch {branch} from {} to {}",
                short(now.tip.as_ref()),
                short(goal.tip.as_ref())
            )
        });
        let switched = goal.head.as_ref().filter(|_| goal.head != now.head).map(|head| match head {
            Head::Branch(name) => format!("Switch to the branch {name}"),
            Head::Detached(commit) => format!("Switch to the commit {}", short(Some(commit))),
        });
        let verb = if goal.markers.is_empty() { "Drop" } else { "Bring back" };
        let marked = (goal.markers != now.markers)
            .then(|| format!("{verb} an unfinished merge, rebase or cherry-pick"));
        let staged = (self.staged[0] != self.staged[1]).then(|| "Restore what was staged".into());
        [moved, switched, marked, staged].into_iter().flatten().collect()
    }
}

impl Site<'_> {
    /// Adds the index to the plan, in which what has been staged since stays, and takes out what has been pruned.
    pub(super) async fn complete(
        &self,
        reset: &mut Reset,
        session: SessionId,
        span: &Span,
        first_files: Listing,
    ) -> Result<()> {
        let read = |moment: &Moment| {
            self.list(session, moment.staged.as_ref()).map(|list| list.map(|it| listing::parse(&it)))
        };
        // A new worktree has its commit staged.
        let before = read(&span.before)?.or((self.kind == Kind::Worktree).then_some(first_files));
        if let Some((before, mut present)) = before.zip(read(&reset.now)?) {
            let (mut goal, _) = revert_all(&before, &read(&span.after)?.unwrap_or(present.clone()), &present);
            [&mut present, &mut goal]
                .into_iter()
                .for_each(|it| it.retain(|_, entries| !is_gitlink(Some(entries))));
            reset.staged = [present, goal];
        }
        let Reset { now, goal, staged: [present, wanted], losses, .. } = reset;
        let detached = if let Some(Head::Detached(commit)) = &goal.head { Some(commit) } else { None };
        let commits = Vec::from_iter(goal.tip.iter().chain(detached).cloned());
        let changed = Vec::from_iter(differences(present, wanted).into_iter().cloned());
        let blobs = changed.iter().flat_map(|name| wanted.get(name)).flatten().map(|entry| &entry.id);
        let missing = self.missing(commits.iter().chain(blobs)).await?;
        if let Some(commit) = commits.iter().find(|commit| missing.contains(*commit)) {
            losses.push(format!(
                "Leave the branch and the index: the repository no longer has the commit {commit}"
            ));
            (*goal, *wanted) = (now.clone(), present.clone());
        }
        for name in changed {
            if wanted
                .get(&name)
                .is_some_and(|entries| entries.iter().any(|entry| missing.contains(&entry.id)))
            {
                losses.push(format!("What was staged of {} has been pruned", String::from_utf8_lossy(&name)));
                wanted.remove(&name);
                wanted.extend(present.get(&name).cloned().map(|entries| (name, entries)));
            }
        }
        Ok(())
    }

    async fn missing(&self, ids: impl Iterator<Item = &String>) -> Result<HashSet<String>> {
        let input = String::from_iter(ids.map(|id| format!("{id}\n")));
        if input.is_empty() {
            return Ok(HashSet::new());
        }
        let check = self.in_repository(Access::Read)?.with(["cat-file", "--batch-check"]).input(input.into());
        Ok(check
            .must(STEP)
            .await?
            .text()
            .lines()
            .filter_map(|line| line.strip_suffix(" missing"))
            .map(Into::into)
            .collect())
    }

    pub(super) async fn reset(&self, Reset { branch, now, goal, staged, .. }: &Reset) -> Result<()> {
        let Some(place) = &self.place.git else { return Ok(()) };
        let git = || self.in_repository(Access::Write);
        if let Some(branch) = branch.as_ref().filter(|_| goal.tip != now.tip) {
            let update = git()?.with(["update-ref", "--no-deref", "--create-reflog", "-m", REASON]);
            let update =
                update.with(goal.tip.is_none().then_some("-d")).with([format!("refs/heads/{branch}")]);
            update.with(&goal.tip).with([now.tip.as_deref().unwrap_or_default()]).must(STEP).await?;
        }
        if let Some(head) = goal.head.as_ref().filter(|_| goal.head != now.head) {
            let switch = match head {
                Head::Branch(name) => {
                    git()?.with(["symbolic-ref", "-m", REASON, "HEAD", &format!("refs/heads/{name}")])
                }
                Head::Detached(commit) => {
                    git()?.with(["update-ref", "--no-deref", "-m", REASON, "HEAD", commit])
                }
            };
            switch.must(STEP).await?;
        }
        let id_length =
            staged.iter().flat_map(Listing::values).flatten().next().map_or(0, |entry| entry.id.len());
        if let Some(input) = Edits::between(id_length, staged, |_| true).into_input() {
            git()?.with(["update-index", "-z", "--index-info"]).input(input).must(STEP).await?;
        }
        for option in FLAG_OPTIONS {
            let has_flag =
                |name: &&Vec<u8>| staged[1].get(*name).is_some_and(|entries| entries[0].has_flag(option));
            let names = listing::to_input(differences(&staged[0], &staged[1]).into_iter().filter(has_flag));
            if !names.is_empty() {
                git()?.with(["update-index", option, "-z", "--stdin"]).input(names).must(STEP).await?;
            }
        }
        if goal.markers != now.markers {
            let script = r#"cd "$0" && rm -f $1 && shift && while [ "$1" ]; do printf %s "$2" >"$1" && shift 2 || exit; done"#;
            let shell = self
                .command("sh")
                .reach(place.common.clone(), Access::Write)
                .with(["-c", script])
                .with([&place.own.0]);
            let stale = Vec::from_iter(now.markers.keys().map(String::as_str)).join(" ");
            shell
                .with([stale])
                .with(goal.markers.iter().flat_map(|(name, text)| [name, text]))
                .must(STEP)
                .await?;
        }
        if (&goal.markers, &goal.head) != (&now.markers, &now.head) {
            self.service
                .supervisor
                .ask::<Done>(Request::Forget(self.place.clone(), Forgotten::Rebase))
                .await?;
        }
        Ok(())
    }
}
