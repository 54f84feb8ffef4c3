//! Starts the Node's processes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Instant;

use maia_api::{Error, Home, Operation, Reply};
use maia_channel::{Channel, Format, JsonLines, descriptor_path};
use maia_keeper::to_error;
use maia_sandbox::cgroups::Tree;
use maia_sandbox::privileges;
use maia_sandbox::process::{self, Fork};
use nix::sys::signal::Signal::{SIGINT, SIGIO, SIGTERM};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

use crate::keepers::Keepers;
use crate::launch::Launches;
use crate::operations::Supervisor;
use crate::policies::Policies;
use crate::storage::digest;

/// Control's end of its channel to the supervisor.
pub type ControlChannel = Channel<Operation, Option<Reply>>;

/// Becomes the Node for `home`, in the background, with `control` run in a process of its own. Whether it
/// started is written to standard output as a line of JSON, which is then closed.
///
/// # Safety
///
/// The process must have one thread, and own no descriptor above 2.
pub unsafe fn run(home: Home, control: fn(UnixListener, ControlChannel) -> io::Result<()>) -> io::Result<()> {
    // SAFETY: the caller owns no descriptor above 2, so these are all its own caller's.
    unsafe { process::close_all_but(Vec::new()) }?;
    shed_inheritance()?;
    let (lock, policies) = match claim(&home) {
        Ok(claimed) => claimed,
        Err(error) => return announce(Err(error)),
    };
    // Before forking: on cgroup v2 this needs the process to be alone in its group.
    let tree = Tree::open(&format!("maia-{}", digest(home.path()))).map_err(to_error);
    let keep = tree.iter().flat_map(Tree::descriptors).chain([lock.as_raw_fd()]);
    let fork = Fork::new(c"maia-node", keep);
    let body = || {
        let served = assemble(home, policies, tree, control);
        let started = announce(served.as_ref().map(drop).map_err(Clone::clone));
        if let (Ok(()), Ok(supervisor)) = (started, served) {
            supervisor.serve();
        }
    };
    // SAFETY: the caller has one thread, and the lock and the tree hold the only descriptors above 2.
    unsafe { fork.run(body) }.map(drop)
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

fn claim(home: &Home) -> Result<(File, Policies), Error> {
    let path = home.run().join("node.lock");
    // A Node that is stopping holds it for a moment longer.
    let lock = File::create(&path).and_then(|lock| lock.lock().map(|()| lock));
    let lock = lock.map_err(Error::during(format_args!("lock {}", path.display())))?;
    Ok((lock, Policies::new(home)?))
}

fn assemble(
    home: Home,
    mut policies: Policies,
    tree: Result<Tree, Error>,
    control: fn(UnixListener, ControlChannel) -> io::Result<()>,
) -> Result<Supervisor, Error> {
    let start_control = || {
        rustix::process::setsid()?;
        let run = File::open(home.run())?;
        let socket = descriptor_path(&run).join(Home::SOCKET);
        // A Node that was killed leaves its socket behind.
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(socket)?;
        let (theirs, ours) = ControlChannel::pair()?;
        let fork = Fork::new(c"maia-control", [listener.as_raw_fd(), theirs.as_raw_fd()]);
        let body = move || {
            let served = close_output()
                .and_then(|()| privileges::give_up(None))
                .and_then(|()| control(listener, theirs));
            served.unwrap_or_else(|error| eprintln!("control: {error}"));
        };
        // SAFETY: this process has one thread, and control is given only the descriptors that are kept.
        unsafe { fork.run(body) }?;
        io::Result::Ok((run, ours))
    };
    let (run, channel) = start_control().map_err(Error::during("open the Node's socket"))?;
    let keepers = Keepers::open(&home).map_err(Error::during("open the folder for keepers"))?;
    let launches = Launches::start(&home, &keepers, tree, &mut policies);
    let signals =
        process::signal_queue([SIGINT, SIGTERM, SIGIO]).map_err(Error::during("watch for signals"))?;
    maia_sandbox::watch_folder(&run)
        .map_err(Error::during("watch the Node's socket (is fs.dir-notify-enable 1?)"))?;
    Ok(Supervisor { channel, run, signals, policies, launches, keepers, started: Instant::now() })
}

fn announce(result: Result<(), Error>) -> io::Result<()> {
    // The Node is of use even if the command that started it has gone.
    let _ = io::stdout().write_all(&JsonLines::encode(&result)?);
    close_output()
}

pub(crate) fn close_output() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(OwnedFd::from(File::create("/dev/null")?))?)
}
