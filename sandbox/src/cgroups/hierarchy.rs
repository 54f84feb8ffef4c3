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
    /// Used where a v2 group has it, and done without elsewhere.
    Disks,
}

impl Controller {
    const NEEDED: [Self; 3] = [Self::Memory, Self::Processes, Self::Processor];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "pids",
            Self::Processor => "cpu",
            Self::Disks => "io",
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
    /// `own` is not this process's, and systemd removes it.
    pub(super) is_scope: bool,
}

/// Where systemd mounts the one hierarchy of a v2 host.
pub const UNIFIED_ROOT: &str = "/sys/fs/cgroup";
/// Against the 100 of all Sessions together.
const LEAF_WEIGHT: &str = "1000";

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
        for controller in Controller::NEEDED {
            let legacy = groups.iter().find(|(controllers, _)| controller.is_in(controllers));
            let version = if legacy.is_some() { Version::Legacy } else { Version::Unified };
            let group = legacy.or(groups.iter().find(|(controllers, _)| controllers.is_empty()));
            let mounts = mounts.iter().filter(|mount| match version {
                Version::Legacy => mount.kind == "cgroup" && controller.is_in(&mount.options),
                Version::Unified => mount.kind == "cgroup2",
            });
            let own = locate(group, mounts).ok_or_else(|| {
                Failure::new(
                    Cause::ControlGroups,
                    format!("no mounted hierarchy has the {} controller", controller.name()),
                )
            })?;
            match hierarchies.iter_mut().find(|known| known.own == own) {
                Some(known) => known.controllers.push(controller),
                None => {
                    hierarchies.push(Self { version, controllers: vec![controller], own, is_scope: false })
                }
            }
        }
        // On a hybrid host it has no controller, and still gives the freezer and the processor time.
        if hierarchies.iter().all(|hierarchy| hierarchy.version == Version::Legacy) {
            let own = locate(
                groups.iter().find(|(controllers, _)| controllers.is_empty()),
                mounts.iter().filter(|it| it.kind == "cgroup2"),
            );
            hierarchies.extend(own.map(|own| Self {
                version: Version::Unified,
                controllers: Vec::new(),
                own,
                is_scope: false,
            }));
        }
        Ok(hierarchies)
    }

    /// Where programs look for this hierarchy, relative to /sys/fs/cgroup.
    pub(super) fn view_name(&self) -> PathBuf {
        match self.version {
            Version::Unified if self.controllers.len() >= Controller::NEEDED.len() => "",
            Version::Unified => "unified",
            Version::Legacy => self.controllers[0].name(),
        }
        .into()
    }

    /// Makes `parent`, able to pass the controllers on, and locks it.
    pub(super) fn make_parent(&mut self, parent: &Path) -> Result<File> {
        let offered = fs::read_to_string(self.own.join("cgroup.controllers")).unwrap_or_default();
        if self.controllers.len() == Controller::NEEDED.len() && Controller::Disks.is_in(&offered) {
            self.controllers.push(Controller::Disks);
        }
        let make = || loop {
            let folder = make_group(parent).and_then(|()| File::open(parent));
            // The last Node's spawner may be removing it, at any point until the lock is had.
            match folder.and_then(|folder| folder.lock_shared().map(|()| folder)) {
                Ok(_) if !parent.exists() => {}
                Err(error) if is_gone(&error) && self.own.exists() => {}
                locked => return locked,
            }
        };
        let folder = make().needing(Cause::ControlGroups, format_args!("make {}", parent.display()))?;
        if self.version == Version::Unified {
            self.make_room(parent)?;
            self.pass_down(parent, '+')
                .needing(Cause::ControlGroups, format_args!("use {}", parent.display()))?;
            // There is a leaf only where Maia has a group to itself.
            let _ = fs::write(leaf_beside(parent).join("cpu.weight"), LEAF_WEIGHT);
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
        if self.own.join("cgroup.type").exists() && !self.is_scope {
            if read("cgroup.procs").lines().count() > 1 {
                return Err(Failure::new(
                    Cause::ControlGroups,
                    format!("the Node shares {own} with other processes"),
                ));
            }
            move_to_leaf(parent, 0).needing(Cause::ControlGroups, format_args!("move aside in {own}"))?;
        }
        self.pass_down(&self.own, '+')
            .needing(Cause::ControlGroups, format_args!("enable controllers in {own}"))
    }

    /// Undoes [`Self::make_parent`], as far as other processes allow.
    pub(super) fn move_back(&self, parent: &Path) {
        let leaf = leaf_beside(parent);
        if fs::remove_dir(parent).is_ok() && leaf.exists() && !self.is_scope {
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

fn locate<'a>(
    group: Option<&(&str, &str)>,
    mut mounts: impl Iterator<Item = &'a Mounted>,
) -> Option<PathBuf> {
    mounts.find_map(|it| Some(it.point.join(Path::new(group?.1).strip_prefix(&it.root).ok()?)))
}

/// Moves a process, or with 0 this one, to the group beside `parent` that is for Maia's own.
pub fn move_to_leaf(parent: &Path, pid: u32) -> io::Result<()> {
    let leaf = leaf_beside(parent);
    make_group(&leaf).and_then(|()| fs::write(leaf.join("cgroup.procs"), pid.to_string()))
}

pub(super) fn leaf_beside(parent: &Path) -> PathBuf {
    parent.with_extension("node")
}

/// A group that is half removed gives ENODEV.
fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV))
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
    fn a_parent_is_made_while_the_last_node_removes_it() {
        let own = tempfile::tempdir().unwrap();
        let parent = &own.path().join("maia");
        let (version, controllers) = (Version::Legacy, Vec::new());
        let mut hierarchy = Hierarchy { version, controllers, own: own.path().into(), is_scope: false };
        std::thread::scope(|scope| {
            let maker = scope.spawn(move || (0..5000).all(|_| hierarchy.make_parent(parent).is_ok()));
            while !maker.is_finished() {
                let _ = fs::remove_dir(parent);
            }
            assert!(maker.join().unwrap());
        });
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
    fn a_hybrid_host_lends_its_unified_hierarchy() {
        let mounts = "1 0 0:1 / /cg/all rw - cgroup cgroup rw,memory,pids,cpu\n3 0 0:3 / /cg/two rw - cgroup2 cgroup2 rw\n";
        assert_eq!(
            find("1:memory,pids,cpu:/\n0::/a\n", mounts).unwrap(),
            [("/cg/all".into(), 3), ("/cg/two/a".into(), 0)]
        );
    }

    #[test]
    fn a_controller_that_is_not_mounted_is_named() {
        let failure = find("1:pids:/\n0::/\n", "3 0 0:3 / /cg rw - cgroup2 cgroup2 rw\n").unwrap_err();
        assert_eq!(failure.message, "no mounted hierarchy has the pids controller");
    }
}
