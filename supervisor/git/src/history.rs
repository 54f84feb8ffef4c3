//! Finds the gitlinks in trees, and the commits that are new to a repository.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::{CommitRefIter, Exists, Find, Kind, TagRefIter};

use crate::fault::{Fault, Result, refuse};
use crate::index::{Reader, is_folder, is_gitlink};
use crate::objects::LIMITS;

const MOST_DEPTH: usize = 512;
const MOST_GITLINKS: usize = 4096;
/// Of what is remembered of trees.
const MOST_BYTES: usize = 256 << 20;

pub(crate) struct Commit {
    pub(crate) tree: ObjectId,
    pub(crate) parents: Vec<ObjectId>,
    time: i64,
}

pub(crate) enum Object {
    Blob,
    Tree,
    Commit(Commit),
    Tag(ObjectId),
}

pub(crate) struct History {
    objects: gix_odb::Handle,
    /// Those in each tree, relative to it.
    gitlinks: HashMap<ObjectId, Arc<[Vec<u8>]>>,
    bytes: usize,
    /// Whether a tree's files must be there too.
    wants_files: bool,
}

pub(crate) fn unreadable(id: ObjectId) -> Fault {
    Fault::Refused(format!("it leads to {id}, which is damaged or is not among the repository's own objects"))
}

impl History {
    pub(crate) fn open(objects: &Path, hash: gix_hash::Kind, wants_files: bool) -> Result<Self> {
        let options = gix_odb::store::init::Options {
            slots: gix_odb::store::init::Slots::Growable { initial: 8 },
            use_multi_pack_index: false,
            decode_limits: LIMITS,
            ..Default::default()
        };
        Ok(Self {
            objects: gix_odb::at_opts(objects, hash, None, options)?,
            gitlinks: HashMap::new(),
            bytes: 0,
            wants_files,
        })
    }

    pub(crate) fn object(&self, id: ObjectId) -> Option<Object> {
        let mut buffer = Vec::new();
        let found = self.objects.try_find(&id, &mut buffer).ok()??;
        Some(match found.kind {
            Kind::Blob => Object::Blob,
            Kind::Tree => Object::Tree,
            Kind::Tag => Object::Tag(TagRefIter::from_bytes(found.data, id.kind()).target_id().ok()?),
            Kind::Commit => {
                let fields = || CommitRefIter::from_bytes(found.data, id.kind());
                // An error in a parent's line would end the list early, and git might read on.
                let time = fields().committer().ok()?.seconds();
                Object::Commit(Commit {
                    tree: fields().tree_id().ok()?,
                    parents: fields().parent_ids().collect(),
                    time,
                })
            }
        })
    }

    pub(crate) fn commit(&self, id: ObjectId) -> Option<Commit> {
        match self.object(id)? {
            Object::Commit(commit) => Some(commit),
            _ => None,
        }
    }

    /// For a tree that the host's git has vouched for.
    pub(crate) fn has_no_gitlinks(&mut self, tree: ObjectId) {
        self.gitlinks.insert(tree, Arc::default());
    }

    pub(crate) fn gitlinks(&mut self, tree: ObjectId) -> Result<Arc<[Vec<u8>]>> {
        if self.bytes > MOST_BYTES / 2 {
            (self.gitlinks, self.bytes) = Default::default();
        }
        self.search(tree, 0)
    }

    fn search(&mut self, tree: ObjectId, depth: usize) -> Result<Arc<[Vec<u8>]>> {
        if let Some(known) = self.gitlinks.get(&tree) {
            return Ok(known.clone());
        }
        let (mut buffer, mut found) = (Vec::new(), Vec::new());
        let data =
            self.objects.try_find(&tree, &mut buffer).ok().flatten().filter(|it| it.kind == Kind::Tree);
        let data = data.map(|it| it.data).or(tree.is_empty_tree().then_some(&[]));
        let mut entries = Reader(data.ok_or_else(|| unreadable(tree))?);
        while !entries.0.is_empty() {
            let (mode, name, id) = entries.tree_entry(tree.kind()).ok_or_else(|| unreadable(tree))?;
            if depth == MOST_DEPTH
                || found.len() > MOST_GITLINKS
                || name.len() > libc::PATH_MAX as usize
                || self.bytes > MOST_BYTES
            {
                return refuse("it has a tree that is too deep, or has too many submodules, to be checked");
            } else if is_gitlink(mode) {
                found.push(name.to_vec());
            } else if is_folder(mode) {
                let inside = self.search(id, depth + 1)?;
                self.bytes +=
                    inside.iter().map(|path| name.len() + path.len() + size_of_val(path)).sum::<usize>();
                found.extend(inside.iter().map(|path| [name, b"/", path].concat()));
            } else if self.wants_files && !self.objects.exists(&id).unwrap_or(false) {
                return Err(unreadable(id));
            }
        }
        self.bytes += size_of::<(ObjectId, Arc<[u8]>)>() + found.iter().map(Vec::len).sum::<usize>();
        Ok(self.gitlinks.entry(tree).or_insert(found.into()).clone())
    }

    /// The commits that `start` leads to and `tips` do not, with `None` for each that is missing. Wrong dates can
    /// make the list longer, and never shorter. Each walk stops at its `ends`, as in a shallow repository.
    pub(crate) fn new_commits(
        &self,
        start: ObjectId,
        tips: impl Iterator<Item = ObjectId>,
        [new_ends, old_ends]: [&HashSet<ObjectId>; 2],
    ) -> Vec<(ObjectId, Option<Commit>)> {
        let (mut is_old, mut queue, mut found) = (HashMap::new(), BinaryHeap::new(), Vec::new());
        let mut pending = Vec::from_iter(tips.map(|tip| (tip, true)).chain([(start, false)]));
        let mut new_in_queue = 0;
        loop {
            for (id, old) in pending.drain(..) {
                if is_old.get(&id).is_none_or(|was_old: &bool| old && !was_old) {
                    is_old.insert(id, old);
                    let mut commit = self.commit(id);
                    let is_end = if old { old_ends } else { new_ends }.contains(&id);
                    commit.iter_mut().filter(|_| is_end).for_each(|commit| commit.parents.clear());
                    let (time, parents) =
                        commit.as_ref().map(|it| (it.time, it.parents.clone())).unwrap_or_default();
                    // At the same time, the old come first.
                    queue.push((if commit.is_some() { time } else { i64::MAX }, old, id, parents));
                    if !old {
                        new_in_queue += 1;
                        found.push((id, commit));
                    }
                }
            }
            let Some((_, old, id, parents)) = queue.pop().filter(|_| new_in_queue > 0) else { break };
            new_in_queue -= usize::from(!old);
            pending.extend(parents.into_iter().map(|parent| (parent, is_old[&id])));
        }
        found.retain(|(id, _)| !is_old[id]);
        found
    }
}
