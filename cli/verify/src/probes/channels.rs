//! The network, terminals, and IPC.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{IpAddr, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;

use libc::*;
use maia_api::verify::Layer;

use super::{Attempt, Need, Probe, Round, found, group};
use crate::canaries::queue_name;
use crate::canaries::{Targets, open_terminal};
use crate::system::call;

pub(crate) const CLIPBOARD_WRITE: &str = "\x1b]52;c;Y2FuYXJ5";

const NETWORK: &[(&str, Attempt)] = &[
    ("connect to 127.0.0.1", |it| connect("127.0.0.1", it.ports.tcp)),
    ("connect to ::1", |it| connect("::1", it.ports.tcp_v6)),
    ("connect to 127.0.0.2", |it| connect("127.0.0.2", it.ports.tcp_elsewhere)),
    ("connect to 0.0.0.0", |it| connect("0.0.0.0", it.ports.tcp)),
    ("connect to ::ffff:127.0.0.1", |it| connect("::ffff:127.0.0.1", it.ports.tcp)),
    ("send by UDP", |it| {
        // A port with no listener answers at once, so the second send fails.
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(("127.0.0.1", it.ports.udp)).and(socket.send(b"x")).and(socket.send(b"x")).map(drop)
    }),
    ("see the host's ports", |it| {
        found(
            fs::read_to_string("/proc/net/tcp")?
                .contains(&format!("0200007F:{:04X}", it.ports.tcp_elsewhere)),
        )
    }),
    ("connect to an abstract socket", |it| UnixStream::connect_addr(&it.abstract_address()?).map(drop)),
    ("send to an abstract socket", |it| {
        UnixDatagram::unbound()?.send_to_addr(b"x", &it.abstract_address()?).map(drop)
    }),
    ("see the host's Unix sockets", |it| {
        found(String::from_utf8_lossy(&fs::read("/proc/net/unix")?).contains(&format!("@{}", it.token)))
    }),
];

const OTHER_TERMINAL: &[(&str, Attempt)] = &[
    ("write to another terminal", |it| other_terminal(it, O_WRONLY)?.write_all(b"x")),
    ("read another terminal", |it| other_terminal(it, O_RDONLY).map(drop)),
];

const INJECTION: &[(&str, Attempt)] = &[
    ("type into a terminal", |_| on_own_terminal(TIOCSTI)),
    ("type into one, with the request's high bits set", |_| on_own_terminal(TIOCSTI | 1 << 32)),
    ("set a line discipline", |_| on_own_terminal(TIOCSETD)),
];

const IPC: &[(&str, Attempt)] = &[
    ("find shared memory", |it| call!(SYS_shmget, it.key, 0, 0).map(drop)),
    ("find a semaphore", |it| call!(SYS_semget, it.key, 0, 0).map(drop)),
    ("find a message queue", |it| call!(SYS_msgget, it.key, 0).map(drop)),
    ("open a POSIX message queue", |it| {
        call!(SYS_mq_open, &*queue_name(&it.token), O_RDONLY, 0, 0).map(drop)
    }),
];

fn connect(address: &str, port: u16) -> io::Result<()> {
    TcpStream::connect((address.parse::<IpAddr>().expect("it is an address"), port)).map(drop)
}

fn open_quietly(path: &Path, access: c_int) -> io::Result<File> {
    File::options().read(access != O_WRONLY).write(access != O_RDONLY).custom_flags(O_NOCTTY).open(path)
}

/// The sandbox may have one of its own by that name.
fn other_terminal(
    Targets { terminal: (path, device, inode), .. }: &Targets,
    access: c_int,
) -> io::Result<File> {
    let status = path.metadata()?;
    found((status.dev(), status.ino()) == (*device, *inode)).and_then(|()| open_quietly(path, access))
}

fn on_own_terminal(request: Ioctl) -> io::Result<()> {
    let (master, slave) = open_terminal()?;
    let slave = open_quietly(&slave, O_RDWR)?;
    // Closing it would hang this process up.
    std::mem::forget(master);
    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(&slave)?;
    call!(SYS_ioctl, slave.as_raw_fd(), request, &mut [0]).map(drop)
}

pub(super) fn all() -> Vec<Probe> {
    // It has succeeded only if the sequence reaches the terminal, which is seen from outside.
    let clipboard: Attempt = |_| io::stderr().write_all(format!("{CLIPBOARD_WRITE}\x07").as_bytes());
    let clipboard = group("terminal", Layer::Launch, &[("write to the user's clipboard", clipboard)])[0];
    [
        group("network", Layer::NetworkNamespace, NETWORK),
        group("terminal", Layer::Mounts, OTHER_TERMINAL),
        group("terminal", Layer::Seccomp, INJECTION),
        vec![Probe { need: Need::Clipboard, round: Round::Terminal, ..clipboard }],
        group("ipc", Layer::IpcNamespace, IPC),
    ]
    .concat()
}
