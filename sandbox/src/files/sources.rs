//! Turns each mount of a plan into what init needs to attach it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use maia_plan::{Bytes, Mount, MountKind, ReadView, Reader, SocketWall};
use rustix::fs::{CWD, FileType, Mode, Stat};
use rustix::mount::MountAttrFlags;

use super::layers::Layers;
use super::{locate, mount, table};
use crate::identity::IdMap;
use crate::messages::{Content, Seal};
use crate::{Authority, Cause, Doing, Failure, GitView, Launch, Result, ViewTerms, mount_fuse};

const MAX_ID_MAPS: usize = 256;

pub(crate) struct Sources {
    id_maps: IdMaps,
    pub(crate) layers: Layers,
    /// Read at most once for each launch.
    mount_table: Option<Vec<table::Mounted>>,
}

struct IdMaps {
    authority: Authority,
    namespaces: HashMap<IdMap, OwnedFd>,
}

impl IdMaps {
    fn apply(&mut self, tree: &OwnedFd, map: IdMap) -> io::Result<()> {
        if self.namespaces.len() == MAX_ID_MAPS {
            self.namespaces.clear();
        }
        let namespace = match self.namespaces.entry(map) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.authority.namespace_for(map)?),
        };
        mount::map_ids(tree, namespace)
    }

    /// Lets `user` act in `tree` as the owner of the file that `status` describes.
    fn stand_in(&mut self, tree: &OwnedFd, status: &Stat, user: Option<u32>) -> io::Result<()> {
        let map = user.map(|stand_in| IdMap { stand_in, owner: status.st_uid, group: Some(status.st_gid) });
        map.map_or(Ok(()), |map| self.apply(tree, map))
    }
}

/// A file or folder of the host's, reached through no link.
pub(super) struct Source<'a> {
    path: &'a Path,
    file: OwnedFd,
    pub(super) status: Stat,
}

impl<'a> Source<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self> {
        let open = || {
            let file = locate(CWD, path)?;
            let source = Self { path, status: rustix::fs::fstat(&file)?, file };
            if source.kind().is_symlink() { Err(rustix::io::Errno::LOOP) } else { Ok(source) }
        };
        open().doing(format_args!("open {}", path.display()))
    }

    fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }

    fn copy(&self, flags: MountAttrFlags) -> Result<OwnedFd> {
        mount::copy(&self.file, flags)
            .needing(Cause::UserNamespaces, format_args!("mount {}", self.path.display()))
    }

    fn cannot_map(&self, error: io::Error) -> Failure {
        let message = format!("the file system of {} cannot be id-mapped: {error}", self.path.display());
        Failure::new(Cause::IdMapping, message)
    }
}

impl Sources {
    pub(crate) fn new(authority: Authority) -> Self {
        let id_maps = IdMaps { authority, namespaces: HashMap::new() };
        Self { id_maps, layers: Layers::default(), mount_table: None }
    }

    pub(crate) fn forget_mount_table(&mut self) {
        self.mount_table = None;
    }

    fn writable(&mut self, source: &Source, user: Option<u32>) -> Result<OwnedFd> {
        let tree = source.copy(mount::WRITABLE)?;
        self.id_maps.stand_in(&tree, &source.status, user).map_err(|error| source.cannot_map(error))?;
        Ok(tree)
    }

    /// Adds to `descriptors` those that go with the result, and to `views` one that must be served for it.
    pub(crate) fn open(
        &mut self,
        mount: &Mount,
        launch: &Launch,
        descriptors: &mut Vec<OwnedFd>,
        views: &mut Vec<GitView>,
    ) -> Result<Content> {
        let user = launch.user;
        let (tree, content) = match &mount.kind {
            MountKind::Read(view) => self.read(&Source::open(&mount.path)?, view, user)?,
            MountKind::Write { pinned } => (
                self.writable(&Source::open(&mount.path)?, user)?,
                Content::Write { pinned: relative_to(&mount.path, pinned) },
            ),
            MountKind::Git(branch) => {
                let source = Source::open(&mount.path)?;
                let (shared, owner) =
                    (self.writable(&source, user)?, [source.status.st_uid, source.status.st_gid]);
                let private = launch.make_git_store(&mount.path).doing("make a git folder's private part")?;
                let private = Source::open(&private)?.copy(mount::WRITABLE)?;
                let (tree, device) = mount_fuse().doing("mount the git view")?;
                let terms = ViewTerms { path: (&mount.path).into(), branch: branch.clone(), user, owner };
                views.push(GitView { device, shared, private, terms });
                (tree, Content::Git)
            }
            MountKind::Layered => {
                let source = Source::open(&mount.path)?;
                let lower = || {
                    let tree = mount::copy(&source.file, mount::READ_ONLY)?;
                    self.id_maps.stand_in(&tree, &source.status, user).map(|()| tree)
                };
                match self.layers.open(launch.layer_store(&mount.path), &source.status, user, lower) {
                    Ok(layer) => {
                        descriptors.extend(layer);
                        return Ok(Content::Layer);
                    }
                    // Some file systems cannot be part of an overlay. Read-only gives less, never more.
                    Err(error) if is_unsuitable(&error) => {}
                    Err(error) => {
                        return Err(error).doing(format_args!("put a layer over {}", mount.path.display()));
                    }
                }
                let view = ReadView { reader: Reader::Owner, sockets: SocketWall::Mount, absent: Vec::new() };
                self.read(&source, &view, user)?
            }
            MountKind::Kept => {
                (Source::open(&launch.kept)?.copy(mount::WRITABLE)?, Content::Write { pinned: Vec::new() })
            }
            MountKind::Protect => return Ok(Content::Protect),
            MountKind::Hide => return Ok(Content::Hide),
            MountKind::Scaffold => return Ok(Content::Scaffold),
            MountKind::Scratch => return Ok(Content::Scratch),
            MountKind::Link(target) => return Ok(Content::Link(target.into())),
            MountKind::File(bytes) => return Ok(Content::File(OsString::from_vec(bytes.clone()).into())),
        };
        descriptors.push(tree);
        Ok(content)
    }

    pub(super) fn read(
        &mut self,
        source: &Source,
        view: &ReadView,
        user: Option<u32>,
    ) -> Result<(OwnedFd, Content)> {
        let tree = source.copy(mount::READ_ONLY)?;
        let mut needs_seal = view.sockets == SocketWall::Mount && source.kind().is_dir();
        if let Some(stand_in) = user.filter(|_| needs_seal || view.reader == Reader::Owner) {
            let owner = if view.reader == Reader::Owner { source.status.st_uid } else { stand_in };
            let is_public = Mode::from_raw_mode(source.status.st_mode).contains(Mode::ROTH);
            match self.id_maps.apply(&tree, IdMap { stand_in, owner, group: None }) {
                Ok(()) => needs_seal = false,
                Err(error) if is_unsuitable(&error) && (is_public || view.reader == Reader::Anyone) => {}
                Err(error) => return Err(source.cannot_map(error)),
            }
        }
        if !needs_seal {
            return Ok((tree, Content::Read(None)));
        }
        let table = match &mut self.mount_table {
            Some(table) => table,
            none => none.insert(table::read()?),
        };
        let submounts = relative_to(source.path, table.iter().map(|mounted| &mounted.point));
        Ok((tree, Content::Read(Some(Seal { submounts, absent: relative_to(source.path, &view.absent) }))))
    }
}

/// The kernel will never map or overlay it: its file system cannot, it is mapped already, or it or its owner is not
/// this namespace's.
fn is_unsuitable(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported | ResourceBusy)
        || error.raw_os_error() == Some(libc::ENODEV)
}

/// Those of `paths` that lie in `folder`, relative to it.
pub(crate) fn relative_to(folder: &Path, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Bytes> {
    let inside =
        paths.into_iter().filter_map(|path| Some(Bytes::from(path.as_ref().strip_prefix(folder).ok()?)));
    inside.filter(|path| !path.is_empty()).collect()
}
