//! Fixes the profiles of a policy: what was seen while they were found and read is seen again at each later launch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use maia_plan::Bytes;
use serde::{Deserialize, Serialize};

use crate::host::{Entry, Host};
use crate::{Admission, Control};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pin {
    entries: Vec<(Bytes, Entry)>,
    files: Vec<(Bytes, Bytes)>,
    /// Each holds while its file has any admission, so that admitting an edit takes nothing away.
    admissions: Vec<Admission>,
    /// The IDs of the hosts that were remembered for the Project. One that is revoked still goes.
    grants: Vec<String>,
}

impl Pin {
    pub(crate) fn has_grant(&self, id: &str) -> bool {
        self.grants.iter().any(|it| it == id)
    }
}

/// The host in which profiles are looked up.
pub(crate) struct Shelf<'a> {
    host: &'a dyn Host,
    is_pinned: bool,
    entries: RefCell<BTreeMap<Bytes, Entry>>,
    files: RefCell<BTreeMap<Bytes, Bytes>>,
    admissions: RefCell<Vec<Admission>>,
}

impl<'a> Shelf<'a> {
    pub(crate) fn new(host: &'a dyn Host, pin: Option<&Pin>) -> Self {
        let Pin { entries, files, admissions, .. } = pin.cloned().unwrap_or_default();
        let (entries, files) = (BTreeMap::from_iter(entries).into(), BTreeMap::from_iter(files).into());
        Self { host, is_pinned: pin.is_some(), entries, files, admissions: admissions.into() }
    }

    pub(crate) fn into_pin(self, grants: Vec<String>) -> Pin {
        Pin {
            entries: Vec::from_iter(self.entries.take()),
            files: Vec::from_iter(self.files.take()),
            admissions: self.admissions.take(),
            grants,
        }
    }
}

impl Host for Shelf<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if !self.is_pinned {
            self.entries.borrow_mut().insert(path.into(), self.host.entry(path)?);
        }
        Ok(self.entries.borrow().get(&path.into()).cloned().unwrap_or(Entry::Missing))
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        if !self.is_pinned {
            self.files
                .borrow_mut()
                .insert(path.into(), OsString::from_vec(self.host.read(path, limit)?).into());
        }
        let bytes = self.files.borrow().get(&path.into()).map(|it| it.as_encoded_bytes().to_vec());
        bytes.ok_or(io::ErrorKind::NotFound.into())
    }

    fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.host.variable(name)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.host.list(folder)
    }

    fn list_selected(&self, folder: &Path, select: fn(&Path, Option<&Path>) -> bool) -> Vec<PathBuf> {
        self.host.list_selected(folder, select)
    }

    fn controls(&self, folder: &Path) -> Vec<(PathBuf, Control)> {
        self.host.controls(folder)
    }

    fn was_writable(&self, path: &Path) -> bool {
        self.host.was_writable(path)
    }

    fn admission(&self, root: &Path, file: &Path) -> Option<Admission> {
        let now = self.host.admission(root, file)?;
        if !self.is_pinned {
            self.admissions.borrow_mut().push(now.clone());
            return Some(now);
        }
        self.admissions.borrow().iter().find(|it| it.workspace == root && it.file == file).cloned()
    }

    fn is_privately_readable(&self, path: &Path) -> bool {
        self.host.is_privately_readable(path)
    }
}
