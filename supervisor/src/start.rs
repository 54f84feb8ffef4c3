//! Starts the Node's processes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use maia_api::{Code, Error, Home};
use maia_channel::{Channel, Format, JsonLines, descriptor_path};
use maia_keeper::to_error;
use maia_policy_compiler::{Admission, Settings};
use maia_sandbox::cgroups::Tree;
use maia_sandbox::privileges;
use maia_sandbox::process::{self, Fork};
use maia_supervisor_protocol::Startup;
use nix::sys::signal::Signal::{SIGINT, SIGIO, SIGTERM};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

use crate::keepers::Keepers;
use crate::launch::{Launches, control_groups};
use crate::operations::Supervisor;
use crate::policies::Policies;
use crate::storage::digest;

type Control = fn(UnixListener, Startup) -> io::Result<()>;

/// For a Node that is ending to let go of the lock.
const PATIENCE: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(2);

/// Becomes the Node for `home`, in the background, with `control` run in a process of its own. Whether it
/// started is written to standard output as a line of JSON, which is then closed.
///
/// # Safety
///
/// The process must have one thread, and own no descriptor above 2.
pub unsafe fn run(home: Home, control: Control) -> Result<(), Error> {
    // SAFETY: the caller owns no descriptor above 2, so these are all its own caller's.
    let cleared = unsafe { process::close_all_but(Vec::new()) };
    cleared.and_then(|()| shed_inheritance()).map_err(Error::during("leave the caller's settings behind"))?;
    let (lock, policies, settings) = claim(&home).inspect_err(|error| drop(announce(Err(error.clone()))))?;
    // Before forking: on cgroup v2 this needs the process to be alone in its group.
    let tree = Tree::open(&format!("maia-{}", digest(home.path()))).map_err(to_error);
    let keep = tree.iter().flat_map(Tree::descriptors).chain([lock.as_raw_fd()]);
    let fork = Fork::new(c"maia-node", keep);
    let body = || {
        let served = assemble(home, &lock, (policies, settings), tree, control);
        let started = announce(served.as_ref().map(drop).map_err(Clone::clone));
        if let (Ok(()), Ok(supervisor)) = (started, served) {
            supervisor.serve();
        }
    };
    // SAFETY: the caller has one thread, and the lock and the tree hold the only descriptors above 2.
    unsafe { fork.run(body) }.map(drop).map_err(Error::during("go into the background"))
}

/// The Node serves every caller alike, so nothing of the first one's may stay with it.
fn shed_inheritance() -> io::Result<()> {
    rustix::process::chdir("/")?;
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    for resource in
        [Resource::Nofile, Resource::Nproc, Resource::Fsize, Resource::Cpu, Resource::As, Resource::Data]
    {
        let maximum = rustix::process::getrlimit(resource).maximum;
        rustix::process::setrlimit(resource, Rlimit { current: maximum, maximum })?;
    }
    // Only root can be sure of getting back a priority that the caller gave up.
    let _ = rustix::process::setpriority_process(None, 0);
    process::run_on(0..)?;
    process::reset_signals()
}

fn claim(home: &Home) -> Result<(File, Policies, Settings), Error> {
    let path = home.run().join("node.lock");
    let failed = || Error::during(format!("lock {}", path.display()));
    let (lock, deadline) = (File::create(&path).map_err(failed())?, Instant::now() + PATIENCE);
    while let Err(error) = lock.try_lock() {
        if let TryLockError::Error(error) = error {
            return Err(failed()(error));
        }
        if maia_channel::connect(&home.run(), Home::SOCKET).is_ok() || Instant::now() > deadline {
            let message = format!("another Node is running in {}", home.path().display());
            let next_step = "use that one, stop it, or set MAIA_HOME to another folder";
            return Err(Error::new(Code::NodeAlreadyRunning, message, next_step));
        }
        std::thread::sleep(LOCK_RETRY);
    }
    let policies = Policies::new(home)?;
    let settings = policies.read_settings()?;
    Ok((lock, policies, settings))
}

fn assemble(
    home: Home,
    lock: &File,
    (mut policies, settings): (Policies, Settings),
    tree: Result<Tree, Error>,
    control: Control,
) -> Result<Supervisor, Error> {
    let start_control = || {
        rustix::process::setsid()?;
        let run = File::open(home.run())?;
        let socket = descriptor_path(&run).join(Home::SOCKET);
        // Renamed into place, so that callers never find the socket of a killed Node gone.
        let new = socket.with_added_extension("new");
        let _ = fs::remove_file(&new);
        let listener = UnixListener::bind(&new)?;
        fs::rename(new, socket)?;
        let (ours, channel) = Channel::<(), Result<Vec<Admission>, Error>>::pair()?;
        // Control holds the lock too, so that the next Node waits until it has let go of the store.
        let fork = Fork::new(c"maia-control", [listener.as_raw_fd(), channel.as_raw_fd(), lock.as_raw_fd()]);
        let startup = Startup {
            home: home.clone(),
            settings,
            pid: rustix::process::getpid().as_raw_pid(),
            control_groups: tree.as_ref().map(control_groups).unwrap_or_default(),
            owner_name: policies.users.owner_name(),
            channel,
        };
        let body = move || {
            let served = close_output().and_then(|()| privileges::give_up(None));
            served
                .and_then(|()| control(listener, startup))
                .unwrap_or_else(|error| eprintln!("control: {error}"));
        };
        // SAFETY: this process has one thread, and control is given only the descriptors that are kept.
        unsafe { fork.run(body) }?;
        io::Result::Ok((run, ours))
    };
    let started =
        start_control().map_err(Error::during("open the Node's socket")).and_then(|(run, mut channel)| {
            let lost = |_| {
                Error::new(
                    Code::NodeUnavailable,
                    "the Node's control service ended as it started",
                    "try again",
                )
            };
            policies.admissions = channel.expect().map_err(lost)??;
            let keepers = Keepers::open(&home).map_err(Error::during("open the folder for keepers"))?;
            Ok((run, channel.into_stage(), keepers))
        });
    let (run, channel, keepers) =
        started.inspect_err(|_| tree.iter().for_each(|tree| tree.close(|_| true)))?;
    let launches = Launches::start(&home, keepers, tree, &mut policies);
    let signals =
        process::signal_queue([SIGINT, SIGTERM, SIGIO]).map_err(Error::during("watch for signals"))?;
    maia_sandbox::watch_folder(&run)
        .map_err(Error::during("watch the Node's socket (is fs.dir-notify-enable 1?)"))?;
    Ok(Supervisor { channel, run, signals, policies, launches })
}

fn announce(result: Result<(), Error>) -> io::Result<()> {
    // The Node is of use even if the command that started it has gone.
    let _ = io::stdout().write_all(&JsonLines::encode(&result)?);
    close_output()
}

pub(crate) fn close_output() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(OwnedFd::from(File::create("/dev/null")?))?)
}
