//! Giving up ids and capabilities.

use std::io;

use rustix::process::{DumpableBehavior, Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::process::check;

/// Empties the bounding set, so that no program can ever bring a capability back.
pub(crate) fn empty_bounding_set() -> io::Result<()> {
    // The kernel may know more capabilities than any list here, so count up until it refuses the number.
    for capability in 0.. {
        // SAFETY: this prctl takes one number, and ignores the other registers.
        match check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability as libc::c_ulong) }) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => break,
            dropped => dropped?,
        };
    }
    Ok(())
}

/// Becomes `id` as user and group, with no other groups. Capabilities stay until [`keep_only`].
pub(crate) fn become_user(id: u32) -> io::Result<()> {
    let (user, group) = (Uid::from_raw(id), Gid::from_raw(id));
    let held = thread::capabilities(None)?.permitted;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    keep_only(held)
}

pub(crate) fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}

/// Keeps other processes of the same user out of this one's memory and descriptors. A change of ids undoes it.
pub(crate) fn forbid_tracing() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Gives up all privilege for good, as `user` if one is given. The process must have one thread.
pub fn give_up(user: Option<u32>) -> io::Result<()> {
    if let Some(user) = user {
        become_user(user)?;
        forbid_tracing()?;
    }
    keep_only(CapabilitySet::empty())?;
    Ok(thread::set_no_new_privs(true)?)
}
