//! Takes a workspace back over one span of time, and leaves what was done outside it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use maia_api::{Code, Error, SessionId, Time};
use maia_policy_compiler::Access;
use serde::{Deserialize, Serialize};

use super::listing::{self, Edits, Listing, Name, differences, is_gitlink};
use super::moment::Moment;
use super::reset::Reset;
use super::site::Site;
use crate::Result;

const STEP: &str = "restore the files";
const MOST_NAMED: usize = 50;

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
    reset: Reset,
    /// The files as they are, and as they are to be.
    files: [Listing; 2],
    /// The digest of the list of the modes that they had.
    modes: Option<String>,
}

fn shown(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}

/// What `now` is to become: `before`, if the span changed it. `None` if it has been changed again since.
pub(super) fn revert<T: PartialEq>([before, after, now]: [T; 3]) -> Option<T> {
    if before == after { Some(now) } else { (now == after || now == before).then_some(before) }
}

/// Also returns the paths that have been changed again.
pub(super) fn revert_all(before: &Listing, after: &Listing, now: &Listing) -> (Listing, BTreeSet<Name>) {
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
        let mut reset = Reset::new(branch, span, now, &mut conflicts);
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

        self.complete(&mut reset, session, span, old).await?;
        // It may have been moved to a file that is about to be removed.
        let is_there = |name: &Name| {
            left_out.has(name)
                || present.range(name.clone()..).next().is_some_and(|(it, _)| it.starts_with(name))
        };
        let gone = self
            .left_out_of(session, before)?
            .0
            .into_iter()
            .filter(|name| !is_there(name) && !files.contains_key(name));
        let gone = gone
            .take(MOST_NAMED)
            .map(|name| format!("{} has gone, and was ignored, so there is no copy of it", shown(&name)));
        reset.losses.extend(Vec::from_iter(gone));
        Ok(Restoration { session, reset, files: [present, files], modes: before.modes.clone() })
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

    /// The span that the restoration is about to make, so that it can be undone even if it is cut short.
    pub(crate) async fn foresee(&self, plan: &Restoration) -> Result<Span> {
        let tree = self.tree_with(plan, |_| true).await?;
        let Reset { now, goal, staged: [present, wanted], .. } = &plan.reset;
        let staged = if present == wanted {
            now.staged.clone()
        } else {
            Some(self.keep_list(plan.session, &listing::spell(wanted))?)
        };
        let after = Moment { tree: Some(tree), staged, modes: plan.modes.clone(), ..goal.clone() };
        Ok(Span { before: now.clone(), ended_at: after.at, after })
    }

    /// The present tree, with those of the changes that are wanted.
    async fn tree_with(&self, plan: &Restoration, is_wanted: impl Fn(&Name) -> bool) -> Result<String> {
        let (index, edits) = (
            self.repository().join("planned"),
            Edits::between(self.open_store().await?, &plan.files, is_wanted),
        );
        let _ = std::fs::remove_file(index.with_extension("lock"));
        let git = || self.in_store().variable("GIT_INDEX_FILE", index.clone());
        git().with(["read-tree"]).with(&plan.reset.now.tree).must(STEP).await?;
        git()
            .with(["update-index", "-z", "--index-info"])
            .input(edits.into_input().unwrap_or_default())
            .must(STEP)
            .await?;
        self.keep_tree(plan.session, git()).await
    }

    pub(crate) async fn restore(&self, plan: &Restoration) -> Result<()> {
        let Restoration { reset: reset @ Reset { now, .. }, files: [present, files], .. } = plan;
        // First the files of which there is a copy. Git checks that each is still as it was recorded.
        let halfway = self.tree_with(plan, |name| present.contains_key(name)).await?;
        self.on_files().with(["read-tree", "-m", "-u"]).with(&now.tree).with([halfway]).must(STEP).await?;
        // Then the missing ones, in a way that never replaces anything.
        self.edit_index(Edits::between(self.open_store().await?, &plan.files, |name| {
            !present.contains_key(name)
        }))
        .await?;
        let missing = listing::to_input(files.keys().filter(|name| !present.contains_key(*name)));
        self.on_files()
            .with(["checkout-index", "--index", "-z", "--stdin"])
            .input(missing)
            .must(STEP)
            .await?;
        self.restore_modes(plan).await?;
        self.reset(reset).await
    }

    async fn restore_modes(
        &self,
        Restoration { session, files: [present, files], modes, .. }: &Restoration,
    ) -> Result<()> {
        let (list, mut by_mode) =
            (self.list(*session, modes.as_ref())?.unwrap_or_default(), BTreeMap::<_, Vec<u8>>::new());
        for record in listing::records(&list) {
            let Some(space) = record.iter().position(|byte| *byte == b' ') else { continue };
            let (mode, name) = (&record[space.saturating_sub(3)..space], &record[space + 1..]);
            if files
                .get(name)
                .is_some_and(|entries| entries[0].is_file() && present.get(name) != Some(entries))
            {
                by_mode.entry(shown(mode)).or_default().extend([name, b"\0"].concat());
            }
        }
        for (mode, names) in by_mode {
            let xargs = self
                .command("xargs")
                .reach(self.place.workspace.clone(), Access::Write)
                .folder(self.place.workspace.clone());
            xargs.with(["-0", "chmod", &mode, "--"]).input(names).must(STEP).await?;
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
        lines.extend(self.reset.effects());
        if !lines.is_empty() {
            lines.extend(self.reset.losses.iter().take(MOST_NAMED).cloned());
        }
        lines
    }
}
