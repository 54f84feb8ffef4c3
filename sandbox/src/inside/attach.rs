//! Adds a plan's mounts, and their Landlock rules, to the base.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maia_plan::{Bytes, Site};
use rustix::fs::{AtFlags, Mode, StatxFlags};

use super::base::Base;
use super::guards::{Cover, Guards, Place};
use super::points::{self, Shape};
use super::{parts, seal};
use crate::files::{locate, mount};
use crate::messages::{Attachment, Content};
use crate::wall::Rights;
use crate::{Doing, Result};

type NextDescriptor<'a> = &'a mut dyn FnMut() -> io::Result<OwnedFd>;

pub(super) struct FileSystem {
    pub(super) base: Base,
    pub(super) guards: Guards,
    /// The root, then each mount that holds the current path.
    holders: Vec<Rc<(PathBuf, OwnedFd)>>,
    /// Writable only until their mount points are made.
    scaffolds: Vec<OwnedFd>,
    locks: Vec<OwnedFd>,
    views: Vec<(OwnedFd, Site)>,
}

impl FileSystem {
    pub(super) fn new(base: Base) -> Result<Self> {
        let holders = vec![Rc::new(("/".into(), base.root.try_clone().doing("keep the root open")?))];
        Ok(Self {
            base,
            guards: Guards::default(),
            holders,
            scaffolds: Vec::new(),
            locks: Vec::new(),
            views: Vec::new(),
        })
    }

    pub(super) fn attach(&mut self, attachment: Attachment, next: NextDescriptor) -> Result<()> {
        let Attachment { path, site, content } = attachment;
        self.holders.truncate(self.holders.partition_point(|holder| path.starts_with(&holder.0)));
        let place =
            Place { path, site, holder: self.holders.last().expect("the root holds every path").clone() };
        let attached =
            self.attach_at(&place, content, next).doing(format_args!("mount {}", place.path.display()))?;
        if let Some((mount, rights)) = attached {
            rights.map_or(Ok(()), |rights| self.base.wall.allow(&mount, rights))?;
            self.holders.push(Rc::new((place.path, mount)));
        }
        Ok(())
    }

    /// Anything that asks about a view waits for its server, so it is asked only where that is needed.
    pub(super) fn greet_views(&mut self) -> Result<()> {
        for (view, site) in self.views.drain(..) {
            // Until the server is heard, its top belongs to uid 0. Where that is unmapped, nothing can be made in it.
            let owner =
                rustix::fs::statx(&view, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::UID);
            if owner.doing("look at a git view")?.stx_uid != 0 {
                rustix::fs::fstat(&view).doing("reach the server of a git view")?;
            }
            if site != Site::HostWritable {
                self.base.wall.allow(view, Rights::Write)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let mut own = self.scaffolds.iter().chain([&self.base.root]);
        own.try_for_each(mount::make_read_only).doing("make the sandbox's root read-only")
    }

    /// Returns what now shows at `place`, and what Landlock is to allow there.
    fn attach_at(
        &mut self,
        place: &Place,
        content: Content,
        next: NextDescriptor,
    ) -> io::Result<Option<(OwnedFd, Option<Rights>)>> {
        let cover = match content {
            Content::Hide | Content::Scaffold => Some(Cover::Mask),
            Content::Protect => Some(Cover::ReadOnly),
            Content::Git if place.site == Site::HostWritable => Some(Cover::ReadOnly),
            Content::Read(_) if place.site == Site::HostWritable => Some(Cover::Sealed),
            _ => None,
        };
        cover.map_or(Ok(()), |cover| self.guards.add(place, cover))?;

        Ok(Some(match content {
            Content::Read(None) => (put(next()?, place)?, Some(Rights::Read)),
            Content::Read(Some(seal)) => {
                let tree = put(next()?, place)?;
                (seal::cover(&mut self.base.parts, &tree, &tree, &seal)?, Some(Rights::Read))
            }
            Content::Write { pinned } => (self.pin(put(next()?, place)?, &pinned)?, Some(Rights::Write)),
            Content::Layer => {
                let tree = put(next()?, place)?;
                self.locks.push(next()?);
                (tree, Some(Rights::Write))
            }
            Content::Git => {
                let view = put(next()?, place)?;
                self.views.push((view.try_clone()?, place.site));
                (view, None)
            }
            Content::Protect => {
                let tree = mount::copy(locate(place.folder(), place.relative())?, mount::READ_ONLY)?;
                (put(tree, place)?, None)
            }
            Content::Scratch => {
                (put(self.base.new_scratch_folder("home", Mode::RWXU)?, place)?, Some(Rights::Write))
            }
            Content::Scaffold => {
                let scaffold = put(mount::copy(self.base.parts.new_folder()?, mount::WRITABLE)?, place)?;
                self.scaffolds.push(scaffold.try_clone()?);
                (scaffold, None)
            }
            Content::File(contents) => {
                (self.add_file(place, contents.as_encoded_bytes())?, Some(Rights::Read))
            }
            Content::Hide => {
                return place.find()?.map_or(Ok(()), |it| self.base.parts.mask(it)).map(|()| None);
            }
            Content::Link(target) => {
                points::make(place.folder(), place.relative(), Shape::Link(&target))?;
                return Ok(None);
            }
        }))
    }

    /// A name that is a mount point anywhere in the namespace can be neither renamed nor removed. The pins go
    /// in a covered copy of `tree`, because in the visible one a rename past them would fail with EXDEV.
    fn pin(&self, tree: OwnedFd, pinned: &[Bytes]) -> io::Result<OwnedFd> {
        if pinned.is_empty() {
            return Ok(tree);
        }
        let visible = mount::copy(&tree, mount::WRITABLE)?;
        for path in pinned.iter().rev() {
            self.base.parts.mask(locate(&tree, &path.0)?)?;
        }
        mount::attach(&visible, tree).map(|()| visible)
    }

    fn add_file(&mut self, place: &Place, contents: &[u8]) -> io::Result<OwnedFd> {
        let is_in_root = place.site == Site::Private && self.holders.len() == 1;
        match place.path.parent().zip(place.path.file_name()).filter(|_| is_in_root) {
            Some((parent, name)) => parts::write_file(
                points::make(place.folder(), parent, Shape::Folder)?,
                Path::new(name),
                contents,
            ),
            None => put(mount::copy(self.base.parts.new_file(contents)?, mount::READ_ONLY)?, place),
        }
    }
}

/// Attaches `tree`. Nothing is ever made among the host's files.
fn put(tree: OwnedFd, place: &Place) -> io::Result<OwnedFd> {
    let point = match place.site {
        Site::Private => points::make_for(&tree, place.folder(), place.relative()),
        Site::HostReadOnly | Site::HostWritable => locate(place.folder(), place.relative()),
    };
    mount::attach(&tree, point?).map(|()| tree)
}
