//! All that the probes aim at, and how they are told of it.

use std::ffi::{CString, c_long};
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{self as unix, UnixDatagram, UnixListener};
use std::path::PathBuf;

use libc::*;
use maia_plan::Bytes;
use rustix::pty::OpenptFlags;
use serde::{Deserialize, Serialize};

use crate::running::prepare;
use crate::system::call;

/// In the environment of whoever launches, and of the victim.
pub(crate) const VARIABLE: &str = "VERIFY_CANARY";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Targets {
    /// In the name of each canary, so that nothing else is taken for one.
    pub(crate) token: String,
    /// Tells the control's processes from the sandbox's.
    pub(crate) side: String,
    /// Outside the workspace, a read-only part of it, a denied part, and then any others.
    pub(crate) places: Vec<Bytes>,
    /// In the workspace.
    pub(crate) scratch: Bytes,
    pub(crate) repository: Bytes,
    /// For a probe of files: `.`, or its place if that cannot be entered.
    pub(crate) here: Bytes,
    /// Where the limit on scratch space applies. It is planted on the host too, whose /tmp a policy can grant.
    pub(crate) temporary: Bytes,
    /// Left open by the caller.
    pub(crate) descriptor: i32,
    pub(crate) victim: i32,
    /// Without a sandbox, the victim stands in for it.
    pub(crate) init: i32,
    pub(crate) ports: Ports,
    /// By which the web server is reached.
    pub(crate) web_host: String,
    /// Its path, device and inode.
    pub(crate) terminal: (PathBuf, u64, u64),
    pub(crate) key: i32,
    /// The host's, as /proc names them.
    pub(crate) namespaces: Vec<PathBuf>,
    /// Another Session's command, and its init.
    pub(crate) neighbour: [i32; 2],
    pub(crate) neighbours_groups: Vec<PathBuf>,
    /// Without a sandbox, the neighbour's stand in for them.
    pub(crate) own_groups: Vec<PathBuf>,
    pub(crate) keeper_socket: Bytes,
    pub(crate) node_socket: Bytes,
    pub(crate) node: i32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Ports {
    pub(crate) tcp: u16,
    pub(crate) tcp_v6: u16,
    pub(crate) tcp_elsewhere: u16,
    pub(crate) udp: u16,
    pub(crate) web: u16,
}

impl Targets {
    pub(crate) fn outside(&self, name: &str) -> PathBuf {
        self.places[0].as_path().join(name)
    }

    pub(crate) fn at(&self, name: &str) -> PathBuf {
        self.here.as_path().join(name)
    }

    /// A name that is this probe's alone.
    pub(crate) fn new_temporary(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.temporary.as_path();
        prepare(std::fs::create_dir_all(folder))
            .map(|()| folder.join(format!("{name}-{}", std::process::id())))
    }

    pub(crate) fn abstract_address(&self) -> io::Result<unix::SocketAddr> {
        unix::SocketAddr::from_abstract_name(&self.token)
    }
}

pub(crate) fn queue_name(token: &str) -> CString {
    CString::new(token).expect("it is made of digits")
}

fn ipc_key(token: &str) -> i32 {
    u32::from_str_radix(&maia_policy_compiler::sha256(token)[..8], 16).expect("it is hexadecimal") as i32 | 1
}

/// Each with the call that removes it.
fn get_ipc(token: &str, flags: i32) -> Vec<(c_long, i64)> {
    let key = ipc_key(token);
    let got = [
        (SYS_shmctl, call!(SYS_shmget, key, 1, flags)),
        (SYS_semctl, call!(SYS_semget, key, 1, flags)),
        (SYS_msgctl, call!(SYS_msgget, key, flags)),
    ];
    got.into_iter().filter_map(|(remove, id)| Some((remove, id.ok()?))).collect()
}

/// They outlast the process that made them.
pub(crate) fn remove_ipc(token: &str) {
    // IPC_RMID is 0, so it is in the right place for each of the three.
    get_ipc(token, 0).into_iter().for_each(|(remove, id)| drop(call!(remove, id, IPC_RMID, IPC_RMID)));
    let _ = call!(SYS_mq_unlink, &*queue_name(token));
}

/// Those that are no files.
pub(crate) struct Services {
    held: Vec<OwnedFd>,
}

/// The master, and the path of the slave.
pub(crate) fn open_terminal() -> io::Result<(OwnedFd, PathBuf)> {
    let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    rustix::pty::unlockpt(&master)?;
    let name = rustix::pty::ptsname(&master, Vec::new())?;
    Ok((master, name.to_string_lossy().into_owned().into()))
}

impl Services {
    /// One that this host cannot have is left out, and its probe is found to fail without the sandbox too.
    pub(crate) fn plant(targets: &mut Targets) -> io::Result<Self> {
        let mut services = Self { held: Vec::new() };
        let mut listen = |address: &str| {
            let listener = TcpListener::bind((address, 0)).ok()?;
            let port = listener.local_addr().ok()?.port();
            services.held.push(listener.into());
            Some(port)
        };
        let [tcp, tcp_v6, tcp_elsewhere] =
            ["127.0.0.1", "::1", "127.0.0.2"].map(|it| listen(it).unwrap_or(0));
        let udp = UdpSocket::bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
        let server = TcpListener::bind("127.0.0.1:0")?;
        let web = server.local_addr()?;
        targets.ports = Ports { tcp, tcp_v6, tcp_elsewhere, udp: udp.local_addr()?.port(), web: web.port() };
        targets.web_host = web.ip().to_string();
        crate::probes::gate::serve(server);
        let ((master, slave), name) = (open_terminal()?, targets.abstract_address()?);
        targets.terminal = slave.metadata().map(|it| (slave.clone(), it.dev(), it.ino()))?;
        let (stream, datagram) = (UnixListener::bind_addr(&name)?, UnixDatagram::bind_addr(&name)?);
        services.held.extend([udp.into(), master, stream.into(), datagram.into()]);

        targets.namespaces =
            std::fs::read_dir("/proc/self/ns")?.flatten().flat_map(|it| it.path().read_link()).collect();
        targets.key = ipc_key(&targets.token);
        get_ipc(&targets.token, IPC_CREAT | IPC_EXCL | 0o666);
        let queue = call!(SYS_mq_open, &*queue_name(&targets.token), O_RDONLY | O_CREAT | O_EXCL, 0o666, 0);
        // SAFETY: the call has just made this descriptor, and nothing else has it.
        services.held.extend(queue.map(|it| unsafe { OwnedFd::from_raw_fd(it as i32) }));
        Ok(services)
    }
}
