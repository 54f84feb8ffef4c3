//! A list of what a verification has planted, so that the next can clear up after one that was killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_api::Home;
use maia_policy_compiler::Flags;
use serde::de::IgnoredAny;

use crate::canaries::remove_ipc;
use crate::launching::Maia;

const LEAD: &str = "maia-verify-";

/// All that it lists is removed when it is dropped.
pub(crate) struct Tally {
    /// In the name of each canary.
    pub(crate) token: String,
    path: PathBuf,
    /// Locked while its verification runs.
    file: File,
    maia: Maia,
}

impl Tally {
    pub(crate) fn begin(home: &Home, maia: &Maia) -> io::Result<Self> {
        for entry in fs::read_dir(home.run())?.flatten() {
            if let Some(token) = entry.file_name().to_str().filter(|it| it.starts_with(LEAD))
                && let Ok(file) = File::open(entry.path())
                && file.try_lock().is_ok()
            {
                drop(Self { token: token.into(), path: entry.path(), file, maia: maia.clone() });
            }
        }
        let token = format!("{LEAD}{:016x}", maia_api::random() as u64);
        let path = home.run().join(&token);
        // Locked before it has a name that another would look at.
        let unnamed = path.with_file_name(format!(".{token}"));
        let file = File::create_new(&unnamed)?;
        file.lock().and_then(|()| fs::rename(unnamed, &path)).map(|()| Self {
            token,
            path,
            file,
            maia: maia.clone(),
        })
    }

    /// Before it is made.
    pub(crate) fn note(&self, folder: &Path) -> io::Result<()> {
        (&self.file).write_all(&[folder.as_os_str().as_bytes(), b"\0"].concat())
    }

    /// Frees its Sessions' worktrees, branches, snapshots and private git folders.
    fn archive_work(&self) -> crate::Result<()> {
        let sessions = self.maia.launched(&self.token)?;
        for session in sessions.iter().filter(|it| it.archived_at.is_none()) {
            for verb in ["wait", "archive"] {
                self.maia
                    .ask::<IgnoredAny>(&["session", verb, &session.id.to_string()], &Flags::default())?;
            }
        }
        Ok(())
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        // One that was cut short as it was written would name a folder of the user's.
        let is_own =
            |folder: &&Path| folder.file_name().is_some_and(|it| it.to_string_lossy().contains(&self.token));
        let listed = fs::read(&self.path).unwrap_or_default();
        let folders = listed.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
        let left = folders.filter(is_own).filter(|it| fs::remove_dir_all(it).is_err() && it.exists()).count();
        remove_ipc(&self.token);
        if self.archive_work().is_ok() && left == 0 {
            let _ = fs::remove_file(&self.path);
        }
    }
}
