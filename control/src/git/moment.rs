//! Records a workspace as it is now, without touching it or its repository.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use maia_api::{Error, SessionId, Time};
use maia_policy_compiler::{Access, sha256};
use serde::{Deserialize, Serialize};

use super::errand::Command;
use super::listing::{self, Cover, Edits, Listing, Name, is_gitlink};
use super::site::{Site, save};
use crate::Result;

const STEP: &str = "record the workspace";
#[rustfmt::skip]
const MARKERS: [&str; 8] = [
    "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "AUTO_MERGE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
];
/// Prints HEAD's branch, its commit, the tip of the branch `$1` or HEAD's, and `=` and the text of each marker that is
/// there. A NUL ends each.
const READ_REFS: &str = r#"named=$(git symbolic-ref --quiet HEAD); printf '%s\0' "$named"
    for name in HEAD "${1:+refs/heads/}${1:-$named}"; do git rev-parse --quiet --verify "$name^{commit}"; printf '\0'; done
    shift; for name; do [ -f "$GIT_DIR/$name" ] && printf = && head -c 8192 "$GIT_DIR/$name" | tr -d '\0'; printf '\0'; done"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Head {
    /// Without `refs/heads/`.
    Branch(String),
    Detached(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub(crate) at: Time,
    /// Of the files that git does not ignore. `None` if they were not looked at.
    pub(crate) tree: Option<String>,
    pub(crate) head: Option<Head>,
    /// HEAD's.
    pub(crate) commit: Option<String>,
    /// Of the Session's branch.
    pub(crate) tip: Option<String>,
    /// The files of a merge or the like that is under way, by name.
    pub(super) markers: BTreeMap<String, String>,
    /// The digests of lists: the user's index if it could be read, what was left out of `tree`, and its files' modes.
    pub(super) staged: Option<String>,
    pub(super) left_out: Option<String>,
    pub(super) modes: Option<String>,
}

impl Moment {
    pub(super) fn blank() -> Self {
        let (tree, head, commit, tip, markers, staged, left_out, modes) = Default::default();
        Self { at: Time::now(), tree, head, commit, tip, markers, staged, left_out, modes }
    }
}

/// What has been found in the workspace.
struct Found {
    files: BTreeSet<Name>,
    /// What git ignores, and nested repositories.
    left_out: Cover,
    repositories: Vec<Name>,
}

impl Site<'_> {
    /// With `branch`, or else the one that is checked out.
    pub(crate) async fn record_refs(&self, branch: Option<&str>) -> Result<Moment> {
        let Some(git) = &self.place.git else { return Ok(Moment::blank()) };
        let shell =
            self.command("sh").reach(git.common.clone(), Access::Read).variable("GIT_DIR", git.own.clone());
        let shell =
            shell.variable("GIT_WORK_TREE", "/tmp").with(["-c", READ_REFS, "sh", branch.unwrap_or_default()]);
        let output = shell.with(MARKERS).must(STEP).await?.output;
        let mut fields = output.split(|byte| *byte == 0).map(String::from_utf8_lossy);
        let mut next = || fields.next().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let (named, commit, tip) = (next(), next(), next());
        let current =
            named.and_then(|name| name.strip_prefix("refs/heads/").map(|name| Head::Branch(name.into())));
        let markers = MARKERS
            .into_iter()
            .zip(fields)
            .filter_map(|(name, it)| Some((name.into(), it.strip_prefix('=')?.into())));
        let head = current.or(commit.clone().map(Head::Detached));
        Ok(Moment { head, commit, tip, markers: markers.collect(), ..Moment::blank() })
    }

    pub(super) async fn commit_of(&self, name: &str) -> Result<Option<String>> {
        let ask =
            self.in_repository(Access::Read)?.with(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        ask.with([format!("{name}^{{commit}}")]).answer().await
    }

    pub(crate) async fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        self.commit_of(&format!("refs/heads/{branch}")).await
    }

    /// It has each file that is in one of the `earlier`, even if git has come to ignore that. It has none that the
    /// first of them left out, whose old contents are unknown.
    pub(crate) async fn record(
        &self,
        session: SessionId,
        branch: Option<&str>,
        earlier: &[&Moment],
    ) -> Result<Moment> {
        let id_length = self.open_store().await?;
        let list_staged = async {
            let Some(_) = self.place.git else { return Ok(None) };
            self.in_repository(Access::Read)?.with(["ls-files", "--stage", "-v", "-z"]).run().await.map(Some)
        };
        // Each only reads.
        let (moment, found, listed) = tokio::join!(self.record_refs(branch), self.look(), list_staged);
        let (mut moment, found, mut staged) = (moment?, found?, Listing::new());
        if let Some(listed) = listed?.filter(|it| it.has_succeeded) {
            (moment.staged, staged) =
                (Some(self.keep_list(session, &listed.output)?), listing::parse(&listed.output));
        }
        moment.left_out = Some(self.keep_list(session, &listing::to_input(&found.left_out.0))?);

        let left_out = |listing: &Listing| {
            let files = listing
                .iter()
                .filter(|(name, entries)| !is_gitlink(Some(entries)) && found.left_out.has(name));
            Vec::from_iter(files.map(|(name, _)| name.clone()))
        };
        let unknown =
            earlier.first().map(|first| self.left_out_of(session, first)).transpose()?.unwrap_or_default();
        let mut wanted = BTreeSet::from_iter(
            found.files.iter().cloned().chain(left_out(&staged)).filter(|it| !unknown.has(it)),
        );
        for tree in earlier.iter().filter_map(|it| it.tree.as_ref()) {
            let had = self.files_of(tree).await?;
            wanted.extend(left_out(&had));
            wanted.extend(had.into_keys().filter(|name| found.files.contains(name)));
        }
        // Git keeps only whether a file is executable. One that has just gone is no failure.
        let stat = self
            .command("xargs")
            .reach(self.place.workspace.clone(), Access::Write)
            .folder(self.place.workspace.clone());
        let stat =
            stat.with(["-0", "-r", "stat", "--printf", r"%a %n\0", "--"]).input(listing::to_input(&wanted));
        let has_unseen = !wanted.is_subset(&found.files);
        let (modes, tree) = tokio::join!(stat.run(), self.write_tree(session, id_length, wanted, has_unseen));
        (moment.modes, moment.tree) = (Some(self.keep_list(session, &modes?.output)?), Some(tree?));
        Ok(Moment { at: Time::now(), ..moment })
    }

    async fn look(&self) -> Result<Found> {
        // With no index, every file is untracked.
        let status = self.on_files().variable("GIT_INDEX_FILE", "/tmp/none");
        let status =
            status.with(["status", "--porcelain", "-z", "--untracked-files=all", "--ignored=matching"]);
        let mut found =
            Found { files: BTreeSet::new(), left_out: Cover::default(), repositories: Vec::new() };
        for record in listing::records(&status.must(STEP).await?.output) {
            match record.split_at_checked(3) {
                Some((b"?? ", name)) if !name.ends_with(b"/") => drop(found.files.insert(name.into())),
                Some((kind, name)) => {
                    found.repositories.extend((kind == b"?? ").then(|| name.into()));
                    found.left_out.0.insert(name.into());
                }
                None => {}
            }
        }
        Ok(found)
    }

    pub(super) async fn nested_repositories(&self) -> Result<Vec<Name>> {
        Ok(self.look().await?.repositories)
    }

    /// The index is kept from one time to the next, so that only the files which have changed are read.
    async fn write_tree(
        &self,
        session: SessionId,
        id_length: usize,
        wanted: BTreeSet<Name>,
        has_unseen: bool,
    ) -> Result<String> {
        // It is left by a git that was killed. No other can be running.
        let _ = fs::remove_file(self.repository().join("index.lock"));
        let known = self.in_store().with(["ls-files", "--stage", "-z"]).run().await?;
        if !known.has_succeeded {
            let _ = fs::remove_file(self.repository().join("index"));
        }
        let (mut known, mut edits) = (listing::parse(&known.output), Edits::new(id_length));
        let stale = known.extract_if(.., |name, entries| !wanted.contains(name) || is_gitlink(Some(entries)));
        stale.for_each(|(name, _)| edits.set(&name, None));
        wanted.iter().filter(|name| !known.contains_key(*name)).for_each(|name| edits.expect(name));
        self.edit_index(edits).await?;
        if !wanted.is_empty() {
            self.on_files().with(["add", "--update"]).must(STEP).await?;
        }
        // One that git ignores may have become a repository, which the next run would enter.
        let mut edits = Edits::new(id_length);
        if has_unseen {
            let added =
                listing::parse(&self.in_store().with(["ls-files", "--stage", "-z"]).must(STEP).await?.output);
            added
                .iter()
                .filter(|(_, entries)| is_gitlink(Some(entries)))
                .for_each(|(name, _)| edits.set(name, None));
        }
        self.edit_index(edits).await?;
        self.keep_tree(session, self.on_files()).await
    }

    pub(super) async fn edit_index(&self, edits: Edits) -> Result<()> {
        let Some(input) = edits.into_input() else { return Ok(()) };
        self.on_files().with(["update-index", "-z", "--index-info"]).input(input).must(STEP).await.map(drop)
    }

    /// Writes the index as a tree, with a ref that keeps it until the Session is archived.
    pub(super) async fn keep_tree(&self, session: SessionId, git: Command<'_>) -> Result<String> {
        let tree = git.with(["write-tree"]).must(STEP).await?.text();
        let name = self.repository().join(format!("refs/{session}/{tree}"));
        save(&name, format!("{tree}\n").as_bytes()).map_err(Error::during(STEP)).map(|()| tree)
    }

    fn lists(&self, session: SessionId) -> PathBuf {
        self.store.join(session.to_string())
    }

    pub(super) fn keep_list(&self, session: SessionId, list: &[u8]) -> Result<String> {
        let digest = sha256(list);
        let file = self.lists(session).join(&digest);
        let is_there = fs::metadata(&file).is_ok_and(|it| it.len() == list.len() as u64);
        if is_there { Ok(digest) } else { save(&file, list).map_err(Error::during(STEP)).map(|()| digest) }
    }

    pub(super) fn list(&self, session: SessionId, digest: Option<&String>) -> Result<Option<Vec<u8>>> {
        digest
            .map(|digest| fs::read(self.lists(session).join(digest)))
            .transpose()
            .map_err(Error::during("read a snapshot"))
    }

    pub(super) fn left_out_of(&self, session: SessionId, moment: &Moment) -> Result<Cover> {
        let list = self.list(session, moment.left_out.as_ref())?.unwrap_or_default();
        Ok(Cover(listing::records(&list).map(Vec::from).collect()))
    }

    /// Frees what was recorded for `session`, and for no other.
    pub(crate) async fn discard(&self, session: SessionId) {
        let refs = self.repository().join("refs");
        let _ = [self.lists(session), refs.join(session.to_string())].map(fs::remove_dir_all);
        if fs::read_dir(refs).is_ok_and(|mut others| others.next().is_some()) {
            let _ = self.in_store().with(["repack", "-a", "-d", "--quiet", "--window=0"]).run().await;
            let _ = self.in_store().with(["prune"]).run().await;
        } else {
            let _ = fs::remove_dir_all(&self.store);
        }
    }
}
