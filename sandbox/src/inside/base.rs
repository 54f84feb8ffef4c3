//! Builds the root that every sandbox has.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::{fs, io};

use maia_plan::base::{
    CGROUP_FOLDER, DEVICES, OWN_FOLDER, PROCESSOR_FOLDER, SCRATCH_FOLDERS, SUMMARY_FILE, SYSTEM_FOLDERS,
};
use rustix::fs::{AtFlags, CWD, Mode};
use rustix::io::Errno;
use rustix::mount::MountAttrFlags;

use super::parts::Parts;
use super::points::{self, Shape};
use crate::cgroups::Entrance;
use crate::files::{locate, mount};
use crate::removal::Layer;
use crate::wall::{Rights, Wall};
use crate::{Cause, Doing, Result};

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

/// Lists the names of the user's keys, which no namespace hides.
const KEY_LIST: &str = "/proc/keys";

pub(super) struct Base {
    pub(super) root: OwnedFd,
    /// The file system behind every scratch folder. Its own top is covered.
    scratch: OwnedFd,
    scratch_bytes: u64,
    pub(super) parts: Parts,
    pub(super) wall: Wall,
}

impl Base {
    /// Afterwards this process sees nothing else.
    pub(super) fn build(entrance: &Entrance, scratch_bytes: u64) -> Result<Self> {
        let root = mount::new_root().needing(Cause::UserNamespaces, "mount the sandbox's root")?;
        let parts = points::make(&root, "/proc", Shape::Folder).map_err(Into::into).and_then(Parts::new);
        let scratch = mount::create("tmpfs", &[("size", &scratch_bytes.to_string())], mount::WRITABLE)
            .doing("make scratch space")?;
        let mut base = Self {
            root,
            scratch,
            scratch_bytes,
            parts: parts.doing("fill the sandbox's root")?,
            wall: Wall::new()?,
        };

        for folder in SYSTEM_FOLDERS {
            let shown = base.show_system_folder(folder).doing(format_args!("show {folder}"))?;
            shown.map_or(Ok(()), |tree| base.wall.allow(tree, Rights::Read))?;
        }
        base.show_kernel(entrance)?;
        if Layer::Mounts.is_removed() {
            base.show("/var/tmp", "/var/tmp", mount::WRITABLE).doing("show /var/tmp")?;
        }
        base.add_devices().doing("fill /dev")?;
        let scratch_folders = base.add_scratch_folders().doing("mount /tmp")?;
        scratch_folders.iter().try_for_each(|folder| base.wall.allow(folder, Rights::Write))?;
        let rights =
            [("/", Rights::List), ("/dev", Rights::Use), ("/proc", Rights::Use), ("/sys", Rights::Read)];
        for (path, rights) in rights.into_iter().chain([(OWN_FOLDER, Rights::Read)]) {
            let folder = points::make(&base.root, path, Shape::Folder).doing(format_args!("open {path}"))?;
            base.wall.allow(folder, rights)?;
        }
        mount::enter_root(&base.root).needing(Cause::UserNamespaces, "enter the sandbox's root")?;
        Ok(base)
    }

    /// Closes the parts of /proc that a command has no business with, once init has set what it needs there.
    pub(super) fn close_proc(&self) -> io::Result<()> {
        let settings = locate(CWD, "/proc/sys")?;
        mount::attach(mount::copy(&settings, mount::READ_ONLY)?, settings)?;
        match locate(CWD, KEY_LIST) {
            Err(Errno::NOENT) => Ok(()),
            found => self.parts.mask(found?),
        }
    }

    /// Returns the summary file, open for writing.
    pub(super) fn add_summary(&mut self) -> io::Result<OwnedFd> {
        self.parts.open_aside(points::make(&self.root, SUMMARY_FILE, Shape::File)?)
    }

    fn put(&self, tree: OwnedFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
        mount::attach(&tree, points::make_for(&tree, &self.root, path)?).map(|()| tree)
    }

    fn show(
        &self,
        source: impl AsRef<Path>,
        path: impl AsRef<Path>,
        flags: MountAttrFlags,
    ) -> io::Result<OwnedFd> {
        self.put(mount::copy(locate(CWD, source)?, flags)?, path)
    }

    fn show_system_folder(&self, folder: &str) -> io::Result<Option<OwnedFd>> {
        match fs::read_link(folder) {
            Ok(target) => Ok(points::make(&self.root, folder, Shape::Link(target.as_ref())).map(|_| None)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // It is no link.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                self.show(folder, folder, mount::READ_ONLY).map(Some)
            }
            Err(error) => Err(error),
        }
    }

    fn show_kernel(&self, entrance: &Entrance) -> Result<()> {
        // The kernel allows this only while a /proc with nothing masked is in view, so before the old root goes.
        let flags = mount::WRITABLE | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        match Layer::Pid.is_removed() {
            false => mount::create("proc", &[], flags).and_then(|proc| self.put(proc, "/proc")),
            true => self.show("/proc", "/proc", flags),
        }
        .needing(Cause::UserNamespaces, "mount /proc")?;
        self.show(PROCESSOR_FOLDER, PROCESSOR_FOLDER, mount::READ_ONLY).doing("show the processors")?;
        for (group, name) in &entrance.views {
            self.show(group, Path::new(CGROUP_FOLDER).join(name), mount::READ_ONLY)
                .doing(format_args!("show {}", group.display()))?;
        }
        Ok(())
    }

    fn add_devices(&self) -> io::Result<()> {
        for device in DEVICES.iter().map(|name| Path::new("/dev").join(name)) {
            self.show(&device, &device, mount::DEVICE)?;
        }
        for (path, target) in DEVICE_LINKS {
            points::make(&self.root, path, Shape::Link(target.as_ref()))?;
        }
        // Terminals come from one pool for all containers, which a single sandbox must not drain.
        let options = [("ptmxmode", "666"), ("mode", "600"), ("max", "256")];
        self.put(mount::create("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOSUID)?, "/dev/pts").map(drop)
    }

    fn add_scratch_folders(&self) -> io::Result<Vec<OwnedFd>> {
        // Only an attached mount can be copied. The first copy then covers it.
        self.put(self.scratch.try_clone()?, SCRATCH_FOLDERS[0])?;
        let add = |path: &&str| {
            self.put(self.new_scratch_folder(&path.replace('/', "-"), Mode::from(0o1777))?, path)
        };
        SCRATCH_FOLDERS.iter().map(add).collect()
    }

    pub(super) fn resize_scratch(&self, bytes: u64) -> io::Result<()> {
        if bytes == self.scratch_bytes {
            Ok(())
        } else {
            mount::reconfigure(&self.scratch, &[("size", &bytes.to_string())])
        }
    }

    /// A detached mount of a new folder in the scratch file system.
    pub(super) fn new_scratch_folder(&self, name: &str, mode: Mode) -> io::Result<OwnedFd> {
        let folder = points::make(&self.scratch, name, Shape::Folder)?;
        rustix::fs::chmodat(&self.scratch, name, mode, AtFlags::empty())?;
        mount::copy(folder, mount::WRITABLE)
    }
}
