//! What Sessions have been able to change, so that nothing they made is believed later.
//!
//! The file only grows. Each record is a letter, a name and a NUL. A folder has two names: its path, and its
//! inode's number and time of birth, which it keeps when it is moved.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use maia_api::{Error, Home};
use maia_plan::Bytes;

use super::disk;

#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(crate) enum Fact {
    /// It was granted for writing.
    Writable = b'W',
    /// It was a workspace, and the top of a git work tree.
    WorkTree = b'T',
    /// It was shown as the git folder of a linked worktree or a submodule.
    GitFolder = b'G',
    /// It is a git folder that appeared while a Session ran. One that takes its place later is not.
    Appeared = b'A',
}

impl Fact {
    fn by_path(self, path: &Path) -> Vec<u8> {
        [&[self as u8], path.as_os_str().as_bytes()].concat()
    }

    /// Without a time of birth, a reused number would be taken for the old folder.
    fn by_inode(self, path: &Path) -> Option<Vec<u8>> {
        let metadata = disk::symlink_metadata(path).ok()?;
        let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        Some(format!("{}{}@{born}", self as u8 as char, metadata.ino()).into())
    }
}

pub(crate) struct Ledger {
    file: PathBuf,
    records: BTreeSet<Vec<u8>>,
}

impl Ledger {
    pub(crate) fn read(home: &Home) -> Result<Self, Error> {
        let file = home.path().join("ledger");
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::during(format_args!("read {}", file.display())))?,
        };
        Ok(Self { file, records: bytes.split(|byte| *byte == 0).map(Vec::from).collect() })
    }

    pub(crate) fn has(&self, fact: Fact, path: &Path) -> bool {
        // Looking at an inode takes time, and no one moves a project to where the system's links are.
        let may_have_moved = || path.parent().is_some() && !maia_policy_compiler::belongs_to_system(path);
        self.records.contains(&fact.by_path(path))
            || (may_have_moved() && fact.by_inode(path).is_some_and(|record| self.records.contains(&record)))
    }

    /// Whether `fact` holds for `path` or for a folder that holds it.
    pub(crate) fn covers(&self, fact: Fact, path: &Path) -> bool {
        path.ancestors().any(|above| self.has(fact, above))
    }

    pub(crate) fn untouched(&self, folders: &[Bytes]) -> Vec<Bytes> {
        let is_untouched = |path: &Path| path.is_absolute() && !self.covers(Fact::Writable, path);
        let real =
            folders.iter().map(Bytes::as_path).filter(|it| is_untouched(it)).flat_map(disk::canonicalize);
        real.filter(|it| is_untouched(it)).map(Bytes::from).collect()
    }

    /// Returns once what is new is on disk.
    pub(crate) fn add<'a>(&mut self, facts: impl Iterator<Item = (Fact, &'a Path)>) -> Result<(), Error> {
        let records = facts.flat_map(|(fact, path)| match (fact, fact.by_inode(path)) {
            (Fact::Appeared, Some(by_inode)) => [Some(by_inode), None],
            (_, by_inode) => [Some(fact.by_path(path)), by_inode],
        });
        let records = records.flatten();
        let new: Vec<_> = records.filter(|record| !self.records.contains(record)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let append = || {
            let mut file = File::options().append(true).create(true).open(&self.file)?;
            // The leading NUL ends a record that a crash cut short.
            file.write_all(&[&[0], &new.join(&0)[..], &[0]].concat())?;
            file.sync_data()
        };
        append().map_err(Error::during(format_args!("write {}", self.file.display())))?;
        self.records.extend(new);
        Ok(())
    }
}
