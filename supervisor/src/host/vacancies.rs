//! Fills a place that the host's git heeds with an empty file or folder, so that it can be made read-only.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use maia_plan::Vacancy;
use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;

fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// It follows no link, and belongs to the owner of the folder that it is in.
pub(crate) fn fill(path: &Path, vacancy: Vacancy) -> io::Result<()> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    if matches!(open(above), Err(Errno::NOENT)) {
        fill(above, Vacancy::Folder)?;
    }
    let (folder, own) = (open(above)?, rustix::process::umask(0o022.into()));
    let made = match vacancy {
        Vacancy::Folder => rustix::fs::mkdirat(&folder, name, Mode::from(0o777)),
        Vacancy::File => rustix::fs::mknodat(&folder, name, FileType::RegularFile, Mode::from(0o666), 0),
    };
    rustix::process::umask(own);
    match made {
        Ok(()) if rustix::process::geteuid().is_root() => {
            let owner = rustix::fs::fstat(&folder)?;
            let (user, group) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
            Ok(rustix::fs::chownat(&folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?)
        }
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
