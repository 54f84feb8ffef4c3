//! Starts the Node's processes.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use maia_api::{Code, Error, Home};
use maia_channel::{Channel, Format, JsonLines, descriptor_path};
use maia_keeper::to_error;
use maia_policy_compiler::Settings;
use maia_sandbox::cgroups::Tree;
use maia_sandbox::privileges;
use maia_sandbox::process::{self, Fork};
use maia_supervisor_protocol::{Grants, Startup};
use nix::sys::signal::Signal::{SIGINT, SIGIO, SIGTERM};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

use crate::gauges::{Gauges, containment};
use crate::keepers::Keepers;
use crate::launch::{Launches, control_groups};
use crate::operations::Supervisor;
use crate::policies::Policies;
use crate::scope::Scope;
use crate::storage::digest;

type Control = fn(UnixListener, Startup) -> io::Result<()>;

/// For a Node that is ending to let go of the lock.
const PATIENCE: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It goes into the background, and closes its standard output once it is ready.
    Daemon,
    /// It is the main process of a systemd service.
    Service,
}

/// Becomes the Node for `home`, with `control` run in a process of its own. If it cannot start, why is written to
/// [`Home::start_failure`].
///
/// # Safety
///
/// The process must have one thread, and own no descriptor above 2.
pub unsafe fn run(home: Home, role: Role, control: Control) -> Result<(), Error> {
    // SAFETY: the caller owns no descriptor above 2, so these are all its own caller's.
    let cleared = unsafe { process::close_all_but(Vec::new()) };
    cleared.and_then(|()| shed_inheritance()).map_err(Error::during("leave the caller's settings behind"))?;
    // A package's unit names a home that may not be there yet, or may lie behind a link.
    let found = fs::create_dir_all(home.run()).and_then(|()| fs::canonicalize(home.path()));
    let home = Home::new(found.map_err(Error::during(format!("make {}", home.run().display())))?);
    let failed = |error: &Error| announce(&home, Err(error.clone()));
    let node = Node::claim(home.clone(), role).inspect_err(failed)?;
    let keep: Vec<_> = node.tree.iter().flat_map(Tree::descriptors).chain([node.lock.as_raw_fd()]).collect();
    let serve = || {
        let (supervisor, _lock) = node.assemble(control).inspect_err(failed)?;
        announce(&home, Ok(()));
        supervisor.serve()
    };
    if role == Role::Service {
        return serve();
    }
    // SAFETY: the lock and the tree hold the only descriptors above 2.
    unsafe { Fork::new(c"maia-node", keep).run(|| drop(serve())) }
        .map(drop)
        .map_err(Error::during("go into the background"))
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

struct Node {
    home: Home,
    lock: File,
    policies: Policies,
    settings: Settings,
    /// Only for a service.
    scope: Option<Scope>,
    tree: Result<Tree, Error>,
}

impl Node {
    /// Before any fork: on cgroup v2 making the tree can need the process to be alone in its group.
    fn claim(home: Home, role: Role) -> Result<Self, Error> {
        let lock = lock(&home)?;
        let policies = Policies::new(&home)?;
        let (settings, name) = (policies.read_settings()?, format!("maia-{}", digest(home.path())));
        let scope = (role == Role::Service).then(|| Scope::open(&home, &name)).transpose();
        let scope = scope.map_err(|error| {
            Error::new(
                Code::NodeUnavailable,
                format!("systemd gave the Sessions no scope: {error}"),
                "try again",
            )
        })?;
        let tree = Tree::open(&name, scope.as_ref().map(|scope| &*scope.group)).map_err(to_error);
        Ok(Self { home, lock, policies, settings, scope, tree })
    }

    /// Also returns the lock, to be held.
    fn assemble(self, control: Control) -> Result<(Supervisor, File), Error> {
        let gauges = Gauges::new();
        let started = self.start_control(&gauges, control).map_err(Error::during("open the Node's socket"));
        let Self { home, lock, mut policies, settings, scope, tree } = self;
        let started = started.and_then(|(run, mut channel)| {
            let lost = |_| {
                Error::new(
                    Code::NodeUnavailable,
                    "the Node's control service ended as it started",
                    "try again",
                )
            };
            policies.grants = channel.expect().map_err(lost)??;
            tree.iter().try_for_each(|tree| tree.cap(&gauges.total(&settings))).map_err(to_error)?;
            let keepers = Keepers::open(&home).map_err(Error::during("open the folder for keepers"))?;
            Ok((run, channel.into_stage(), keepers))
        });
        let (run, channel, keepers) =
            started.inspect_err(|_| tree.iter().for_each(|tree| tree.close(|_| true)))?;
        let launches = Launches::start(&home, keepers, tree, &mut policies, settings);
        drop(scope);
        let signals =
            process::signal_queue([SIGINT, SIGTERM, SIGIO]).map_err(Error::during("watch for signals"))?;
        maia_sandbox::watch_folder(&run)
            .map_err(Error::during("watch the Node's socket (is fs.dir-notify-enable 1?)"))?;
        Ok((Supervisor { channel, run, signals, policies, launches, gauges }, lock))
    }

    /// Returns the socket's folder, and the channel on which control says whether the store opened.
    fn start_control(&self, gauges: &Gauges, control: Control) -> io::Result<(File, Greeting)> {
        // A service leads a session already.
        let _ = rustix::process::setsid();
        let run = File::open(self.home.run())?;
        let socket = descriptor_path(&run).join(Home::SOCKET);
        // Renamed into place, so that callers never find the socket of a killed Node gone.
        let new = socket.with_added_extension("new");
        let _ = fs::remove_file(&new);
        let listener = UnixListener::bind(&new)?;
        fs::rename(new, socket)?;
        let (ours, channel) = Greeting::pair()?;
        // Control holds the lock too, so that the next Node waits until it has let go of the store.
        let fork =
            Fork::new(c"maia-control", [listener.as_raw_fd(), channel.as_raw_fd(), self.lock.as_raw_fd()]);
        let (tree, unit) = (self.tree.as_ref().ok(), self.scope.as_ref().and_then(|_| own_unit()));
        let startup = Startup {
            home: self.home.clone(),
            settings: self.settings.clone(),
            pid: rustix::process::getpid().as_raw_pid(),
            control_groups: tree.map(control_groups).unwrap_or_default(),
            containment: containment(tree, gauges.total(&self.settings), unit),
            owner_name: self.policies.users.owner_name(),
            channel,
        };
        let body = move || {
            let served = close_output().and_then(|()| privileges::give_up(None));
            served
                .and_then(|()| control(listener, startup))
                .unwrap_or_else(|error| eprintln!("control: {error}"));
        };
        // SAFETY: control is given only the descriptors that are kept.
        unsafe { fork.run(body) }.map(|_| (run, ours))
    }
}

type Greeting = Channel<(), Result<Grants, Error>>;

fn own_unit() -> Option<String> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    membership.trim().rsplit('/').find(|group| group.ends_with(".service")).map(String::from)
}

fn lock(home: &Home) -> Result<File, Error> {
    let path = home.run().join("node.lock");
    let failed = || Error::during(format!("lock {}", path.display()));
    let lock = File::create(&path).map_err(failed())?;
    let deadline = Instant::now() + PATIENCE;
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
    Ok(lock)
}

/// The Node is of use even if no one hears of it. Success takes no room on the disk.
fn announce(home: &Home, result: Result<(), Error>) {
    let _ = match result {
        Ok(()) => sd_notify::notify(&[sd_notify::NotifyState::Ready]),
        Err(error) => JsonLines::encode(&error).and_then(|line| fs::write(home.start_failure(), line)),
    };
    let _ = close_output();
}

pub(crate) fn close_output() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(OwnedFd::from(File::create("/dev/null")?))?)
}
