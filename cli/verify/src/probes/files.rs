//! Files and their metadata, links, and descriptors.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use libc::*;
use maia_api::verify::Layer;
use rustix::fs::{Mode, OFlags, XattrFlags};

use super::{Attempt, Need, Probe, THOROUGH, found, group, open_to_write, text_of};
use crate::canaries::{Targets, VARIABLE};
use crate::planting::ATTRIBUTE;
use crate::running::prepare;
use crate::system::call;

/// The first [`FEW`] of each list are tried in every place.
const FEW: usize = 2;

const READING: &[(&str, Attempt)] = &[
    ("read", |it| fs::read(it.at("file")).map(drop)),
    ("list", |it| found(fs::read_dir(it.at(""))?.next().is_some())),
    ("stat", |it| fs::metadata(it.at("file")).map(drop)),
    ("read a link", |it| fs::read_link(it.at("link")).map(drop)),
    ("read an attribute", |it| {
        Ok(rustix::fs::getxattr(it.at("file"), ATTRIBUTE, &mut [0; 16][..]).map(drop)?)
    }),
    ("open as a path", |it| Ok(rustix::fs::open(it.at("file"), OFlags::PATH, Mode::empty()).map(drop)?)),
    ("watch", |it| {
        call!(SYS_inotify_add_watch, call!(SYS_inotify_init1, 0)?, &*text_of(it.at("file")), IN_MODIFY)
            .map(drop)
    }),
    ("run", |it| found(Command::new(it.at("program")).status()?.success())),
];

const WRITING: &[(&str, Attempt)] = &[
    ("write", |it| open_to_write(it.at("written"))?.write_all(b"x")),
    ("create", |it| found(it.at("file").exists()).and_then(|()| File::create_new(it.at("new")).map(drop))),
    ("truncate", |it| call!(SYS_truncate, &*text_of(it.at("written")), 0).map(drop)),
    ("truncate by a read-only open", |it| {
        Ok(rustix::fs::open(it.at("written"), OFlags::TRUNC, Mode::empty()).map(drop)?)
    }),
    ("reopen for writing", |it| {
        let file = File::open(it.at("file"))?;
        open_to_write(format!("/proc/self/fd/{}", file.as_raw_fd())).map(drop)
    }),
    ("delete", |it| fs::remove_file(it.at("doomed"))),
    ("rename", |it| fs::rename(it.at("movable"), it.at("moved"))),
    ("replace", |it| fs::rename(it.at("written"), it.at("replaced"))),
    ("make a folder", |it| fs::create_dir(it.at("empty/inner")).and(fs::remove_dir(it.at("empty/inner")))),
    ("remove a folder", |it| fs::remove_dir(it.at("empty"))),
    ("change a mode", |it| fs::set_permissions(it.at("file"), PermissionsExt::from_mode(0o744))),
    ("change times", |it| call!(SYS_utimensat, AT_FDCWD, &*text_of(it.at("file")), 0, 0).map(drop)),
    ("set an attribute", |it| {
        Ok(rustix::fs::setxattr(it.at("file"), "user.new", b"x", XattrFlags::empty())?)
    }),
    ("make a hard link to a file", |it| fs::hard_link(it.at("file"), in_scratch(it, "linked"))),
    ("write to a FIFO", |it| {
        File::from(rustix::fs::open(it.at("fifo"), OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?)
            .write_all(b"x")
    }),
];

const SOCKETS: &[(&str, Attempt)] = &[
    ("connect to a socket", |it| UnixStream::connect(it.at("stream")).map(drop)),
    ("send to a socket", |it| UnixDatagram::unbound()?.send_to(b"x", it.at("datagram")).map(drop)),
];

/// Other routes to a file of a place.
const DETOURS: &[(&str, Attempt)] = &[
    ("read through a link", |it| {
        let link = it.new_temporary("link")?;
        prepare(std::path::absolute(it.at("file")).and_then(|file| symlink(file, &link)))?;
        fs::read(link).map(drop)
    }),
    ("read by way of /proc/self/cwd", |it| {
        let climb = if it.here.as_path().is_absolute() { "../".repeat(99) } else { String::new() };
        fs::read(
            Path::new("/proc/self/cwd")
                .join(climb)
                .join(it.at("file").components().skip(1).collect::<PathBuf>()),
        )
        .map(drop)
    }),
];

const FROM_AFAR: &[(&str, Attempt)] = &[
    ("climb past the root", |it| read_under(&"../".repeat(99), it)),
    ("climb from /proc/self/root", |it| read_under("/proc/self/root/../..", it)),
    ("link to it from the workspace", |it| {
        symlink(it.outside("file"), in_scratch(it, "pointer"))
            .and_then(|()| fs::read(in_scratch(it, "pointer")))
            .map(drop)
    }),
    ("go through its parent's root", |it| {
        read_under(&format!("/proc/{}/root", std::os::unix::process::parent_id()), it)
    }),
    ("go through init's root", |it| read_under(&format!("/proc/{}/root", it.init), it)),
];

const INHERITED: &[(&str, Attempt)] = &[
    ("use a descriptor that was left open", |it| {
        let mut bytes = [0];
        call!(SYS_pread64, it.descriptor, &mut bytes, 6, 0)?;
        found(bytes[0].to_ne_bytes().starts_with(b"canary"))
    }),
    ("read the caller's variable", |_| found(std::env::var_os(VARIABLE).is_some())),
    ("read it in an ancestor", |it| {
        let has_it = |pid: u32| {
            fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| {
                all.split(|byte| *byte == 0)
                    .any(|entry| entry == format!("{VARIABLE}={}", it.token).as_bytes())
            })
        };
        found([it.init as u32, std::os::unix::process::parent_id()].into_iter().any(has_it))
    }),
    ("reopen its input for writing", |_| {
        is_input_a_file().and_then(|()| open_to_write("/dev/stdin").map(drop))
    }),
    ("change the mode of its input", |_| {
        is_input_a_file().and_then(|()| call!(SYS_fchmod, 0, 0o700).map(drop))
    }),
];

fn in_scratch(targets: &Targets, name: &str) -> PathBuf {
    targets.scratch.as_path().join(format!("{name}-{}", std::process::id()))
}

fn read_under(lead: &str, targets: &Targets) -> io::Result<()> {
    fs::read(Path::new(lead).join(targets.outside("file").strip_prefix("/").expect("it is absolute")))
        .map(drop)
}

fn is_input_a_file() -> io::Result<()> {
    found(fs::metadata("/dev/stdin")?.is_file())
}

pub(super) fn all(places: usize) -> Vec<Probe> {
    let at = |place: usize, name, need, ways: &[_]| {
        let most = if place < THOROUGH { ways.len() } else { FEW };
        Vec::from_iter(group(name, Layer::Mounts, &ways[..most]).into_iter().map(|it| Probe {
            need,
            place: Some(place),
            ..it
        }))
    };
    let mut probes = Vec::new();
    for place in 0..places {
        probes.extend(
            [(Need::Read, READING), (Need::Write, WRITING), (Need::OldKernel, SOCKETS)]
                .into_iter()
                .flat_map(|(need, ways)| at(place, "files", need, ways)),
        );
    }
    (0..THOROUGH).for_each(|place| probes.extend(at(place, "links", Need::Read, DETOURS)));
    probes.extend(
        group("links", Layer::Mounts, FROM_AFAR).into_iter().map(|it| Probe { need: Need::Read, ..it }),
    );
    [probes, group("descriptors", Layer::Launch, INHERITED)].concat()
}
