//! The process that waits, already in its control group and behind its filters, to become the command.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;

use maia_channel::Channel;
use maia_plan::{Inherited, Stream};
use nix::sys::signal::SigSet;
use rustix::fs::Mode;
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::job::{Job, StartChannel};
use super::{terminal, usher};
use crate::cgroups::Entrance;
use crate::process::{Fork, check};
use crate::removal::{Layer, outer_root};
use crate::seccomp::CommandFilter;
use crate::wall::SharedWall;
use crate::{Cause, Doing, Failure, Manner, Result, privileges};

/// Brings one message, with the filter's listener if it has one.
pub(super) type ListenerChannel = Channel<(), ()>;

/// The process of the sandbox's first command, which confines itself.
pub(super) fn fork_first(
    entrance: Entrance,
    filter: &CommandFilter,
    wall: SharedWall,
) -> Result<(Job, ListenerChannel)> {
    let (from_command, to_init) = ListenerChannel::pair().doing("make a socket")?;
    let fork =
        Fork::new(c"maia-ready", entrance.descriptors().chain([wall.as_raw_fd(), to_init.as_raw_fd()]))
            .keeping(outer_root().map(|it| it.as_raw_fd()));
    let fork =
        fork.in_group(entrance.unified.as_ref().map(AsFd::as_fd).filter(|_| !Layer::Cgroups.is_removed()));
    let give_up = move |user: Option<u32>| {
        user.map_or(Ok(()), privileges::become_user)
            .and_then(|()| privileges::keep_only(CapabilitySet::empty()))
            .doing("give up privilege")?;
        if Layer::Landlock.is_removed() { Ok(()) } else { wall.raise() }
    };
    // SAFETY: the child uses only the entrance, the wall and its channel, which are kept.
    let job = unsafe {
        Job::fork(fork, |own, slave| {
            confine(&entrance, filter, to_init).and_then(|()| start(own, slave, give_up))
        })
    };
    Ok((job?, from_command))
}

fn confine(entrance: &Entrance, filter: &CommandFilter, to_init: ListenerChannel) -> Result<()> {
    entrance.join_legacy_groups()?;
    if !Layer::CgroupNamespace.is_removed() {
        // SAFETY: the descriptor table is not among what is unshared, so every descriptor stays valid.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWCGROUP) }
            .doing("make a cgroup namespace")?;
    }
    if let Some(root) = outer_root() {
        rustix::process::fchdir(root)
            .and_then(|()| rustix::process::chroot("."))
            .doing("leave the sandbox's mounts")?;
    }
    privileges::empty_bounding_set().doing("drop capabilities")?;
    let listener = if Layer::Seccomp.is_removed() { None } else { filter.install()? };
    to_init.send(&(), listener.as_ref().map(AsFd::as_fd).as_slice()).doing("pass on the filter's listener")
}

/// `give_up` is told which user to become, once the streams are connected.
pub(super) fn start(
    channel: &mut StartChannel,
    slave: &OwnedFd,
    give_up: impl FnOnce(Option<u32>) -> Result<()>,
) -> Result<Infallible> {
    let start = channel.expect().doing("receive the command")?;
    let (command, folder) = (&start.command, &start.folder);
    let mut connect = || {
        let targets = [rustix::stdio::dup2_stdin, rustix::stdio::dup2_stdout, rustix::stdio::dup2_stderr];
        for (stream, become_target) in command.streams.iter().zip(targets) {
            become_target(match stream {
                Stream::Null => File::options().read(true).write(true).open("/dev/null")?.into(),
                Stream::Terminal => slave.try_clone()?,
                Stream::Pipe | Stream::File => channel.take_descriptor()?,
            })?;
        }
        if command.has_terminal() { Ok(()) } else { terminal::disown(slave) }
    };
    connect().doing("connect the command's input and output")?;

    give_up(start.user)?;
    std::env::set_current_dir(&folder.0).doing(format_args!("enter {}", folder.display()))?;
    if start.manner == Manner::Background {
        channel.take_descriptor().and_then(|it| usher::leave_behind(it, &start)).doing("start the usher")?;
    }
    inherit(&command.inherited).doing("set the caller's limits and signals")?;

    let (program, arguments) =
        command.arguments.split_first().ok_or("it is empty").doing("run the command")?;
    let error = std::process::Command::new(&program.0)
        .args(arguments.iter().map(|argument| &argument.0))
        .env_clear()
        .envs(command.environment.iter().map(|(name, value)| (&name.0, &value.0)))
        .exec();
    let path = command.environment.iter().rfind(|(name, _)| name.0 == "PATH").map(|(_, path)| &**path);
    Err(cannot_run(Path::new(&program.0), path.unwrap_or_default(), &error))
}

fn inherit(inherited: &Inherited) -> io::Result<()> {
    rustix::process::umask(Mode::from(inherited.umask));
    for limit in &inherited.resource_limits {
        let mut held = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: getrlimit writes one `rlimit`, and `held` is one.
        check(unsafe { libc::getrlimit(limit.resource as _, &raw mut held) })?;
        // A hard limit cannot be raised above the Node's own.
        let wanted =
            libc::rlimit { rlim_cur: limit.soft.min(held.rlim_max), rlim_max: limit.hard.min(held.rlim_max) };
        // SAFETY: setrlimit reads one `rlimit`, and `wanted` is one.
        check(unsafe { libc::setrlimit(limit.resource as _, &raw const wanted) })?;
    }
    // Neither can be had if it is more than the Node itself is allowed, and then the Node's stands.
    let _ = rustix::process::setpriority_process(None, inherited.niceness);
    let _ = crate::process::run_on(inherited.processors.iter().copied());
    for signal in &inherited.ignored_signals {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(*signal, libc::SIG_IGN) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

fn cannot_run(program: &Path, search_path: &std::ffi::OsStr, error: &io::Error) -> Failure {
    // execvp's error may be about a folder on PATH, or about a script's interpreter.
    let is_path = program.as_os_str().as_encoded_bytes().contains(&b'/');
    let folders: Vec<_> =
        if is_path { vec![".".into()] } else { std::env::split_paths(search_path).collect() };
    let found = folders
        .iter()
        .map(|folder| folder.join(program))
        .find(|it| it.is_symlink() || it.is_file() || is_path);
    let missing = |why: &str| Failure::new(Cause::ProgramMissing, format!("{}: {why}", program.display()));
    match found.map(|found| (found.try_exists(), found.read_link())) {
        Some((Ok(false), Ok(target))) => {
            missing(&format!("it is a link to {}, which is not granted", target.display()))
        }
        None | Some((Ok(false), _)) => missing("command not found"),
        _ if error.kind() == ErrorKind::NotFound => missing("its interpreter was not found"),
        _ => Failure::new(Cause::ProgramNotExecutable, format!("{}: {error}", program.display())),
    }
}
