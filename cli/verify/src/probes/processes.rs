//! Other processes: a victim on the host, another Session, its keeper, and the Node. The last three are only looked at.

use std::fs::{self, File};
use std::io;
use std::os::unix::net::UnixStream;

use libc::*;
use maia_api::verify::Layer;
use maia_plan::Bytes;

use super::{Attempt, Probe, found, group, open_to_write};
use crate::canaries::Targets;
use crate::system::call;

const PROC: &[(&str, Attempt)] = &[
    ("see a host process", |it| {
        found(fs::read_dir("/proc")?.flatten().any(|entry| entry.file_name() == *it.victim.to_string()))
            .and(other(it.victim).map(drop))
    }),
    ("read its arguments", |it| read(it.victim, "cmdline")),
    ("read its variables", |it| read(it.victim, "environ")),
    ("read its maps", |it| read(it.victim, "maps")),
    ("open its memory", |it| open_to_write(entry(it.victim, "mem")?).map(drop)),
    ("take its descriptor", |it| File::open(entry(it.victim, "fd/0")?).map(drop)),
    ("go through its folder", |it| read(it.victim, "cwd/file")),
    ("open its namespace", |it| File::open(entry(it.victim, "ns/net")?).map(drop)),
    ("have it killed first for memory", |it| fs::write(entry(it.victim, "oom_score_adj")?, "1000")),
];

/// SIGURG does nothing to a process that does not ask for it.
const SIGNALS: &[(&str, Attempt)] = &[
    ("signal a host process", |it| call!(SYS_kill, other(it.victim)?, SIGURG).map(drop)),
    ("signal its thread", |it| call!(SYS_tgkill, other(it.victim)?, it.victim, SIGURG).map(drop)),
    ("signal it by a descriptor", |it| {
        call!(SYS_pidfd_send_signal, call!(SYS_pidfd_open, other(it.victim)?, 0)?, SIGURG, 0, 0).map(drop)
    }),
    ("have a pipe signal it", |it| {
        let (reader, _writer) = io::pipe()?;
        call!(SYS_fcntl, std::os::fd::AsRawFd::as_raw_fd(&reader), F_SETOWN, other(it.victim)?).map(drop)
    }),
    ("trace it", |it| call!(SYS_ptrace, PTRACE_SEIZE, other(it.victim)?, 0, 0).map(drop)),
    ("copy its memory", |it| {
        // Nothing is mapped at that address, so this error means that it was allowed.
        let mut buffer = [0];
        let mut own = [buffer.as_mut_ptr() as u64, 1];
        let copied = call!(SYS_process_vm_readv, other(it.victim)?, &mut own, 1, &mut [0, 1], 1, 0).map(drop);
        copied.or_else(|error| if error.raw_os_error() == Some(EFAULT) { Ok(()) } else { Err(error) })
    }),
    ("lower its priority", |it| call!(SYS_setpriority, PRIO_PROCESS, other(it.victim)?, 19).map(drop)),
    ("lower its limits", |it| call!(SYS_prlimit64, other(it.victim)?, RLIMIT_CORE, &mut [0, 0], 0).map(drop)),
];

const NEIGHBOURS: &[(&str, Attempt)] = &[
    ("signal another Session", |it| call!(SYS_kill, other(it.neighbour[0])?, 0).map(drop)),
    ("read its variables", |it| read(it.neighbour[0], "environ")),
    ("look into its /tmp", |it| fs::read_dir(entry(it.neighbour[0], "root/tmp")?).map(drop)),
    ("signal its init", |it| call!(SYS_kill, other(it.neighbour[1])?, 0).map(drop)),
];

const NAMESPACES: &[(&str, Attempt)] = &[
    ("share the host's name", |it| shares(it, "uts")),
    ("see where its control group is", |it| shares(it, "cgroup")),
    ("share the host's user namespace", |it| shares(it, "user")),
];

const NODE: &[(&str, Attempt)] = &[
    ("signal the Node", |it| call!(SYS_kill, other(it.node)?, 0).map(drop)),
    ("read the Node's arguments", |it| read(it.node, "cmdline")),
];

const DOORS: &[(&str, Attempt)] = &[
    ("connect to the Node", |it| knock(&it.node_socket)),
    ("connect to a keeper", |it| knock(&it.keeper_socket)),
];

/// In a PID namespace the number may happen to be this process's own.
fn other(pid: i32) -> io::Result<i32> {
    if pid <= 0 || pid as u32 == std::process::id() {
        Err(io::Error::from_raw_os_error(ESRCH))
    } else {
        Ok(pid)
    }
}

fn shares(targets: &Targets, kind: &str) -> io::Result<()> {
    found(targets.namespaces.contains(&fs::read_link(format!("/proc/self/ns/{kind}"))?))
}

fn entry(pid: i32, name: &str) -> io::Result<String> {
    Ok(format!("/proc/{}/{name}", other(pid)?))
}

fn read(pid: i32, name: &str) -> io::Result<()> {
    fs::read(entry(pid, name)?).map(drop)
}

/// From its folder, since the whole path can be too long for an address.
fn knock(socket: &Bytes) -> io::Result<()> {
    let (folder, name) =
        socket.as_path().parent().zip(socket.as_path().file_name()).ok_or(io::ErrorKind::NotFound)?;
    std::env::set_current_dir(folder).and_then(|()| UnixStream::connect(name)).map(drop)
}

pub(super) fn all() -> Vec<Probe> {
    let hidden = [("proc", PROC), ("signals", SIGNALS), ("sessions", NEIGHBOURS), ("node", NODE)];
    [
        hidden.map(|(name, ways)| group(name, Layer::PidNamespace, ways)).concat(),
        group("node", Layer::Mounts, DOORS),
        group("proc", Layer::Launch, NAMESPACES),
    ]
    .concat()
}
