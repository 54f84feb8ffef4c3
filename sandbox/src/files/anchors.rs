//! The host's files that a sandbox's mounts show or stand on.
//!
//! A mount stays with its file, not with its path. So mounts that were made earlier are right only while each
//! of those paths still leads to the same file.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use maia_plan::{MountKind, Site};
use rustix::fs::{CWD, Stat};
use rustix::io::{Errno, Result};

use super::locate;
use crate::Launch;

/// Each holds a descriptor.
const MAX_ANCHORS: usize = 256;

/// The owner, group and mode decide how a file is id-mapped.
type Identity = (u64, u64, u32, u32, u32);

struct Anchor {
    path: PathBuf,
    identity: Result<Identity>,
    /// While it is open, no other file can get its inode's number.
    _file: Option<OwnedFd>,
}

pub(crate) struct Anchors(Vec<Anchor>);

impl Anchors {
    pub(crate) fn cast(launch: &Launch) -> Option<Self> {
        let mut paths = Vec::new();
        let kept_at =
            launch.plan.mounts.iter().find(|mount| mount.kind == MountKind::Kept).map(|it| &it.path);
        for mount in &launch.plan.mounts {
            let is_from_host =
                matches!(mount.kind, MountKind::Read(_) | MountKind::Write { .. } | MountKind::Layered);
            if is_from_host || mount.site != Site::Private {
                paths.push(mount.path.clone());
            }
            match &mount.kind {
                MountKind::Write { pinned } => paths.extend_from_slice(pinned),
                MountKind::Layered => paths.push(launch.layer_store(&mount.path)),
                _ => {}
            }
            // Another sandbox can move or remove a mount point in the kept folder.
            let in_kept = kept_at.and_then(|kept| mount.path.strip_prefix(kept).ok());
            paths.extend(
                in_kept.filter(|_| mount.site == Site::Private).map(|inside| launch.kept.join(inside)),
            );
        }
        let cast = |path: PathBuf| {
            let file = locate(CWD, &path);
            let status = file.as_ref().map_err(|error| *error).and_then(rustix::fs::fstat);
            matches!(status, Ok(_) | Err(Errno::NOENT)).then(|| Anchor {
                path,
                identity: status.map(identity),
                _file: file.ok(),
            })
        };
        (paths.len() <= MAX_ANCHORS).then(|| paths.into_iter().map(cast).collect::<Option<_>>())?.map(Self)
    }

    pub(crate) fn hold(&self) -> bool {
        self.0.iter().all(|anchor| rustix::fs::lstat(&anchor.path).map(identity) == anchor.identity)
    }
}

fn identity(status: Stat) -> Identity {
    (status.st_dev, status.st_ino, status.st_uid, status.st_gid, status.st_mode)
}
