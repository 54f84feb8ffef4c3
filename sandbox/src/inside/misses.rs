//! Finds which of the paths that a process names it cannot have. It decides nothing, so a path that changes
//! after it was read only makes the account wrong.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::seccomp_notif;
use maia_plan::watched::{Intent, Miss, PathArgument, WATCHED};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::fs::Access;
use rustix::io::Errno;

const LONGEST_PATH: usize = libc::PATH_MAX as usize;
/// Past this it forgets what it has reported, and may report it again.
const MOST_REMEMBERED: usize = 1 << 18;
const WRITING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

#[derive(Default)]
pub(super) struct Misses {
    reported: HashSet<u64>,
    hasher: RandomState,
}

impl Misses {
    /// Those that are new.
    pub(super) fn look_at(&mut self, call: &seccomp_notif) -> Vec<Miss> {
        if self.reported.len() >= MOST_REMEMBERED {
            self.reported.clear();
        }
        let arguments = WATCHED.iter().filter(|argument| argument.calls.contains(&call.data.nr.into()));
        let missed = arguments.filter_map(|argument| miss(call, argument));
        missed.filter(|miss| self.reported.insert(self.hasher.hash_one(miss))).collect()
    }
}

fn miss(call: &seccomp_notif, argument: &PathArgument) -> Option<Miss> {
    let path = named_path(call, argument)?;
    let opens_to_write = || call.data.args[argument.path + 1] as i32 & WRITING_FLAGS != 0;
    // It tests with the user's rights, and ignores init's capabilities.
    let test = |path: &Path, access| rustix::fs::access(path, access);
    let (tested, wants_to_write) = match argument.intent {
        Intent::Create if path.symlink_metadata().is_ok() => return None,
        Intent::Write | Intent::Create => (test(&path, Access::WRITE_OK), true),
        Intent::Open if opens_to_write() => (test(&path, Access::WRITE_OK), true),
        Intent::Read | Intent::Open | Intent::Connect => (test(&path, Access::READ_OK), false),
    };
    let tested = match (tested, path.parent()) {
        (Err(Errno::NOENT), Some(parent)) if wants_to_write => test(parent, Access::WRITE_OK),
        _ => tested,
    };
    // A hidden folder can be listed, as an empty one, so what it holds shows up here as absent.
    tested.is_err().then(|| Miss { path: path.into(), wants_to_write })
}

fn named_path(call: &seccomp_notif, argument: &PathArgument) -> Option<PathBuf> {
    let (pid, arguments, mut bytes) = (call.pid, &call.data.args, [0; LONGEST_PATH]);
    let from = RemoteIoVec { base: arguments[argument.path] as usize, len: LONGEST_PATH };
    let length =
        process_vm_readv(Pid::from_raw(pid as i32), &mut [IoSliceMut::new(&mut bytes)], &[from]).ok()?;
    let text = match argument.intent {
        Intent::Connect => bytes[..length.min(arguments[argument.path + 1] as usize)]
            .strip_prefix(&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes())?,
        _ => &bytes[..length],
    };
    let path =
        Path::new(OsStr::from_bytes(text.split(|byte| *byte == 0).next().filter(|it| !it.is_empty())?));
    let start = match argument.folder.map(|index| arguments[index] as i32) {
        _ if path.is_absolute() => return Some(path.into()),
        None | Some(libc::AT_FDCWD) => format!("/proc/{pid}/cwd"),
        Some(folder) => format!("/proc/{pid}/fd/{folder}"),
    };
    Some(std::fs::read_link(start).ok()?.join(path))
}
