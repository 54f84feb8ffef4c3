//! The differences between two recorded trees.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use maia_api::SessionId;
use maia_api::work::{ChangedFile, Diff, Differences, Status};
use maia_plan::Bytes;
use maia_policy_compiler::Access;

use super::listing::records;
use super::site::Site;
use crate::Result;

const STEP: &str = "compare the files";
/// So that an answer fits in one message, however it has to be spelled.
const MOST_PATCH_BYTES: u64 = 6 << 20;
const MOST_LOG_BYTES: u64 = 64 << 10;
const MOST_LOG_LINES: usize = 100;
const MOST_FILES: usize = 50_000;

impl Site<'_> {
    pub(crate) async fn differences(
        &self,
        session_id: SessionId,
        trees: [&str; 2],
        Diff { stat, binary, .. }: &Diff,
        hidden: &[PathBuf],
    ) -> Result<Differences> {
        let excluded = || {
            let pattern = |path: &PathBuf| {
                OsString::from_iter([OsStr::new(":(exclude,literal,top)"), path.as_os_str()])
            };
            ["--".into()].into_iter().chain(hidden.iter().map(pattern))
        };
        let compare = || -> Result<_> {
            // An archived worktree has left only its branch.
            let git =
                if self.repository().exists() { self.in_store() } else { self.in_repository(Access::Read)? };
            let git = git.setting("core.bigFileThreshold", "64m");
            Ok(git.with(["diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"]).with(trees))
        };
        let listed = compare()?.with(["-z", "--raw", "--numstat"]).with(excluded()).must(STEP).await?.output;
        // For each file a header and a name, and after those a line of counts for each.
        let listed = Vec::from_iter(records(&listed));
        let (named, counts) = listed.split_at(listed.len() / 3 * 2);
        let files = named.chunks_exact(2).zip(counts).take(MOST_FILES).map(|(named, counts)| {
            let mut counts =
                counts.split(|byte| *byte == b'\t').map(|it| str::from_utf8(it).ok()?.parse().ok());
            ChangedFile {
                path: OsStr::from_bytes(named[1]).into(),
                status: match named[0].last() {
                    Some(b'A') => Status::Added,
                    Some(b'D') => Status::Deleted,
                    _ => Status::Modified,
                },
                added_lines: counts.next().flatten(),
                removed_lines: counts.next().flatten(),
            }
        });
        let mut differences = Differences {
            session_id,
            files: files.collect(),
            patch: None,
            is_truncated: counts.len() > MOST_FILES,
        };
        if !stat {
            let mut patch = compare()?
                .with(["--patch"])
                .with(binary.then_some("--binary"))
                .with(excluded())
                .at_most(MOST_PATCH_BYTES)
                .run()
                .await?;
            let is_cut = patch.output.len() as u64 == MOST_PATCH_BYTES;
            (patch.has_succeeded, differences.is_truncated) =
                (patch.has_succeeded || is_cut, differences.is_truncated || is_cut);
            differences.patch =
                Some(Bytes::from(OsStr::from_bytes(&patch.checked(STEP, "try again")?.output)));
        }
        Ok(differences)
    }

    /// A line for each commit that `remote` is not known to have, and for each file in it.
    pub(crate) async fn outgoing(&self, commit: &str, remote: &str) -> Result<Vec<String>> {
        let log = self.in_repository(Access::Read)?.with([
            "log",
            "--no-show-signature",
            "--no-renames",
            "--name-status",
        ]);
        let log = log.with(["--format=%h %s", commit, "--not", &format!("--remotes={remote}"), "--"]);
        let text = log.at_most(MOST_LOG_BYTES).run().await?.text();
        let describe = |line: &str| {
            line.split_once('\t')
                .map_or(format!("  {line}"), |(status, name)| format!("      {status} {name}"))
        };
        let mut lines = Vec::from_iter(text.lines().filter(|line| !line.is_empty()).map(describe));
        if lines.len() > MOST_LOG_LINES {
            lines.splice(MOST_LOG_LINES.., ["  and more".into()]);
        }
        Ok(lines)
    }
}
