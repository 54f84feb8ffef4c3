//! The files that the kernel knows by number, and those that are open.
//!
//! A file that has been replaced gets a new number. Git notices a replacement by that, and whoever has the old
//! file open goes on reading it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::fault::Result;
use crate::folder::{Writing, type_of};

const ROOT: u64 = 1;

/// Every folder of one name counts as the same.
pub(crate) fn identity(status: &Stat) -> Option<(u64, u64)> {
    (!type_of(status).is_dir()).then_some((status.st_dev, status.st_ino))
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) path: PathBuf,
    pub(crate) identity: Option<(u64, u64)>,
    lookups: u64,
    pub(crate) open: Weak<File>,
    pub(crate) pin: Option<Arc<File>>,
    /// The size and the time of change of what the kernel may have cached.
    pub(crate) cached: Option<(i64, i64, u64)>,
}

impl Node {
    pub(crate) fn file(&self) -> Option<Arc<File>> {
        self.open.upgrade().or_else(|| self.pin.clone())
    }
}

/// What reading an open file gives.
pub(crate) enum Shown {
    /// It has not been read, and may never be, since the kernel caches it.
    Undecided,
    AsItIs,
    Instead(Vec<u8>),
}

pub(crate) enum Handle {
    File { file: Arc<File>, identity: Option<(u64, u64)>, writing: Writing, shown: Shown },
    Folder(Vec<(OsString, FileType)>),
}

pub(crate) struct Nodes {
    nodes: HashMap<u64, Node>,
    by_path: HashMap<PathBuf, u64>,
    handles: HashMap<u64, Handle>,
    last_number: u64,
}

impl Nodes {
    pub(crate) fn new() -> Self {
        let nodes = [(ROOT, Node { lookups: 1, ..Node::default() })].into();
        Self { nodes, by_path: HashMap::new(), handles: HashMap::new(), last_number: ROOT }
    }

    pub(crate) fn get(&mut self, number: u64) -> Result<&mut Node> {
        self.nodes.get_mut(&number).ok_or(Errno::STALE.into())
    }

    pub(crate) fn path(&mut self, number: u64, name: Option<&OsStr>) -> Result<PathBuf> {
        Ok(self.get(number)?.path.iter().chain(name).collect())
    }

    /// Whether that very file is held open under that name.
    pub(crate) fn has(&self, path: &Path, status: &Stat) -> bool {
        let node = self.by_path.get(path).map(|number| &self.nodes[number]);
        node.is_some_and(|node| node.identity == identity(status) && node.pin.is_some())
    }

    /// Counts a lookup of `path`, and returns its number.
    pub(crate) fn found(&mut self, path: &Path, status: &Stat) -> u64 {
        let known = self.by_path.get(path).filter(|number| self.nodes[number].identity == identity(status));
        let number = known.copied().unwrap_or_else(|| {
            self.last_number += 1;
            self.by_path.insert(path.into(), self.last_number);
            self.last_number
        });
        let new = || Node { path: path.into(), identity: identity(status), ..Node::default() };
        self.nodes.entry(number).or_insert_with(new).lookups += 1;
        number
    }

    pub(crate) fn forget(&mut self, number: u64, lookups: u64) {
        let Some(node) = self.nodes.get_mut(&number).filter(|_| number != ROOT) else { return };
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups == 0 {
            if self.by_path.get(&node.path) == Some(&number) {
                self.by_path.remove(&node.path);
            }
            self.nodes.remove(&number);
        }
    }

    pub(crate) fn removed(&mut self, path: &Path) {
        self.by_path.remove(path);
    }

    pub(crate) fn renamed(&mut self, from: &Path, to: &Path) {
        let is_folder = self.by_path.get(from).is_some_and(|number| self.nodes[number].identity.is_none());
        let moved = match is_folder {
            true => self.by_path.extract_if(|path, _| path.starts_with(from)).collect(),
            false => Vec::from_iter(self.by_path.remove_entry(from)),
        };
        self.by_path.remove(to);
        for (path, number) in moved {
            let path = PathBuf::from_iter(to.iter().chain(path.iter().skip(from.iter().count())));
            self.by_path.insert(path.clone(), number);
            self.nodes.entry(number).and_modify(|node| node.path = path);
        }
    }

    pub(crate) fn add_handle(&mut self, handle: Handle) -> u64 {
        self.last_number += 1;
        self.handles.insert(self.last_number, handle);
        self.last_number
    }

    pub(crate) fn handle(&mut self, number: u64) -> Result<&mut Handle> {
        self.handles.get_mut(&number).ok_or(Errno::BADF.into())
    }

    pub(crate) fn file(&mut self, handle: u64) -> Result<(Arc<File>, Writing)> {
        match self.handle(handle)? {
            Handle::File { file, writing, .. } => Ok((file.clone(), *writing)),
            Handle::Folder(_) => Err(Errno::ISDIR.into()),
        }
    }

    pub(crate) fn close(&mut self, handle: u64) {
        self.handles.remove(&handle);
    }

    /// Stops all writing to a file, through whichever handle.
    pub(crate) fn seal(&mut self, status: &Stat) {
        for handle in self.handles.values_mut() {
            if let Handle::File { identity: file, writing, .. } = handle
                && *file == identity(status)
            {
                *writing = Writing::Nothing;
            }
        }
    }
}
