//! Names whose changes stay private. The host's file shows until it is changed, and again once the host changes it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use super::{Folder, type_of};
use crate::drafts::Side;
use crate::fault::{Fault, Result, if_there, refuse};
use crate::names::{Name, Original, is_lock};
use crate::settings;

/// Beside private settings: the host's, as they were when the private ones were made from them.
const BASE: &str = "config.maia-base";
const MOST_SETTINGS_BYTES: u64 = 1 << 20;
const THE_HOSTS: &str = "it is the host's, and only a private copy of it can be changed";

pub(super) fn is_base(name: &OsStr) -> bool {
    name == BASE
}

impl Folder {
    pub(super) fn find_private(
        &mut self,
        path: &Path,
        name: &Name,
        original: Original,
    ) -> Result<Option<(Side, Stat)>> {
        let (is_settings, is_linked) = (name.rest == Path::new("config"), name.worktree != name.repository);
        if is_settings {
            // Settings that cannot be merged stay as they are.
            let _ = self.follow_settings(path);
        } else if is_linked && name.rest == Path::new("locked") {
            // The sandbox does not see the other worktrees' files, and git would prune them for that.
            self.open_private(path, Original::Hidden, OFlags::CREATE, Mode::RUSR | Mode::WUSR)?;
        }
        let private = self.sides.look(Side::Private, path)?;
        let shared = if original == Original::Hidden { None } else { self.sides.look(Side::Shared, path)? };
        let changed = |status: &Stat| (status.st_ctime, status.st_ctime_nsec);
        Ok(match (private, shared) {
            (Some(_), Some(shared)) if type_of(&shared).is_dir() => Some((Side::Shared, shared)),
            (Some(private), Some(shared)) if !is_settings && changed(&shared) > changed(&private) => {
                let _ = self.sides.remove(Side::Private, path, AtFlags::empty());
                Some((Side::Shared, shared))
            }
            (Some(private), _) => Some((Side::Private, private)),
            (None, shared) => shared.map(|shared| (Side::Shared, shared)),
        })
    }

    fn read_settings(&self, side: Side, path: &Path) -> Result<Vec<u8>> {
        let (file, mut text) = (self.sides.open(side, path, OFlags::RDONLY, Mode::empty())?, Vec::new());
        match file.take(MOST_SETTINGS_BYTES).read_to_end(&mut text)? as u64 {
            MOST_SETTINGS_BYTES => Err(Errno::FBIG.into()),
            _ => Ok(text),
        }
    }

    fn write_whole(&self, path: &Path, text: &[u8]) -> Result<()> {
        let draft = path.with_added_extension("lock");
        (&*self.sides.create(Side::Private, &draft, Mode::from(0o644))?).write_all(text)?;
        self.sides.rename(Side::Private, &draft, path, RenameFlags::empty())
    }

    fn follow_settings(&self, path: &Path) -> Result<()> {
        let (private, base_path) = (self.read_settings(Side::Private, path)?, path.with_file_name(BASE));
        let (base, host) =
            (self.read_settings(Side::Private, &base_path)?, self.read_settings(Side::Shared, path)?);
        if let Some(merged) = (base != host).then(|| settings::merge(&base, &private, &host)).flatten() {
            self.write_whole(path, &merged)?;
            self.write_whole(&base_path, &host)?;
        }
        Ok(())
    }

    pub(super) fn make_private_parents(&self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) else {
            return Ok(());
        };
        match rustix::fs::mkdirat(self.sides.folder(Side::Private), parent, Mode::from(0o755)) {
            Err(Errno::NOENT) => {
                self.make_private_parents(parent).and_then(|()| self.make_private_parents(path))
            }
            Err(Errno::EXIST) => Ok(()),
            made => Ok(made?),
        }
    }

    /// Before `path` gets a private file.
    fn displace(&self, path: &Path, original: Original) -> Result<()> {
        self.make_private_parents(path)?;
        if original == Original::Disposable {
            if_there(self.sides.remove(Side::Shared, path, AtFlags::empty()))?;
        } else if path.ends_with("config")
            && self.sides.look(Side::Private, path)?.is_none()
            && let Some(host) = if_there(self.read_settings(Side::Shared, path))?
        {
            self.write_whole(&path.with_file_name(BASE), &host)?;
        }
        Ok(())
    }

    /// Makes a private copy of the host's file, unless there is one.
    pub(super) fn take_over(&mut self, path: &Path, original: Original) -> Result<()> {
        let Some((Side::Shared, status)) = if_there(self.find(path))? else {
            return self.displace(path, original);
        };
        let mut source = self.sides.open(Side::Shared, path, OFlags::RDONLY, Mode::empty())?;
        self.displace(path, original)?;
        let (flags, mode) =
            (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from(status.st_mode & 0o777));
        std::io::copy(&mut source, &mut self.sides.open(Side::Private, path, flags, mode | Mode::WUSR)?)?;
        Ok(())
    }

    pub(super) fn open_private(
        &mut self,
        path: &Path,
        original: Original,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Arc<File>> {
        // Git makes packed-refs.new as it does a lock, and one that is left is as much in the way.
        if (is_lock(path) || path.ends_with("packed-refs.new")) && flags.contains(OFlags::CREATE) {
            return self
                .make_private_parents(path)
                .and_then(|()| self.sides.create(Side::Private, path, mode));
        }
        match original {
            Original::Hidden => self.make_private_parents(path)?,
            _ => self.take_over(path, original)?,
        }
        self.sides.open(Side::Private, path, flags | OFlags::RDWR, mode).map(Arc::new)
    }

    pub(super) fn remove_private(&mut self, path: &Path, original: Original, flags: AtFlags) -> Result<()> {
        if flags.contains(AtFlags::REMOVEDIR) && !self.list(path)?.is_empty() {
            return Err(Errno::NOTEMPTY.into());
        }
        let private = if_there(self.sides.remove(Side::Private, path, flags))?;
        let shared = match original {
            Original::Disposable => if_there(self.sides.remove(Side::Shared, path, flags))?,
            Original::Kept if private.is_none() && self.sides.look(Side::Shared, path)?.is_some() => {
                return refuse(THE_HOSTS);
            }
            Original::Kept | Original::Hidden => None,
        };
        private.or(shared).ok_or(Fault::System(Errno::NOENT))
    }

    pub(super) fn rename_private(
        &mut self,
        (from, source): (&Path, Original),
        (to, target): (&Path, Original),
        status: &Stat,
    ) -> Result<()> {
        let is_hosts = |path| self.sides.look(Side::Shared, path).map(|found| found.is_some());
        if !type_of(status).is_file() {
            if is_hosts(from)? || is_hosts(to)? {
                return refuse(THE_HOSTS);
            }
        } else if source == Original::Kept && self.find(from)?.0 == Side::Shared {
            return refuse(THE_HOSTS);
        } else {
            self.take_over(from, source)?;
        }
        self.displace(to, target)?;
        self.sides.rename(Side::Private, from, to, RenameFlags::empty())
    }
}
