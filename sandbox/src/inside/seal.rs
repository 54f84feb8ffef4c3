//! Covers a read-only folder with an overlay. An overlay has inodes of its own, so the sockets and FIFOs in it
//! lead nowhere.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use maia_channel::descriptor_path;
use maia_plan::Bytes;
use rustix::fs::{Access, AtFlags, Dir, FileType, Mode, OFlags};

use super::parts::Parts;
use super::points::{self, Shape};
use crate::files::sources::relative_to;
use crate::files::{file_type, locate, mount, open_exactly};
use crate::messages::Seal;

/// Shows the attached, read-only `folder` at `point`, and returns the new mount.
pub(super) fn cover(
    parts: &mut Parts,
    folder: &OwnedFd,
    point: &OwnedFd,
    seal: &Seal,
) -> io::Result<OwnedFd> {
    if seal.submounts.is_empty() {
        let overlay = overlay(parts, folder, &seal.absent)?;
        return mount::attach(&overlay, point).map(|()| overlay);
    }
    // An overlay cannot reach across a mount, so this folder is rebuilt, entry by entry.
    let scaffold = mount::copy(parts.new_folder()?, mount::WRITABLE)?;
    mount::attach(&scaffold, point)?;
    for entry in Dir::new(open_exactly(folder, "", OFlags::DIRECTORY)?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            rebuild_entry(parts, folder, &scaffold, name, seal)?;
        }
    }
    mount::make_read_only(&scaffold).map(|()| scaffold)
}

fn rebuild_entry(
    parts: &mut Parts,
    folder: &OwnedFd,
    scaffold: &OwnedFd,
    name: &OsStr,
    seal: &Seal,
) -> io::Result<()> {
    // It may have gone since it was listed, or be another user's FUSE mount.
    let Ok((kind, entry)) = locate(folder, name).and_then(|entry| Ok((file_type(&entry)?, entry))) else {
        return Ok(());
    };
    match kind {
        FileType::Directory => {
            let point = points::make(scaffold, name, Shape::Folder)?;
            // Without AT_EACCESS the test ignores init's capabilities.
            if rustix::fs::accessat(folder, name, Access::READ_OK | Access::EXEC_OK, AtFlags::empty()).is_ok()
            {
                let inside = |paths: &[Bytes]| relative_to(name.as_ref(), paths.iter().map(|path| &path.0));
                cover(
                    parts,
                    &entry,
                    &point,
                    &Seal { submounts: inside(&seal.submounts), absent: inside(&seal.absent) },
                )?;
            }
        }
        FileType::RegularFile => {
            mount::attach(mount::copy(entry, mount::READ_ONLY)?, points::make(scaffold, name, Shape::File)?)?;
        }
        FileType::Symlink => {
            rustix::fs::symlinkat(rustix::fs::readlinkat(entry, "", Vec::new())?, scaffold, name)?
        }
        _ => {}
    }
    Ok(())
}

/// Changes beneath an overlay cannot be watched, so what must stay `absent` gets a whiteout.
fn overlay(parts: &mut Parts, folder: &OwnedFd, absent: &[Bytes]) -> io::Result<OwnedFd> {
    let whiteouts;
    // Without an upper folder, an overlay needs two lower ones.
    let layers = if absent.is_empty() {
        [folder, parts.empty_folder()]
    } else {
        whiteouts = parts.new_folder()?;
        for (parent, name) in
            absent.iter().map(|it| Path::new(&it.0)).filter_map(|it| it.parent().zip(it.file_name()))
        {
            let parent = points::make(&whiteouts, parent, Shape::Folder)?;
            match rustix::fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0) {
                Err(rustix::io::Errno::EXIST) => {}
                made => made?,
            }
        }
        [&whiteouts, folder]
    };
    let [top, bottom] = layers.map(descriptor_path);
    mount::create(
        "overlay",
        &[("lowerdir", &format!("{}:{}", top.display(), bottom.display()))],
        mount::READ_ONLY,
    )
}
