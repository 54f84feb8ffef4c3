//! Finds this process's own group for each controller, and makes room beneath it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::files::table::{self, Mounted};
use crate::{Cause, Doing, Failure, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Controller {
    Memory,
    Processes,
    Processor,
}

impl Controller {
    const ALL: [Self; 3] = [Self::Memory, Self::Processes, Self::Processor];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "pids",
            Self::Processor => "cpu",
        }
    }

    fn is_in(self, list: &str) -> bool {
        list.split([',', ' ', '\n']).any(|name| name == self.name())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Legacy,
    Unified,
}

#[derive(Debug, PartialEq)]
pub(super) struct Hierarchy {
    pub(super) version: Version,
    pub(super) controllers: Vec<Controller>,
    /// The group that this process was started in.
    pub(super) own: PathBuf,
}

/// The host's memory, or the limit on this process where that is less.
pub fn memory_bytes() -> u64 {
    let host = rustix::system::sysinfo();
    let hierarchies = Hierarchy::find_all().unwrap_or_default();
    let groups = hierarchies.iter().flat_map(|hierarchy| hierarchy.own.ancestors());
    let files = groups.flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|name| group.join(name)));
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold(host.totalram * u64::from(host.mem_unit), u64::min)
}

impl Hierarchy {
    pub(super) fn find_all() -> Result<Vec<Self>> {
        let membership = fs::read_to_string("/proc/self/cgroup")
            .needing(Cause::ControlGroups, "read /proc/self/cgroup")?;
        Self::find_in(&membership, &table::read()?)
    }

    fn find_in(membership: &str, mounts: &[Mounted]) -> Result<Vec<Self>> {
        let groups: Vec<_> =
            membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).collect();
        let mut hierarchies: Vec<Self> = Vec::new();
        for controller in Controller::ALL {
            let legacy = groups.iter().find(|(controllers, _)| controller.is_in(controllers));
            let version = if legacy.is_some() { Version::Legacy } else { Version::Unified };
            let group = legacy.or(groups.iter().find(|(controllers, _)| controllers.is_empty()));
            let mut mounts = mounts.iter().filter(|mount| match version {
                Version::Legacy => mount.kind == "cgroup" && controller.is_in(&mount.options),
                Version::Unified => mount.kind == "cgroup2",
            });
            let own =
                mounts.find_map(|it| Some(it.point.join(Path::new(group?.1).strip_prefix(&it.root).ok()?)));
            let own = own.ok_or_else(|| {
                Failure::new(
                    Cause::ControlGroups,
                    format!("no mounted hierarchy has the {} controller", controller.name()),
                )
            })?;
            match hierarchies.iter_mut().find(|known| known.own == own) {
                Some(known) => known.controllers.push(controller),
                None => hierarchies.push(Self { version, controllers: vec![controller], own }),
            }
        }
        Ok(hierarchies)
    }

    /// Where programs look for this hierarchy, relative to /sys/fs/cgroup.
    pub(super) fn view_name(&self) -> PathBuf {
        match self.version {
            Version::Unified if self.controllers.len() == Controller::ALL.len() => "",
            Version::Unified => "unified",
            Version::Legacy => self.controllers[0].name(),
        }
        .into()
    }

    /// Makes `parent`, able to pass the controllers on, and locks it.
    pub(super) fn make_parent(&self, parent: &Path) -> Result<File> {
        let make = || loop {
            make_group(parent)?;
            let folder = File::open(parent)?;
            folder.lock_shared()?;
            // The holder of the lock may have been removing it.
            if parent.exists() {
                return io::Result::Ok(folder);
            }
        };
        let folder = make().needing(Cause::ControlGroups, format_args!("make {}", parent.display()))?;
        if self.version == Version::Unified {
            self.make_room(parent)?;
            self.pass_down(parent, '+')
                .needing(Cause::ControlGroups, format_args!("use {}", parent.display()))?;
        }
        Ok(folder)
    }

    /// A v2 group, the root apart, passes controllers down only while it holds no process itself.
    fn make_room(&self, parent: &Path) -> Result<()> {
        let own = self.own.display();
        let read = |name| fs::read_to_string(self.own.join(name)).unwrap_or_default();
        let missing = |name| self.controllers.iter().find(|controller| !controller.is_in(&read(name)));
        if let Some(controller) = missing("cgroup.controllers") {
            let message = format!("the {} controller is not delegated to {own}", controller.name());
            return Err(Failure::new(Cause::ControlGroups, message));
        }
        if missing("cgroup.subtree_control").is_none() {
            return Ok(());
        }
        if self.own.join("cgroup.type").exists() {
            if read("cgroup.procs").lines().count() > 1 {
                return Err(Failure::new(
                    Cause::ControlGroups,
                    format!("the Node shares {own} with other processes"),
                ));
            }
            let leaf = leaf_beside(parent);
            make_group(&leaf)
                .and_then(|()| fs::write(leaf.join("cgroup.procs"), "0"))
                .needing(Cause::ControlGroups, format_args!("move to {}", leaf.display()))?;
        }
        self.pass_down(&self.own, '+')
            .needing(Cause::ControlGroups, format_args!("enable controllers in {own}"))
    }

    /// Undoes [`Self::make_parent`], as far as other processes allow.
    pub(super) fn move_back(&self, parent: &Path) {
        let leaf = leaf_beside(parent);
        if fs::remove_dir(parent).is_ok() && leaf.exists() {
            let _ = self
                .pass_down(&self.own, '-')
                .and_then(|()| fs::write(self.own.join("cgroup.procs"), "0"))
                .and_then(|()| fs::remove_dir(leaf));
        }
    }

    fn pass_down(&self, group: &Path, sign: char) -> io::Result<()> {
        let changes: String = self.controllers.iter().map(|it| format!("{sign}{} ", it.name())).collect();
        fs::write(group.join("cgroup.subtree_control"), changes)
    }
}

fn leaf_beside(parent: &Path) -> PathBuf {
    parent.with_extension("node")
}

fn make_group(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(membership: &str, mounts: &str) -> Result<Vec<(PathBuf, usize)>> {
        let found = Hierarchy::find_in(membership, &table::parse(mounts.as_bytes()))?;
        Ok(found.into_iter().map(|hierarchy| (hierarchy.own, hierarchy.controllers.len())).collect())
    }

    #[test]
    fn each_controller_is_taken_from_the_hierarchy_that_has_it() {
        let mounts = "1 0 0:1 /box /cg/memory rw - cgroup cgroup rw,memory\n\
                      2 0 0:2 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                      3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        let found = find("2:memory:/box/a\n1:cpuset:/\n0::/b:c\n", mounts).unwrap();
        assert_eq!(found, [("/cg/memory/a".into(), 1), ("/cg/unified/b:c".into(), 2)]);
    }

    #[test]
    fn a_controller_that_is_not_mounted_is_named() {
        let failure = find("1:pids:/\n0::/\n", "3 0 0:3 / /cg rw - cgroup2 cgroup2 rw\n").unwrap_err();
        assert_eq!(failure.message, "no mounted hierarchy has the pids controller");
    }
}
