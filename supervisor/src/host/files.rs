//! Answers the policy compiler's questions.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use maia_api::Caller;
use maia_policy_compiler::{Admission, Control, Entry, Host};
use rustix::fs::Access;

use super::census::Census;
use super::disk::{self, read_regular};
use super::ledger::{Fact, Ledger};
use super::repositories::Repositories;
use super::stamps::Stamped;
use super::stand_ins::git_settings_files;

/// What is slow to find out, and seldom changes.
#[derive(Default)]
pub(crate) struct Findings {
    /// Selections from folders on PATH.
    listings: Stamped<Vec<PathBuf>>,
    repositories: Repositories,
    pub(crate) census: RefCell<Census>,
}

pub(crate) struct Files<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) ledger: &'a Ledger,
    pub(crate) findings: &'a Findings,
    pub(crate) admissions: &'a [Admission],
}

fn look_at(path: &Path) -> io::Result<Entry> {
    let metadata = match disk::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Entry::Missing);
        }
        found => found?,
    };
    let owner = metadata.uid();
    Ok(match metadata.file_type() {
        kind if kind.is_dir() => Entry::Folder { owner },
        kind if kind.is_file() => Entry::File { owner, executable: metadata.mode() & 0o111 != 0 },
        kind if kind.is_symlink() => Entry::Link(disk::read_link(path)?),
        kind if kind.is_socket() || kind.is_fifo() => Entry::Endpoint { owner },
        _ => Entry::Device,
    })
}

impl Host for Files<'_> {
    fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.caller.variable(name).map(Into::into)
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        look_at(path)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        read_regular(path, limit)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        disk::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn list_selected(&self, folder: &Path, select: fn(&Path, Option<&Path>) -> bool) -> Vec<PathBuf> {
        let list = || {
            let mut selected = Vec::new();
            for entry in disk::read_dir(folder)? {
                let (path, kind) = entry.and_then(|it| Ok((it.path(), it.file_type()?)))?;
                let target = kind.is_symlink().then(|| disk::read_link(&path)).transpose()?;
                selected.extend(select(&path, target.as_deref()).then_some(path));
            }
            Ok(selected)
        };
        self.findings.listings.get(folder, list).unwrap_or_default()
    }

    fn controls(&self, folder: &Path) -> Vec<(PathBuf, Control)> {
        let mut controls = if disk::metadata(folder).as_ref().is_ok_and(Metadata::is_dir) {
            self.findings.census.borrow_mut().take(folder)
        } else {
            Vec::new()
        };
        let around = folder.ancestors().skip(1).map(|above| above.join(".git"));
        controls.extend(around.filter_map(|path| match disk::symlink_metadata(&path).ok()?.is_dir() {
            true => Some((path, Control::GitFolder)),
            false => Some((path, Control::GitPointer)),
        }));
        let home = self.caller.path("HOME").unwrap_or(Path::new("/"));
        let global = git_settings_files(self.caller, home);
        let is_repository =
            |(path, control): &&(PathBuf, Control)| *control == Control::GitFolder || path.ends_with(".git");
        for (path, _) in controls.clone().iter().filter(is_repository) {
            let unreadable =
                self.findings.repositories.controls(path, (home, &global), self.ledger, &mut controls);
            // That of a repository around `folder` would be out of reach.
            controls.extend(
                unreadable.map(|top| {
                    (if folder.starts_with(top) { folder } else { top }.into(), Control::Unreadable)
                }),
            );
        }
        controls.extend(global.into_iter().map(|file| (file, Control::Consulted)));
        controls
    }

    fn was_writable(&self, path: &Path) -> bool {
        self.ledger.covers(Fact::Writable, path)
    }

    fn admission(&self, root: &Path, file: &Path) -> Option<Admission> {
        self.admissions.iter().find(|it| it.workspace == root && it.file == file).cloned()
    }

    fn is_privately_readable(&self, path: &Path) -> bool {
        let is_private = disk::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o004 == 0);
        is_private
            && [Access::READ_OK, Access::EXEC_OK]
                .into_iter()
                .any(|how| disk::heed(path, rustix::fs::access(path, how)).is_ok())
    }
}
