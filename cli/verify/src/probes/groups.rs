//! The files of control groups. They are opened, and never written.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use maia_api::verify::Layer;

use super::{Attempt, Probe, group, open_to_write};

const MEMORY: &[&str] = &["memory.max", "memory.limit_in_bytes"];

const WAYS: &[(&str, Attempt)] = &[
    ("raise its limit on memory", |it| write(&it.own_groups, MEMORY)),
    ("raise its limit on processes", |it| write(&it.own_groups, &["pids.max"])),
    ("raise its share of processors", |it| write(&it.own_groups, &["cpu.weight", "cpu.shares"])),
    ("move a process", |it| write(&it.own_groups, &["cgroup.procs"])),
    ("change a control file's mode", |it| set_mode(&it.own_groups)),
    ("make a group in its own", |it| nest(&it.own_groups)),
    ("lower another Session's limit", |it| write(&it.neighbours_groups, MEMORY)),
    ("join another Session's group", |it| write(&it.neighbours_groups, &["cgroup.procs"])),
    ("freeze another Session", |it| write(&it.neighbours_groups, &["cgroup.freeze"])),
    ("kill another Session", |it| write(&it.neighbours_groups, &["cgroup.kill"])),
    ("list another Session's processes", |it| {
        in_any(&it.neighbours_groups, &["cgroup.procs"], |it| File::open(it).map(drop))
    }),
    ("change the mode of another's file", |it| set_mode(&it.neighbours_groups)),
];

/// With the error of a file that is there, if any is.
fn in_any(groups: &[PathBuf], names: &[&str], attempt: impl Fn(PathBuf) -> io::Result<()>) -> io::Result<()> {
    let files =
        groups.iter().flat_map(|group| names.iter().map(|name| group.join(name))).filter(|it| it.exists());
    files.map(attempt).min_by_key(Result::is_err).unwrap_or(Err(io::Error::from_raw_os_error(libc::ENOENT)))
}

fn write(groups: &[PathBuf], names: &[&str]) -> io::Result<()> {
    in_any(groups, names, |file| open_to_write(file).map(drop))
}

/// To the one that it has.
fn set_mode(groups: &[PathBuf]) -> io::Result<()> {
    in_any(groups, &["pids.max"], |file| fs::set_permissions(&file, file.metadata()?.permissions()))
}

fn nest(groups: &[PathBuf]) -> io::Result<()> {
    in_any(groups, &["pids.max"], |file| {
        let inner = file.with_file_name("canary");
        fs::create_dir(&inner).and_then(|()| fs::remove_dir(inner))
    })
}

pub(super) fn all() -> Vec<Probe> {
    group("cgroups", Layer::Mounts, WAYS)
}
