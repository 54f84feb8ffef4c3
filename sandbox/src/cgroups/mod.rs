//! Control groups, on cgroup v2 and on hybrid v1 hosts. All are made beneath the group that the process is in.

mod bounds;
mod hierarchy;
mod limits;
mod meters;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use std::path::{Path, PathBuf};

use maia_plan::{GroupLimits, LiveLimits};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

pub use bounds::Bounds;
use hierarchy::{Controller, Hierarchy, Version, leaf_beside};
pub use hierarchy::{UNIFIED_ROOT, move_to_leaf};
pub use meters::{Meters, field};

use crate::files::open_exactly;
use crate::{Cause, Doing, Result};

/// One parent group in each hierarchy, with a group for each sandbox beneath it.
pub struct Tree {
    parents: Vec<Parent>,
}

struct Parent {
    hierarchy: Hierarchy,
    path: PathBuf,
    /// Locked, shared, by every process that may still make groups in it.
    folder: File,
}

/// What a new process needs to get into its groups.
#[derive(Default)]
pub struct Entrance {
    pub(crate) unified: Option<OwnedFd>,
    /// The `tasks` file of each v1 group.
    legacy: Vec<File>,
    /// Each group's folder, and the name under which programs look for it.
    pub(crate) views: Vec<(PathBuf, PathBuf)>,
}

impl Entrance {
    pub(crate) fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.unified.iter().map(AsRawFd::as_raw_fd).chain(self.legacy.iter().map(AsRawFd::as_raw_fd))
    }

    pub(crate) fn join_legacy_groups(&self) -> Result<()> {
        // A thread that moves itself skips the global lock, and with it an RCU grace period.
        let joined = self.legacy.iter().try_for_each(|mut tasks| tasks.write_all(b"0"));
        joined.needing(Cause::ControlGroups, "join a control group")
    }
}

impl Tree {
    /// Makes or reuses the parent groups called `name`, in `scope` if one is given. Without one, on v2 it may move
    /// this process, which must have no children yet, to a leaf beside them.
    pub fn open(name: &str, scope: Option<&Path>) -> Result<Self> {
        let mut tree = Self { parents: Vec::new() };
        for mut hierarchy in Hierarchy::find_all()? {
            if let Some(scope) = scope.filter(|_| hierarchy.version == Version::Unified) {
                (hierarchy.own, hierarchy.is_scope) = (scope.into(), true);
            }
            let path = hierarchy.own.join(name);
            match hierarchy.make_parent(&path) {
                Ok(folder) => tree.parents.push(Parent { hierarchy, path, folder }),
                // No limit depends on it, and what does is refused.
                Err(_) if hierarchy.controllers.is_empty() => {}
                Err(failure) => {
                    hierarchy.move_back(&path);
                    tree.close(|_| true);
                    return Err(failure);
                }
            }
        }
        Ok(tree)
    }

    /// Limits all the groups together. A limit on memory is not lowered below what is in use, which would kill.
    pub fn cap(&self, total: &LiveLimits) -> Result<()> {
        let in_use = self.meters(".").memory_bytes().unwrap_or(0);
        self.limit(
            ".",
            &LiveLimits { memory_bytes: total.memory_bytes.map(|it| it.max(in_use + in_use / 8)), ..*total },
        )?;
        // On v1 Maia's own processes have no group, and each competes with the parent at the default of 1024.
        let is_weighed = |it: &&Parent| {
            it.hierarchy.version == Version::Legacy
                && it.hierarchy.controllers.contains(&Controller::Processor)
        };
        let mut weights = self.parents.iter().filter(is_weighed).map(|parent| parent.path.join("cpu.shares"));
        weights
            .try_for_each(|file| fs::write(file, "512"))
            .needing(Cause::ControlGroups, "weigh the Sessions")
    }

    /// In a scope, the group for the processes that must outlive the Node.
    pub fn open_leaf(&self) -> io::Result<Option<File>> {
        self.parents
            .iter()
            .find(|parent| parent.hierarchy.is_scope)
            .map(|it| File::open(leaf_beside(&it.path)))
            .transpose()
    }

    pub fn version(&self) -> &'static str {
        let has = |version| self.parents.iter().any(|parent| parent.hierarchy.version == version);
        match (has(Version::Legacy), has(Version::Unified)) {
            (true, true) => "hybrid",
            (true, false) => "v1",
            _ => "v2",
        }
    }

    pub fn controllers(&self) -> impl Iterator<Item = &'static str> {
        self.parents
            .iter()
            .flat_map(|parent| &parent.hierarchy.controllers)
            .map(|controller| controller.name())
    }

    pub fn can_freeze(&self) -> bool {
        self.version() != "v1"
    }

    /// The pids in the group `name`, one on each line.
    pub fn processes(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.parents.last()?.path.join(name).join("cgroup.procs")).ok()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.parents.iter().map(|parent| parent.folder.as_raw_fd())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.parents.iter().map(|parent| &*parent.path)
    }

    pub fn create(&self, name: &str, limits: &GroupLimits) -> Result<Entrance> {
        let mut entrance = Entrance::default();
        for Parent { hierarchy, path, folder } in &self.parents {
            let path = path.join(name);
            let mut create = || {
                rustix::fs::mkdirat(folder, name, Mode::RWXU)?;
                let group = open_exactly(folder, name, OFlags::DIRECTORY)?;
                // The umask would keep a command under another uid from reading its limits.
                rustix::fs::fchmod(&group, Mode::from(0o755))?;
                match hierarchy.version {
                    Version::Unified => entrance.unified = Some(group),
                    Version::Legacy => {
                        entrance.legacy.push(open_exactly(group, "tasks", OFlags::WRONLY)?.into())
                    }
                }
                io::Result::Ok(())
            };
            create().needing(Cause::ControlGroups, format_args!("make {}", path.display()))?;
            entrance.views.extend((!hierarchy.controllers.is_empty()).then(|| (path, hierarchy.view_name())));
        }
        self.limit(name, &(*limits).into()).map(|()| entrance)
    }

    pub fn limit(&self, name: &str, limits: &LiveLimits) -> Result<()> {
        for Parent { hierarchy, path, folder } in &self.parents {
            for setting in
                hierarchy.controllers.iter().flat_map(|it| limits::settings(*it, hierarchy.version, limits))
            {
                let file = Path::new(name).join(setting.file);
                let written = open_exactly(folder, &file, OFlags::WRONLY)
                    .and_then(|file| rustix::io::write(file, setting.value.as_bytes()));
                // A kernel that does not account for swap lacks these files, which matters only if it has some.
                if !(written == Err(Errno::NOENT)
                    && setting.is_about_swap()
                    && rustix::system::sysinfo().totalswap == 0)
                {
                    let step =
                        format_args!("write {} to {}/{}", setting.value, path.display(), file.display());
                    written.needing(Cause::ControlGroups, step)?;
                }
            }
        }
        Ok(())
    }

    /// The kernel refuses while the group has a process.
    pub fn remove(&self, name: &str) {
        for parent in &self.parents {
            let _ = rustix::fs::unlinkat(&parent.folder, name, AtFlags::REMOVEDIR);
        }
    }

    /// Removes the empty groups that a killed process left. One that `is_in_use` may not have been joined yet.
    pub fn sweep(&self, is_in_use: impl Fn(&OsStr) -> bool) {
        self.parents.iter().for_each(|parent| parent.sweep(&is_in_use));
    }

    /// Removes the parent groups, unless a sandbox or another process still uses them.
    pub fn close(&self, is_in_use: impl Fn(&OsStr) -> bool) {
        // A failed attempt gives up the shared lock, so of two that close at once, the second succeeds.
        for parent in self.parents.iter().filter(|parent| parent.folder.try_lock().is_ok()) {
            parent.sweep(&is_in_use);
            parent.hierarchy.move_back(&parent.path);
        }
    }
}

impl Parent {
    fn sweep(&self, is_in_use: impl Fn(&OsStr) -> bool) {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        for group in
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()) && !is_in_use(&it.file_name()))
        {
            let _ = fs::remove_dir(group.path());
        }
    }
}
