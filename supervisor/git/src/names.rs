//! What each name in a git folder is for, and so what a sandbox may do with it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_plan::OwnBranch;

const ALTERNATES: &str = "it would make the host's git read another repository";
const REFTABLE: &str =
    "refs in the reftable format cannot be checked. `git refs migrate --ref-format=files` converts them";
pub(crate) const REPLACEMENT: &str = "a replacement changes what the host's git takes an object to be";
const NOT_OWN: &str = "a Session with --base changes only its own branch and worktree";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// Changes go to the private folder.
    Private(Original),
    /// A file of the host's, or a folder of them.
    Shared(Kind),
    /// A folder of the host's, where a file may not be.
    Folder,
    /// A lock or a temporary object, which the host's git never reads.
    Draft,
    Frozen(&'static str),
}

/// What becomes of the host's file of a private name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Original {
    Kept,
    /// A cache, or the state of a rebase. It would be wrong once the sandbox has moved on, so it is removed.
    Disposable,
    Hidden,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Head,
    Ref,
    PackedRefs,
    Shallow,
    Log,
    /// Such as MERGE_HEAD, which git writes in place.
    Marker,
    Index,
    Loose,
    Pack,
    PackIndex,
    /// Git only shows or copies it.
    Data,
}

impl Kind {
    pub(crate) fn is_object(self) -> bool {
        matches!(self, Self::Loose | Self::Pack | Self::PackIndex)
    }
}

/// Paths are relative to the view.
#[derive(Debug, PartialEq)]
pub(crate) struct Name {
    pub(crate) class: Class,
    /// Has the objects and the branches.
    pub(crate) repository: PathBuf,
    /// Has HEAD and the index.
    pub(crate) worktree: PathBuf,
    /// Relative to `worktree`.
    pub(crate) rest: PathBuf,
}

impl Name {
    pub(crate) fn may_be_folder(&self) -> bool {
        match self.class {
            Class::Folder => true,
            Class::Shared(Kind::Ref) => self.rest.starts_with("refs"),
            Class::Shared(Kind::Log) => self.rest.starts_with("logs/refs"),
            Class::Shared(Kind::Data) => self.rest.starts_with("lfs"),
            _ => false,
        }
    }
}

/// `has_head` tells which of the host's folders are git folders.
pub(crate) fn classify(
    path: &Path,
    branch: Option<&OwnBranch>,
    mut has_head: impl FnMut(&Path) -> bool,
) -> Name {
    let parts: Vec<&[u8]> = path.iter().map(OsStrExt::as_bytes).collect();
    let join = |parts: &[&[u8]]| PathBuf::from_iter(parts.iter().map(|part| OsStr::from_bytes(part)));
    let (mut repository, mut worktree) = (0, 0);
    loop {
        match parts[worktree..] {
            [b"worktrees", _, _, ..] if repository == worktree && has_head(&join(&parts[..worktree + 2])) => {
                worktree += 2
            }
            // A submodule's name may have slashes. The shortest that fits is the one that no sandbox can have made.
            [b"modules", ..] => match (worktree + 2..parts.len()).find(|end| has_head(&join(&parts[..*end])))
            {
                Some(end) => (repository, worktree) = (end, end),
                None => break,
            },
            _ => break,
        }
    }
    let class = match parts[worktree..] {
        [b"objects", ..] if repository != worktree => Class::Private(Original::Kept),
        ref rest => in_git_folder(rest),
    };
    let (repository, rest) = (join(&parts[..repository]), join(&parts[worktree..]));
    let class = branch.map_or(class, |branch| confine(class, path, branch));
    Name { class, repository, worktree: join(&parts[..worktree]), rest }
}

pub(crate) fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "lock")
}

fn is_hex(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn in_git_folder(parts: &[&[u8]]) -> Class {
    use {Class::*, Kind::*, Original::*};
    if let Some((last, above)) = parts.split_last()
        && let Some(locked) = last.strip_suffix(b".lock").filter(|name| !name.is_empty())
    {
        return match in_git_folder(&[above, &[locked]].concat()) {
            Shared(_) => Draft,
            Draft | Folder | Private(_) => Private(Kept),
            frozen => frozen,
        };
    }
    match *parts {
        [b"HEAD"] => Shared(Head),
        [b"index"] => Shared(Index),
        [name] if name.strip_prefix(b"sharedindex.").is_some_and(is_hex) => Shared(Index),
        [b"shallow"] => Shared(Shallow),
        [b"packed-refs"] => Shared(PackedRefs),
        [b"refs", b"replace", ..] => Frozen(REPLACEMENT),
        [b"refs", _, ..] => Shared(Ref),
        [b"logs"] | [b"lfs"] => Folder,
        [b"logs", _, ..] => Shared(Log),
        [b"ORIG_HEAD" | b"MERGE_HEAD" | b"CHERRY_PICK_HEAD" | b"REVERT_HEAD" | b"REBASE_HEAD"]
        | [b"AUTO_MERGE" | b"MERGE_AUTOSTASH"] => Shared(Marker),
        [b"MERGE_MSG" | b"MERGE_MODE" | b"SQUASH_MSG"]
        | [b"lfs", b"objects" | b"tmp" | b"incomplete", ..] => Shared(Data),
        [b"reftable", ..] => Frozen(REFTABLE),
        [b"objects", ref inside @ ..] => in_objects(inside),
        [b"rebase-merge" | b"rebase-apply" | b"sequencer" | b"rr-cache", ..]
        | [b"MERGE_RR" | b"FETCH_HEAD" | b"gc.log" | b"gc.pid"]
        | [b"info", b"refs"] => Private(Disposable),
        [name] if name.starts_with(b"BISECT_") => Private(Disposable),
        _ => Private(Kept),
    }
}

fn in_objects(parts: &[&[u8]]) -> Class {
    use {Class::*, Kind::*, Original::*};
    match *parts {
        [] => Private(Kept),
        [b"pack"] => Folder,
        [fan] if fan.len() == 2 && is_hex(fan) => Folder,
        [fan, name] if fan.len() == 2 && is_hex(fan) && name.starts_with(b"tmp_obj_") => Draft,
        [fan, name] if fan.len() == 2 && is_hex(fan) && is_hex(name) => Shared(Loose),
        [b"info", b"alternates" | b"http-alternates"] => Frozen(ALTERNATES),
        // Git takes any index in this folder for a pack's, whatever its name. So temporary ones are private.
        [b"pack", name] if !name.starts_with(b".") && !name.starts_with(b"tmp_") => {
            match name.rsplit(|byte| *byte == b'.').next() {
                Some(b"pack") => Shared(Pack),
                Some(b"idx") => Shared(PackIndex),
                Some(b"keep" | b"promisor" | b"mtimes") => Shared(Data),
                _ => Private(Disposable),
            }
        }
        [b"info"] => Private(Kept),
        _ => Private(Disposable),
    }
}

/// What is left to a sandbox that has a branch of its own.
fn confine(class: Class, path: &Path, OwnBranch { branch, worktree }: &OwnBranch) -> Class {
    let unlocked = if is_lock(path) { &path.with_extension("") } else { path };
    let as_ref = unlocked.strip_prefix("logs").unwrap_or(unlocked);
    let leads_to_branch = Path::new("refs/heads").join(branch).starts_with(as_ref);
    match class {
        _ if path.starts_with(Path::new("worktrees").join(worktree)) => class,
        // Git takes this lock, and may rewrite the list, to delete any ref, even the worktree's own.
        _ if as_ref == Path::new("refs/stash") || path == Path::new("packed-refs.lock") => {
            Class::Private(Original::Hidden)
        }
        Class::Shared(Kind::PackedRefs) if path == Path::new("packed-refs") => Class::Private(Original::Kept),
        Class::Private(_) | Class::Shared(Kind::Data) => Class::Private(Original::Kept),
        _ if path.starts_with("objects") || as_ref == Path::new("refs/heads").join(branch) => class,
        _ if leads_to_branch && unlocked == path => Class::Folder,
        _ => Class::Frozen(NOT_OWN),
    }
}

#[cfg(test)]
mod tests {
    use super::{Class::*, Kind::*, Original::*, *};

    fn name(path: &str, branch: Option<&OwnBranch>) -> Name {
        let known = ["worktrees/w", "worktrees/other", "modules/a/b", "modules/a/b/refs/heads/x"];
        classify(path.as_ref(), branch, |folder| known.iter().any(|it| folder == Path::new(it)))
    }

    #[test]
    fn only_what_git_keeps_its_history_in_is_shared() {
        for (path, class) in [
            ("refs/heads/config", Shared(Ref)),
            ("refs/heads/x.lock", Draft),
            ("config", Private(Kept)),
            ("config.lock", Private(Kept)),
            ("commondir", Private(Kept)),
            ("worktrees/w/HEAD", Shared(Head)),
            ("worktrees/w/config.worktree", Private(Kept)),
            ("worktrees/new/HEAD", Private(Kept)),
            ("modules/a/HEAD", Private(Kept)),
            ("modules/a/b/index", Shared(Index)),
            ("modules/a/b/refs/heads/x/index", Shared(Ref)),
            ("objects/pack/.tmp-1-pack-a.idx", Private(Disposable)),
            ("objects/info/alternates", Frozen(ALTERNATES)),
            ("objects/info/alternates.lock", Frozen(ALTERNATES)),
        ] {
            assert_eq!(name(path, None).class, class, "{path}");
        }
    }

    #[test]
    fn a_branch_of_ones_own_is_all_that_moves() {
        let own = OwnBranch { branch: "maia/x".into(), worktree: "w".into() };
        for (path, class) in [
            ("refs/heads/maia/x", Shared(Ref)),
            ("logs/refs/heads/maia/x", Shared(Log)),
            ("refs/heads/maia", Folder),
            ("refs/heads/maia.lock", Frozen(NOT_OWN)),
            ("refs/heads/maia/x/y", Frozen(NOT_OWN)),
            ("packed-refs", Private(Kept)),
            ("HEAD", Frozen(NOT_OWN)),
            ("worktrees/other/index", Frozen(NOT_OWN)),
            ("modules/a/b/objects/pack/p.idx", Frozen(NOT_OWN)),
            ("rebase-merge/done", Private(Kept)),
            ("worktrees/w/index", Shared(Index)),
        ] {
            assert_eq!(name(path, Some(&own)).class, class, "{path}");
        }
    }
}
