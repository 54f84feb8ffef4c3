//! Reaching the Node.

pub(crate) mod apparmor;
mod client;
mod inherited;
mod start;
pub(crate) mod systemd;

use std::env;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use maia_api::{Caller, Code, Error, Home, Reply, Request};
use maia_channel::{Channel, JsonLines, peer_is};
use serde::de::DeserializeOwned;

pub(crate) use self::client::{ATTEMPTS, Client, give_up};
pub(crate) use self::start::{make_home, program};
use crate::print::progress;

/// Of a system package's units and AppArmor profile.
pub(crate) const PACKAGED_NAME: &str = "maia";
pub(crate) const PACKAGED_PROGRAM: &str = "/usr/bin/maia-node";

/// For the Node's environment, which is the only way to set it. With the allocator's cache for each thread, every
/// process of a Session comes to hold its own copy of the heap that it inherited: 200 KiB in all.
const TUNING: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");

/// Each message gives the channel its types.
pub(crate) struct Connection(pub(crate) Channel<(), (), JsonLines>);

impl Connection {
    /// Starts the Node if it is not running.
    pub(crate) fn open() -> Result<Self, Error> {
        Self::to_running()?.map_or_else(|| progress::during("starting the Node", start::start), Ok)
    }

    /// From inside a Session that has a role. While no Node runs, it waits for one.
    pub(crate) fn to_entrance() -> Result<Self, Error> {
        let stream = std::net::TcpStream::connect(maia_plan::agent::NODE).map_err(lost)?;
        // A reset is what tells the Node that a wait has been given up.
        let linger = rustix::net::sockopt::set_socket_linger(&stream, Some(std::time::Duration::ZERO));
        linger.map_err(io::Error::from).and(stream.set_nodelay(true)).map_err(lost)?;
        Ok(Self(Channel::new(stream)))
    }

    pub(crate) fn to_running() -> Result<Option<Self>, Error> {
        match maia_channel::connect(&Home::new(home_path()?).run(), Home::SOCKET) {
            Ok(stream) if peer_is(&stream, rustix::process::geteuid()) => {
                Ok(Some(Self(Channel::new(stream))))
            }
            Ok(_) => Err(unusable_home("another user's Node is there")),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => Err(unusable_home(error)),
        }
    }

    pub(crate) fn send(
        &self,
        request: &Request<impl serde::Serialize>,
        descriptors: &[BorrowedFd],
    ) -> Result<(), Error> {
        match self.0.send_other(request, descriptors) {
            // The Node has said why before it closed, if it is still there.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            sent => sent.map_err(lost),
        }
    }

    pub(crate) fn receive<T: DeserializeOwned>(self) -> Result<(Result<T, Error>, Self), Error> {
        let mut channel = self.0.into_stage::<(), Reply<T>>();
        match channel.expect() {
            Ok(Reply(reply)) => Ok((reply, Self(channel.into_stage()))),
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(unexpected()),
            Err(error) => Err(lost(error)),
        }
    }

    /// Until all of the Node's processes have let go of it.
    pub(crate) fn wait_until_closed(mut self) {
        // A Node that has only replayed an earlier stop is waiting for the next request.
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Write);
        while let Ok(Some(())) = self.0.receive() {}
    }
}

/// Only the folder, which is all that it takes to find the Project.
pub(crate) fn whereabouts() -> Option<Caller> {
    env::current_dir().ok().map(|folder| Caller { folder: folder.into(), ..Caller::default() })
}

/// All that a launch takes from its caller.
pub(crate) fn caller() -> Result<Caller, Error> {
    let (folder, metadata) =
        env::current_dir().and_then(|path| Ok((path, fs::metadata(".")?))).map_err(|error| {
            Error::new(
                Code::WorkspaceRefused,
                format!("the current folder is unusable: {error}"),
                "change to another",
            )
        })?;
    let environment = env::vars_os().map(|(name, value)| (name.into(), value.into())).collect();
    let identity = Some((metadata.dev(), metadata.ino()));
    Ok(Caller {
        folder: folder.into(),
        identity,
        environment,
        inherited: inherited::read(),
        ..Caller::default()
    })
}

pub(crate) fn home_path() -> Result<PathBuf, Error> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let path = variable(Home::VARIABLE).or_else(|| Some(variable("HOME")?.join(".maia")));
    path.ok_or_else(|| {
        Error::new(Code::ConfigurationInvalid, "neither MAIA_HOME nor HOME is set", "set one of them")
    })
}

pub(crate) fn has_keepers() -> Result<bool, Error> {
    Ok(fs::read_dir(Home::new(home_path()?).keepers()).is_ok_and(|mut sockets| sockets.next().is_some()))
}

fn unusable_home(reason: impl std::fmt::Display) -> Error {
    let message =
        format!("cannot keep Maia's state in {}: {reason}", home_path().unwrap_or_default().display());
    Error::new(
        Code::ConfigurationInvalid,
        message,
        "set MAIA_HOME to a folder of your own that nothing else uses",
    )
}

pub(crate) fn lost(error: io::Error) -> Error {
    Error::new(
        Code::NodeUnavailable,
        format!("the Node did not answer: {error}"),
        "try again; that starts a new one",
    )
}

pub(crate) fn unexpected() -> Error {
    Error::new(
        Code::IncompatibleVersion,
        "the Node gave an answer that this version cannot read",
        "run `maia node restart`",
    )
}
