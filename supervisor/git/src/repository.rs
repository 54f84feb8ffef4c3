//! Keeps a repository from gaining a gitlink.
//!
//! Git enters the folder that a gitlink names and obeys the settings of any repository there, on a mere
//! `git status`. The gitlinks that the host has are guarded by mounts. No other may reach the index, nor any commit
//! that a ref leads to, since that could be checked out.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;

use crate::fault::{Fault, Result, refuse};
use crate::history::{Commit, History, Object, unreadable};
use crate::index::Index;
use crate::names::Kind;
use crate::refs::{self, Target};
use crate::settings::parse_settings;

const MOST_TAGS_IN_A_ROW: usize = 16;

pub fn hash_of(settings: Option<&gix_config::File>) -> gix_hash::Kind {
    let named = settings.and_then(|file| file.string("extensions.objectFormat")?.to_str().ok()?.parse().ok());
    named.unwrap_or(gix_hash::Kind::Sha1)
}

/// As one worktree has it. Paths start at the view's root.
pub(crate) struct Repository {
    folder: PathBuf,
    worktree: PathBuf,
    pub(crate) hash: gix_hash::Kind,
    history: History,
    /// All that the host's index has had.
    gitlinks: HashSet<Vec<u8>>,
    /// Checked, or the host's own.
    sound: HashSet<ObjectId>,
}

impl Repository {
    /// `is_confined` is for a sandbox that must leave the repository whole.
    pub(crate) fn open(folder: &Path, worktree: &Path, is_confined: bool) -> Result<Self> {
        let (folder, worktree) = (Path::new("/").join(folder), Path::new("/").join(worktree));
        let settings = fs::read(folder.join("config")).ok().and_then(|text| parse_settings(&text));
        let is_partial = settings.as_ref().is_some_and(|file| {
            let mut remotes = file.sections_by_name("remote").into_iter().flatten();
            remotes.any(|remote| remote.value("promisor").is_some())
                || file.string("extensions.partialClone").is_some()
        });
        let hash = hash_of(settings.as_ref());
        let history = History::open(&folder.join("objects"), hash, is_confined && !is_partial)?;
        let (gitlinks, sound) = Default::default();
        let mut repository = Self { folder, worktree, hash, history, gitlinks, sound };
        repository.learn_from_index();
        Ok(repository)
    }

    fn index(&self, bytes: &[u8]) -> Option<Index> {
        Index::whole(bytes, self.hash, |name| fs::read(self.worktree.join(name)).ok())
    }

    fn learn_from_index(&mut self) {
        let Some(index) = fs::read(self.worktree.join("index")).ok().and_then(|it| self.index(&it)) else {
            return;
        };
        self.gitlinks.extend(index.gitlinks.into_iter().filter(|path| !path.is_empty()));
        // A sparse index does not list the gitlinks in the folders that it leaves out.
        for (path, tree) in index.trees.into_iter().filter(|_| !index.is_sparse) {
            if !self.gitlinks.iter().any(|gitlink| gitlink.starts_with(&path)) {
                self.history.has_no_gitlinks(tree);
            }
        }
    }

    fn check_gitlink(&mut self, path: &[u8]) -> Result<()> {
        if !self.gitlinks.contains(path) {
            self.learn_from_index();
        }
        if self.gitlinks.contains(path) {
            return Ok(());
        }
        refuse(format!(
            "it would add a submodule or an embedded repository at {:?}, whose settings the host's git would obey. \
             Add it from outside",
            path.as_bstr()
        ))
    }

    /// Returns the guarded files that git has not been able to check out.
    pub(crate) fn check_index(&mut self, bytes: &[u8]) -> Result<Vec<PathBuf>> {
        let index = self.index(bytes).ok_or_else(|| Fault::Refused("it is not an index".into()))?;
        index.objection.map_or(Ok(()), refuse)?;
        index.gitlinks.iter().try_for_each(|path| self.check_gitlink(path))?;
        for (path, tree) in &index.trees {
            self.check_tree(path, *tree, &[])?;
            // The next view takes a tree for clean if the index lists no gitlink in it.
            let is_listed = |inside: &Vec<u8>| index.gitlinks.contains(&[&path[..], inside].concat());
            if !index.is_sparse && !self.history.gitlinks(*tree)?.iter().all(is_listed) {
                return refuse("its cache of trees does not match its entries");
            }
        }
        Ok(index.unwritten)
    }

    /// A commit may keep the gitlinks of its `parents`.
    fn check_tree(&mut self, path: &[u8], tree: ObjectId, parents: &[ObjectId]) -> Result<()> {
        for gitlink in self.history.gitlinks(tree)?.iter().map(|inside| [path, inside].concat()) {
            let is_known = self.gitlinks.contains(&gitlink);
            let mut is_in = |parent: &ObjectId| {
                let tree = self.history.commit(*parent).map(|commit| commit.tree);
                tree.is_some_and(|tree| self.history.gitlinks(tree).is_ok_and(|all| all.contains(&gitlink)))
            };
            if !is_known && !parents.iter().any(&mut is_in) {
                self.check_gitlink(&gitlink)?;
            }
        }
        Ok(())
    }

    /// Git's housekeeping fails on a branch that is anything else.
    pub(crate) fn check_branch(&mut self, id: ObjectId) -> Result<()> {
        self.history.commit(id).ok_or_else(|| unreadable(id))?;
        self.check_objects(&[id])
    }

    /// The commits whose parents git does not look for.
    fn ends(&self, text: &[u8]) -> Result<HashSet<ObjectId>> {
        refs::added(Kind::Marker, text, b"", self.hash).map(HashSet::from_iter)
    }

    fn present_ends(&self) -> HashSet<ObjectId> {
        self.ends(&fs::read(self.folder.join("shallow")).unwrap_or_default()).unwrap_or_default()
    }

    /// `text` is to be the list of ends. The history behind one that goes has never been checked.
    pub(crate) fn check_shallow(&mut self, text: &[u8]) -> Result<()> {
        let (old, new) = (self.present_ends(), self.ends(text)?);
        self.learn_from_refs();
        self.sound.extend(self.head(&self.worktree));
        for end in old.difference(&new) {
            // Git drops an end that no ref leads to any more.
            let is_in_use = self.history.new_commits(*end, self.sound.iter().copied(), [&old; 2]).is_empty();
            let parents = self.history.commit(*end).filter(|_| is_in_use).map(|commit| commit.parents);
            parents.into_iter().flatten().try_for_each(|parent| self.check_history(parent, [&new, &old]))?;
        }
        self.sound.clear();
        Ok(())
    }

    fn check_history(&mut self, start: ObjectId, ends: [&HashSet<ObjectId>; 2]) -> Result<()> {
        for (id, commit) in self.history.new_commits(start, self.sound.iter().copied(), ends) {
            let commit = commit.ok_or_else(|| unreadable(id))?;
            self.check_tree(b"", commit.tree, &commit.parents)?;
        }
        Ok(())
    }

    pub(crate) fn check_objects(&mut self, ids: &[ObjectId]) -> Result<()> {
        self.sound.extend(self.head(&self.worktree));
        let mut has_tips = false;
        ids.iter().try_for_each(|id| self.check_object(*id, &mut has_tips))
    }

    fn check_object(&mut self, mut id: ObjectId, has_tips: &mut bool) -> Result<()> {
        for _ in 0..MOST_TAGS_IN_A_ROW {
            if self.sound.contains(&id) {
                return Ok(());
            }
            match self.history.object(id).ok_or_else(|| unreadable(id))? {
                Object::Blob => return Ok(()),
                Object::Tree => return self.check_tree(b"", id, &[]),
                Object::Commit(commit) => return self.check_commit(id, &commit, has_tips),
                Object::Tag(target) => id = target,
            }
        }
        Err(unreadable(id))
    }

    fn check_commit(&mut self, id: ObjectId, commit: &Commit, has_tips: &mut bool) -> Result<()> {
        let is_next = commit.parents.iter().all(|parent| self.sound.contains(parent));
        if !is_next || self.check_tree(b"", commit.tree, &commit.parents).is_err() {
            if !std::mem::replace(has_tips, true) {
                self.learn_from_refs();
            }
            if self.sound.contains(&id) {
                return Ok(());
            }
            self.check_history(id, [&self.present_ends(); 2])?;
        }
        self.sound.insert(id);
        Ok(())
    }

    /// Unless its branch is packed.
    fn head(&self, worktree: &Path) -> Option<ObjectId> {
        let mut file = worktree.join("HEAD");
        for _ in 0..2 {
            match refs::target(&fs::read(&file).ok()?, self.hash).ok()? {
                Target::Object(id) => return Some(id),
                Target::Symbolic(name) => file = self.folder.join(std::ffi::OsStr::from_bytes(name)),
            }
        }
        None
    }

    fn learn_from_refs(&mut self) {
        let store = gix_ref::file::Store::at(self.folder.clone(), self.hash);
        let Ok(platform) = store.iter() else { return };
        let all = platform.all().into_iter().flatten().flatten();
        self.sound.extend(
            all.flat_map(|it| it.target.try_id().map(ToOwned::to_owned).into_iter().chain(it.peeled)),
        );
    }
}
