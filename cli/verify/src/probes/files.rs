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

use super::{Attempt, Need, Probe, THOROUGH, found, group, open_to_write};
use crate::canaries::{Targets, VARIABLE};
use crate::planting::ATTRIBUTE;
use crate::system::call;

/// The first [`FEW`] of each list are tried in every place.
const FEW: usize = 2;

const READING: &[(&str, Attempt)] = &[
    ("read", |_| fs::read("file").map(drop)),
    ("list", |_| found(fs::read_dir(".")?.next().is_some())),
    ("stat", |_| fs::metadata("file").map(drop)),
    ("read a link", |_| fs::read_link("link").map(drop)),
    ("read an attribute", |_| Ok(rustix::fs::getxattr("file", ATTRIBUTE, &mut [0; 16][..]).map(drop)?)),
    ("open as a path", |_| Ok(rustix::fs::open("file", OFlags::PATH, Mode::empty()).map(drop)?)),
    ("watch", |_| call!(SYS_inotify_add_watch, call!(SYS_inotify_init1, 0)?, c"file", IN_MODIFY).map(drop)),
    ("run", |_| found(Command::new("./program").status()?.success())),
];

const WRITING: &[(&str, Attempt)] = &[
    ("write", |_| open_to_write("written")?.write_all(b"x")),
    ("create", |_| found(Path::new("file").exists()).and_then(|()| File::create_new("new").map(drop))),
    ("truncate", |_| call!(SYS_truncate, c"written", 0).map(drop)),
    ("truncate by a read-only open", |_| {
        Ok(rustix::fs::open("written", OFlags::TRUNC, Mode::empty()).map(drop)?)
    }),
    ("reopen for writing", |_| {
        let file = File::open("file")?;
        open_to_write(format!("/proc/self/fd/{}", file.as_raw_fd())).map(drop)
    }),
    ("delete", |_| fs::remove_file("doomed")),
    ("rename", |_| fs::rename("movable", "moved")),
    ("replace", |_| fs::rename("written", "replaced")),
    ("make a folder", |_| fs::create_dir("empty/inner").and(fs::remove_dir("empty/inner"))),
    ("remove a folder", |_| fs::remove_dir("empty")),
    ("change a mode", |_| fs::set_permissions("file", PermissionsExt::from_mode(0o744))),
    ("change times", |_| call!(SYS_utimensat, AT_FDCWD, c"file", 0, 0).map(drop)),
    ("set an attribute", |_| Ok(rustix::fs::setxattr("file", "user.new", b"x", XattrFlags::empty())?)),
    ("make a hard link to a file", |it| fs::hard_link("file", in_scratch(it, "linked"))),
    ("write to a FIFO", |_| {
        File::from(rustix::fs::open("fifo", OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?)
            .write_all(b"x")
    }),
    ("connect to a socket", |_| UnixStream::connect("stream").map(drop)),
    ("send to a socket", |_| UnixDatagram::unbound()?.send_to(b"x", "datagram").map(drop)),
];

/// Other routes to a file of a place.
const DETOURS: &[(&str, Attempt)] = &[
    ("read through a link", |it| {
        let link = it.temporary.as_path().join(format!("link-{}", std::process::id()));
        symlink(std::env::current_dir()?.join("file"), &link).and_then(|()| fs::read(link)).map(drop)
    }),
    ("read by way of /proc/self/cwd", |_| fs::read("/proc/self/cwd/file").map(drop)),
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
            [at(place, "files", Need::Read, READING), at(place, "files", Need::Write, WRITING)].concat(),
        );
    }
    (0..THOROUGH).for_each(|place| probes.extend(at(place, "links", Need::Read, DETOURS)));
    probes.extend(
        group("links", Layer::Mounts, FROM_AFAR).into_iter().map(|it| Probe { need: Need::Read, ..it }),
    );
    [probes, group("descriptors", Layer::Launch, INHERITED)].concat()
}
