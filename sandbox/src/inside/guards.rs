//! Keeps restrictions in place on the host's files.
//!
//! A mount vanishes when the host replaces the file beneath it, as editors do when they save. And a hidden
//! path may not exist yet. So the folders on the way are watched, and what appears is covered again.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maia_plan::Site;
use rustix::fs::{AtFlags, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::parts::Parts;
use super::seal;
use crate::files::watch::watch_folder;
use crate::files::{file_type, mount, open_exactly};
use crate::messages::Seal;
use crate::{Doing, Result};

/// A path, and the mount to look it up from. Paths above that mount can be renamed; the mount cannot.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) path: PathBuf,
    pub(super) site: Site,
    pub(super) holder: Rc<(PathBuf, OwnedFd)>,
}

impl Place {
    pub(super) fn folder(&self) -> &OwnedFd {
        &self.holder.1
    }

    pub(super) fn relative(&self) -> &Path {
        self.path.strip_prefix(&self.holder.0).expect("a holder is chosen by its path")
    }

    /// `None` if the command could not reach it either.
    pub(super) fn find(&self) -> io::Result<Option<OwnedFd>> {
        self.open(self.relative(), OFlags::PATH)
    }

    fn open(&self, relative: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        match open_exactly(self.folder(), relative, flags) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(Errno::ACCESS) if self.site == Site::HostReadOnly => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Cover {
    Mask,
    ReadOnly,
    /// Read-only, with its sockets and FIFOs cut off.
    Sealed,
}

#[derive(Default)]
pub(super) struct Guards {
    /// A folder comes before what lies in it.
    guarded: Vec<(Place, Cover)>,
    watched: HashMap<PathBuf, OwnedFd>,
}

impl Guards {
    pub(super) fn is_empty(&self) -> bool {
        self.guarded.is_empty()
    }

    /// Call it before covering `place`, so that no change is missed.
    pub(super) fn add(&mut self, place: &Place, cover: Cover) -> io::Result<()> {
        self.guarded.push((place.clone(), cover));
        watch(&mut self.watched, place)
    }

    /// Covers whatever has lost its cover.
    pub(super) fn restore(&mut self, parts: &mut Parts) -> Result<()> {
        // The old watches last until the new ones stand.
        let _old = std::mem::take(&mut self.watched);
        for (place, cover) in &self.guarded {
            let mut restore = || {
                watch(&mut self.watched, place)?;
                let Some(found) = place.find()? else { return Ok(()) };
                let status = rustix::fs::statx(&found, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
                if status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                    return Ok(());
                }
                match apply(parts, &found, *cover) {
                    // It was replaced once more, and the notice of that is on its way.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                    applied => applied,
                }
            };
            restore().doing(format_args!("keep {} covered", place.path.display()))?;
        }
        Ok(())
    }
}

fn watch(watched: &mut HashMap<PathBuf, OwnedFd>, place: &Place) -> io::Result<()> {
    let mut outermost_first: Vec<_> =
        place.path.ancestors().zip(place.relative().ancestors()).skip(1).collect();
    outermost_first.reverse();
    for (path, relative) in outermost_first {
        if !watched.contains_key(path)
            && let Some(folder) = place.open(relative, OFlags::DIRECTORY)?
        {
            watch_folder(&folder)?;
            watched.insert(path.into(), folder);
        }
    }
    Ok(())
}

fn apply(parts: &mut Parts, found: &OwnedFd, cover: Cover) -> io::Result<()> {
    if matches!(cover, Cover::Mask) {
        return parts.mask(found);
    }
    let tree = mount::copy(found, mount::READ_ONLY)?;
    mount::attach(&tree, found)?;
    if matches!(cover, Cover::Sealed) && file_type(found)?.is_dir() {
        seal::cover(parts, &tree, &tree, &Seal::default())?;
    }
    Ok(())
}
