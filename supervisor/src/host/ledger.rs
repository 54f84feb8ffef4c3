//! What Sessions have been able to change, so that nothing they made is believed later.
//!
//! The file only grows. Each record is a letter, an absolute path and a NUL.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_api::{Error, Home};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fact {
    /// It was granted for writing.
    Writable,
    /// It was a workspace, and the top of a git work tree.
    WorkTree,
}

const LETTERS: [u8; 2] = *b"WT";

pub(crate) struct Ledger {
    file: PathBuf,
    /// By [`Fact`].
    paths: [HashSet<OsString>; 2],
}

impl Ledger {
    pub(crate) fn read(home: &Home) -> Result<Self, Error> {
        let mut ledger = Self { file: home.path().join("ledger"), paths: Default::default() };
        let bytes = match fs::read(&ledger.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::during(format_args!("read {}", ledger.file.display())))?,
        };
        for (letter, path) in bytes.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            if let Some(fact) = LETTERS.iter().position(|known| known == letter) {
                ledger.paths[fact].insert(OsStr::from_bytes(path).into());
            }
        }
        Ok(ledger)
    }

    pub(crate) fn has(&self, fact: Fact, path: &Path) -> bool {
        self.paths[fact as usize].contains(path.as_os_str())
    }

    /// Whether `fact` holds for `path` or for a folder that holds it.
    pub(crate) fn covers(&self, fact: Fact, path: &Path) -> bool {
        path.ancestors().any(|above| self.has(fact, above))
    }

    /// Returns once what is new is on disk.
    pub(crate) fn add<'a>(&mut self, facts: impl Iterator<Item = (Fact, &'a Path)>) -> Result<(), Error> {
        let new: Vec<_> = facts.filter(|(fact, path)| !self.has(*fact, path)).collect();
        if new.is_empty() {
            return Ok(());
        }
        // The leading NUL ends a record that a crash cut short.
        let mut records = vec![0];
        for (fact, path) in &new {
            records.extend([&[LETTERS[*fact as usize]], path.as_os_str().as_bytes(), &[0]].concat());
        }
        let append = || {
            let mut file = File::options().append(true).create(true).open(&self.file)?;
            file.write_all(&records)?;
            file.sync_data()?;
            io::Result::Ok(())
        };
        append().map_err(Error::during(format_args!("write {}", self.file.display())))?;
        for (fact, path) in new {
            self.paths[fact as usize].insert(path.into());
        }
        Ok(())
    }
}
