//! Control groups for an ordinary user, on a cgroup v1 host, where no systemd hands them out.

use std::fs;
use std::path::{Path, PathBuf};

const CONTROLLERS: [&str; 3] = ["memory", "pids", "cpu"];
const UNIFIED: &str = "/sys/fs/cgroup/unified";

/// This process's own groups, if it is root and its controllers are all v1.
pub(crate) fn own_groups() -> Option<Vec<PathBuf>> {
    let membership =
        fs::read_to_string("/proc/self/cgroup").ok().filter(|_| rustix::process::geteuid().is_root())?;
    let find = |controller: &str| {
        let mut groups = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let (_, group) = groups.find(|(names, _)| names.split(',').any(|name| name == controller))?;
        Some(Path::new("/sys/fs/cgroup").join(controller).join(group))
    };
    let unified =
        membership.lines().find_map(|line| Some(Path::new(UNIFIED).join(line.strip_prefix("0::/")?)));
    CONTROLLERS.into_iter().map(find).chain(unified.filter(|group| group.exists()).map(Some)).collect()
}

fn door(group: &Path) -> PathBuf {
    group.join(if group.starts_with(UNIFIED) { "cgroup.procs" } else { "tasks" })
}

#[derive(Default)]
pub(crate) struct Delegation(Vec<PathBuf>);

impl Delegation {
    pub(crate) fn to(user: u32, name: &str) -> Self {
        let groups: Vec<_> = own_groups().expect("checked before").iter().map(|own| own.join(name)).collect();
        for group in &groups {
            fs::create_dir(group).unwrap();
            for path in [group.clone(), door(group)] {
                std::os::unix::fs::chown(path, Some(user), Some(user)).unwrap();
            }
        }
        Self(groups)
    }

    /// The files by which a process joins.
    pub(crate) fn doors(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|group| door(group))
    }
}

impl Drop for Delegation {
    /// The Node's last process may still be on its way out, and v1 gives no notice of an empty group.
    fn drop(&mut self) {
        let deadline = std::time::Instant::now() + crate::world::PATIENCE;
        for group in &self.0 {
            while fs::remove_dir(group).is_err() && std::time::Instant::now() < deadline {
                std::thread::yield_now();
            }
            assert!(!group.exists() || std::thread::panicking(), "something was left in {}", group.display());
        }
    }
}
