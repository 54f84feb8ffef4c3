//! User namespaces and their id maps.

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::mount::MountPropagationFlags;
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use crate::process::Fork;
use crate::{Cause, Doing, Result};

/// The ids that this process can give to a sandbox, and the right to mount for it.
#[derive(Debug, Clone)]
pub struct Authority {
    is_root: bool,
    users: Vec<Range<u32>>,
    groups: Vec<Range<u32>>,
}

/// How a mount shows the ids of its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct IdMap {
    pub(crate) stand_in: u32,
    /// Trades places with `stand_in`.
    pub(crate) owner: u32,
    /// Likewise. Without it no file's group is mapped, and the kernel refuses to write to such a file,
    /// even to a socket or a FIFO.
    pub(crate) group: Option<u32>,
}

impl Authority {
    /// Root has it. Anyone else moves to a user and mount namespace of their own, so the process must have
    /// one thread.
    pub fn acquire() -> Result<Self> {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        if !user.is_root() {
            let enter = || {
                // SAFETY: the descriptor table is not among what is unshared, so every descriptor stays valid.
                unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
                // Without privilege, a group can be mapped only once setgroups is off.
                fs::write("/proc/self/setgroups", "deny")?;
                write_maps("self", &format!("{user} {user} 1"), &format!("{group} {group} 1"))?;
                let flags = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
                io::Result::Ok(rustix::mount::mount_change("/", flags)?)
            };
            enter().needing(Cause::UserNamespaces, "make a user namespace")?;
        }
        Ok(Self { is_root: user.is_root(), users: own_ids("uid_map")?, groups: own_ids("gid_map")? })
    }

    pub fn is_root(&self) -> bool {
        self.is_root
    }

    /// Whether each of `ids` exists here as a user and as a group. A container may have only some.
    pub fn has_ids(&self, ids: &Range<u32>) -> bool {
        let holds = |range: &Range<u32>| range.start <= ids.start && ids.end <= range.end;
        self.users.iter().any(holds) && self.groups.iter().any(holds)
    }

    /// Makes a user namespace and drops it. The process must have one thread.
    pub fn try_user_namespace(&self) -> Result<()> {
        namespace_with(&swapped(&self.users, 0, 0), &swapped(&self.groups, 0, 0))
            .map(drop)
            .needing(Cause::UserNamespaces, "make a user namespace")
    }

    /// Makes every id mean the same in the user namespace of `child` as here.
    pub(crate) fn map_unchanged(&self, child: Pid) -> Result<()> {
        write_maps(child, &swapped(&self.users, 0, 0), &swapped(&self.groups, 0, 0))
            .needing(Cause::UserNamespaces, "map the ids of a user namespace")
    }

    /// A user namespace that carries `map`, which is the form in which the kernel takes one for a mount.
    pub(crate) fn namespace_for(&self, map: IdMap) -> io::Result<OwnedFd> {
        let IdMap { stand_in, owner, group } = map;
        let groups = match group {
            Some(group) => swapped(&self.groups, group, stand_in),
            None => format!("{stand_in} {stand_in} 1"),
        };
        namespace_with(&swapped(&self.users, owner, stand_in), &groups)
    }
}

fn namespace_with(users: &str, groups: &str) -> io::Result<OwnedFd> {
    let (mut reader, _writer) = io::pipe()?;
    let fork = Fork::new(c"maia-ids", [reader.as_raw_fd()]);
    let wait = move || drop(io::copy(&mut reader, &mut io::sink()));
    // SAFETY: the child uses only the pipe that it keeps.
    let child = unsafe { fork.in_namespaces(libc::CLONE_NEWUSER).run(wait) }?;
    let namespace =
        write_maps(child, users, groups).and_then(|()| File::open(format!("/proc/{child}/ns/user")));
    rustix::process::kill_process(child, Signal::KILL)?;
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    Ok(namespace?.into())
}

fn write_maps(process: impl std::fmt::Display, users: &str, groups: &str) -> io::Result<()> {
    fs::write(format!("/proc/{process}/uid_map"), users)?;
    fs::write(format!("/proc/{process}/gid_map"), groups)
}

fn own_ids(map: &str) -> Result<Vec<Range<u32>>> {
    let text = fs::read_to_string(format!("/proc/self/{map}"))
        .needing(Cause::UserNamespaces, format_args!("read /proc/self/{map}"))?;
    let numbers: Vec<u32> = text.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    Ok(numbers.chunks_exact(3).map(|line| line[0]..line[0] + line[2]).collect())
}

/// A map of `ranges` in which each id is itself, except that `left` and `right` trade places.
fn swapped(ranges: &[Range<u32>], left: u32, right: u32) -> String {
    let mut text = String::new();
    for range in ranges {
        let mut cuts = vec![range.start, range.end];
        if left != right {
            cuts.extend([left, left + 1, right, right + 1].into_iter().filter(|id| range.contains(id)));
        }
        cuts.sort_unstable();
        cuts.dedup();
        for &[first, end] in cuts.array_windows() {
            let shown = [(left, right), (right, left)].into_iter().find(|(from, _)| *from == first);
            let _ = writeln!(text, "{first} {} {}", shown.map_or(first, |(_, to)| to), end - first);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::swapped;

    #[test]
    fn two_ids_trade_places_and_the_rest_stay() {
        let all = std::slice::from_ref(&(0..u32::MAX));
        assert_eq!(swapped(all, 0, 0), "0 0 4294967295\n");
        assert_eq!(swapped(all, 0, 70000), "0 70000 1\n1 1 69999\n70000 0 1\n70001 70001 4294897294\n");
        assert_eq!(swapped(&[0..1, 1..9], 8, 7), "0 0 1\n1 1 6\n7 8 1\n8 7 1\n");
    }
}
