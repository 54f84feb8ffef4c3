//! Makes a sandbox that has no plan yet.

use std::os::fd::AsRawFd;

use maia_channel::Channel;
use rustix::process::Pid;

use crate::cgroups::Entrance;
use crate::inside::init;
use crate::messages::Setup;
use crate::process::Fork;
use crate::seccomp::Filters;
use crate::{Authority, Cause, Doing, Order, Report, Result, SetupChannel};

/// The command's process adds a cgroup namespace, once it is in its group.
const NAMESPACES: libc::c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS;

/// Leads to the init of a sandbox. Closing it ends the sandbox and all in it.
pub type InitChannel = Channel<Order, Report>;

pub struct Prepared {
    /// A child of the caller. When it has been reaped, every process of the sandbox is gone.
    pub init: Pid,
    pub setup: SetupChannel,
    pub channel: InitChannel,
}

pub struct Workshop {
    authority: Authority,
    /// Those that only the command gets.
    filters: Filters,
}

impl Workshop {
    /// Puts this process, for good, behind the filters that all its sandboxes share.
    pub fn open(authority: Authority) -> Result<Self> {
        let (shared, filters) = Filters::for_sandbox()?;
        shared.install().map(|()| Self { authority, filters })
    }

    /// Returns while init is still at work. Init is a copy of this process, which should hold no secret.
    ///
    /// # Safety
    ///
    /// The process must have one thread.
    pub unsafe fn prepare(&self, entrance: Entrance, scratch_bytes: u64) -> Result<Prepared> {
        let (setup, init_setup) = SetupChannel::pair().doing("make a socket")?;
        let (channel, init_channel) = InitChannel::pair().doing("make a socket")?;
        let keep = entrance.descriptors().chain([init_setup.as_raw_fd(), init_channel.as_raw_fd()]);
        let fork = Fork::new(c"maia-init", keep).in_namespaces(NAMESPACES);
        // SAFETY: the caller has one thread, and init is given only the descriptors that are kept.
        let init = unsafe { fork.run(|| init::run(init_setup, init_channel, entrance, &self.filters)) };
        let init = init.needing(Cause::UserNamespaces, "make the sandbox's namespaces")?;
        self.authority.map_unchanged(init)?;
        setup.send(&Setup::Mapped { scratch_bytes }, &[]).doing("reach the sandbox's init")?;
        Ok(Prepared { init, setup, channel })
    }
}
