//! The mount API, on descriptors, so that no path is looked up twice.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::mount::{
    FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use crate::process::check;

pub(crate) const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(crate) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A device can be written through a read-only mount. Its mode and times cannot.
pub(crate) const DEVICE: MountAttrFlags = READ_ONLY.difference(MountAttrFlags::MOUNT_ATTR_NODEV);

/// A new, detached file system. An option with an empty value is a flag.
pub(crate) fn create(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    configure(&context, options)?;
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

pub(crate) fn reconfigure(mount: impl AsFd, options: &[(&str, &str)]) -> io::Result<()> {
    let context =
        rustix::mount::fspick(mount, "", FsPickFlags::FSPICK_CLOEXEC | FsPickFlags::FSPICK_EMPTY_PATH)?;
    configure(&context, options)?;
    Ok(rustix::mount::fsconfig_reconfigure(context)?)
}

fn configure(context: &OwnedFd, options: &[(&str, &str)]) -> rustix::io::Result<()> {
    options.iter().try_for_each(|&(key, value)| match value {
        "" => rustix::mount::fsconfig_set_flag(context, key),
        _ => rustix::mount::fsconfig_set_string(context, key, value),
    })
}

/// A detached copy of `source` and the mounts beneath it, with `flags` added.
pub(crate) fn copy(source: impl AsFd, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(source, "", how)?;
    // A copy of a shared mount is its peer: what is mounted on the copy would appear on the host.
    let attributes = libc::mount_attr { propagation: libc::MS_PRIVATE, ..adding(flags) };
    set_attributes(tree.as_fd(), libc::AT_RECURSIVE, attributes)?;
    Ok(tree)
}

/// Shows the ids in a detached `tree` through the maps of a user namespace.
pub(crate) fn map_ids(tree: impl AsFd, namespace: impl AsFd) -> io::Result<()> {
    let userns_fd = namespace.as_fd().as_raw_fd() as u64;
    let attributes = libc::mount_attr { userns_fd, ..adding(MountAttrFlags::MOUNT_ATTR_IDMAP) };
    set_attributes(tree.as_fd(), libc::AT_RECURSIVE, attributes)
}

/// Leaves the mounts beneath it as they are.
pub(crate) fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    set_attributes(mount.as_fd(), 0, adding(READ_ONLY))
}

fn adding(flags: MountAttrFlags) -> libc::mount_attr {
    libc::mount_attr { attr_set: flags.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 }
}

fn set_attributes(mount: BorrowedFd, flags: libc::c_int, attributes: libc::mount_attr) -> io::Result<()> {
    let (mount, flags, size) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&attributes));
    // SAFETY: the kernel reads a C string and `size` bytes of `attributes`, and both outlive the call.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &raw const attributes, size)
    })
    .map(drop)
}

/// Puts a detached `tree` on top of whatever is at `point`.
pub(crate) fn attach(tree: impl AsFd, point: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", point, "", flags)?)
}

/// In a new mount namespace, attaches an empty root. Paths lead to the old one until [`enter_root`].
pub(crate) fn new_root() -> io::Result<OwnedFd> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let root = create("tmpfs", &[("mode", "755")], WRITABLE)?;
    attach(&root, super::locate(rustix::fs::CWD, "/")?)?;
    Ok(root)
}

pub(crate) fn enter_root(root: impl AsFd) -> io::Result<()> {
    rustix::process::fchdir(root)?;
    // This stacks the old root on the new one, from where it can be detached with no folder to hold it.
    rustix::process::pivot_root(".", ".")?;
    Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
}
