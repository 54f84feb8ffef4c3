//! Makes a sandbox that has no plan yet.

use std::os::fd::AsRawFd;

use maia_channel::Channel;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::cgroups::Entrance;
use crate::inside::init;
use crate::messages::Setup;
use crate::process::Fork;
use crate::removal::{Layer, outer_root};
use crate::seccomp::{CommandFilter, Filter};
use crate::sockets::PorterChannel;
use crate::{Authority, Cause, Doing, Order, Report, Result, SetupChannel};

/// The command's process adds a cgroup namespace, once it is in its group.
fn namespaces() -> libc::c_int {
    use libc::*;
    let all = [
        (Layer::User, CLONE_NEWUSER),
        (Layer::Pid, CLONE_NEWPID),
        (Layer::Net, CLONE_NEWNET),
        (Layer::Ipc, CLONE_NEWIPC),
        (Layer::Uts, CLONE_NEWUTS),
    ];
    all.into_iter()
        .filter(|(layer, _)| !layer.is_removed())
        .fold(CLONE_NEWNS, |flags, (_, flag)| flags | flag)
}

/// Leads to the init of a sandbox. Closing it ends the sandbox and all in it.
pub type InitChannel = Channel<Order, Report>;

/// What init reports of a sandbox's system calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    Refusals,
    /// And the paths that were missed. That holds up every call that names one.
    Files,
}

pub struct Prepared {
    /// A child of the caller. When it has been reaped, every process of the sandbox is gone.
    pub init: Pid,
    pub setup: SetupChannel,
    pub channel: InitChannel,
    pub porter: PorterChannel,
}

pub struct Workshop {
    authority: Authority,
    filter: CommandFilter,
}

impl Workshop {
    /// Puts this process, for good, behind the filters that all its sandboxes share.
    pub fn open(authority: Authority) -> Result<Self> {
        if Layer::Seccomp.is_removed() {
            // Installing a filter sets it, and Landlock needs it.
            rustix::thread::set_no_new_privs(true).doing("give up new privileges")?;
        } else {
            Filter::for_every_sandbox()?.install()?;
        }
        Ok(Self { authority, filter: CommandFilter::new(Watch::Refusals)? })
    }

    /// Returns while init is still at work. Init is a copy of this process, which should hold no secret.
    pub fn prepare(&self, entrance: Entrance, scratch_bytes: u64, watch: Watch) -> Result<Prepared> {
        let filter = if watch == self.filter.watch { &self.filter } else { &CommandFilter::new(watch)? };
        let (porter, init_porter) = PorterChannel::pair().doing("make a socket")?;
        let (setup, init_setup) = SetupChannel::pair().doing("make a socket")?;
        let (channel, init_channel) = InitChannel::pair().doing("make a socket")?;
        let keep = entrance.descriptors().chain([
            init_setup.as_raw_fd(),
            init_channel.as_raw_fd(),
            init_porter.as_raw_fd(),
        ]);
        let fork = Fork::new(c"maia-init", keep)
            .keeping(outer_root().map(|it| it.as_raw_fd()))
            .in_namespaces(namespaces());
        // SAFETY: init is given only the descriptors that are kept.
        let init = unsafe { fork.run(|| init::run(init_setup, init_channel, init_porter, entrance, filter)) };
        let init = init.needing(Cause::UserNamespaces, "make the sandbox's namespaces")?;
        if !Layer::User.is_removed() {
            self.authority.map_unchanged(init)?;
        }
        setup.send(&Setup::Mapped { scratch_bytes }, &[]).doing("reach the sandbox's init")?;
        Ok(Prepared { init, setup, channel, porter })
    }
}
