//! What init is told, and what it reports.

use std::net::SocketAddr;
use std::path::PathBuf;

use maia_plan::watched::Miss;
use maia_plan::{Bytes, Command, Site};
use serde::{Deserialize, Serialize};

use crate::Failure;
use crate::sockets::Family;

/// To init, in this order, before the command starts.
#[derive(Debug, Serialize, Deserialize)]
pub enum Setup {
    /// The user namespace has its maps. The size is the one that a plan is likely to ask for.
    Mapped {
        scratch_bytes: u64,
    },
    User(u32),
    /// Comes with each attachment's descriptors.
    Attach(Vec<Attachment>),
    Equip {
        summary: String,
        listeners: Vec<SocketAddr>,
    },
    /// After the last attachment, if any is a git view. Only then are those served.
    Greet,
    /// Comes with a descriptor for each stream that has one.
    Start(Start),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attachment {
    #[serde(with = "maia_plan::bytes")]
    pub(crate) path: PathBuf,
    pub(crate) site: Site,
    pub(crate) content: Content,
}

/// The first four come with a detached mount.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Content {
    Read(Option<Seal>),
    Write {
        pinned: Vec<Bytes>,
    },
    /// Also comes with the lock on its upper folder, to hold for as long as it is mounted.
    Layer,
    Git,
    Protect,
    Hide,
    Scaffold,
    Scratch,
    Link(Bytes),
    File(Bytes),
}

/// Asks for an overlay, which cuts off the sockets and FIFOs in a folder. Paths are relative to it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub(crate) submounts: Vec<Bytes>,
    pub(crate) absent: Vec<Bytes>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub(crate) command: Command,
    pub(crate) manner: Manner,
    pub(crate) folder: Bytes,
    pub(crate) user: Option<u32>,
    pub(crate) scratch_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    Foreground,
    /// The command waits for [`Order::Proceed`], and [`Report::Running`] follows. After the streams' descriptors
    /// comes the far end of an [`UsherChannel`](crate::UsherChannel).
    Background,
}

/// To init, once it has its command.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// A command waits for this if it has a terminal, or is in the background.
    Proceed,
    Signal(i32, Recipient),
    /// SIGTERM to every process. The sandbox then lasts until the last of them has ended.
    Stop,
    /// SIGKILL to what the command has started within this time, and to what they have.
    KillYounger {
        age: std::time::Duration,
        /// The name of processes that are left alone.
        spared: String,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Recipient {
    Command,
    /// The command's process group.
    Group,
    /// The terminal's foreground group, or without a terminal the command's.
    Foreground,
    Everyone,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Comes with a descriptor for each. All come before the start.
    Handed(Vec<Handle>),
    /// A system call got EPERM.
    Refused {
        call: i64,
        reason: String,
    },
    /// Another supervisor watches this process's system calls, so refusals cannot be reported.
    Unrefereed,
    /// Only where files are watched.
    Missed(Miss),
    /// Comes with the terminal's master, if a stream asked for a terminal.
    Started,
    /// The program has been loaded.
    Running,
    Stopped,
    /// No other process is left in the sandbox.
    Ended(Ending, Traffic),
    Failed(Failure),
}

/// Something of the sandbox's, for the process that looks after it from outside.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Handle {
    /// The summary file, open for writing.
    Summary,
    /// A UDP socket on port 53, which is told where each datagram was sent.
    Resolver,
    /// A raw socket, which gets every TCP segment.
    Sniffer(Family),
    Listener(SocketAddr),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(i32),
}

/// What the processes that have been reaped moved from and to disks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Traffic {
    pub read_bytes: u64,
    pub written_bytes: u64,
}
