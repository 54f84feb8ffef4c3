//! The host's files that a sandbox's mounts show or stand on.
//!
//! A mount stays with its file, not with its path. So mounts that were made earlier are right only while each
//! of those paths still leads to the same file.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use maia_plan::{Mount, MountKind, Site};

use crate::Launch;

/// Furnishing with more would hold up the next request.
const MAX_MOUNTS: usize = 128;

/// The time of birth tells a file from an earlier one with its inode's number. Holding that one open would too,
/// but would keep its disk from being unmounted.
#[derive(PartialEq)]
struct Identity {
    inode: (u64, u64, SystemTime),
    /// The owner, group and mode decide how a file is id-mapped.
    access: (u32, u32, u32),
}

/// `None` is a path that leads to nothing.
pub(crate) struct Anchors(Vec<(PathBuf, Option<Identity>)>);

impl Anchors {
    pub(crate) fn cast(launch: &Launch) -> Option<Self> {
        let mounts = &launch.plan.mounts;
        // A mount in a layer would hold on to names there, which every sandbox that shares the layer would then see.
        let is_in_layer = |[outer, next]: &[Mount; 2]| {
            outer.kind == MountKind::Layered && next.path.starts_with(&outer.path)
        };
        if mounts.len() > MAX_MOUNTS || mounts.array_windows().any(is_in_layer) {
            return None;
        }
        let mut paths = Vec::new();
        let kept_at = mounts.iter().find(|mount| mount.kind == MountKind::Kept).map(|it| &it.path);
        for mount in mounts {
            let is_from_host = matches!(
                mount.kind,
                MountKind::Read(_) | MountKind::Write { .. } | MountKind::Layered | MountKind::Git(_)
            );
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
        let cast = |path: PathBuf| identify(&path).ok().map(|identity| (path, identity));
        paths.into_iter().map(cast).collect::<Option<_>>().map(Self)
    }

    pub(crate) fn hold(&self) -> bool {
        self.0.iter().all(|(path, known)| identify(path).is_ok_and(|found| found == *known))
    }
}

fn identify(path: &Path) -> io::Result<Option<Identity>> {
    let found = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    let inode = (found.dev(), found.ino(), found.created()?);
    Ok(Some(Identity { inode, access: (found.uid(), found.gid(), found.mode()) }))
}
