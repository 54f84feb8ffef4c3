//! Reaching the Node.

mod start;

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use maia_api::{Caller, Code, Error, Home, Operation, Outcome, PROTOCOL_VERSION, Reply, Request};
use maia_channel::{Channel, JsonLines, descriptor_path, peer_is};

pub(crate) struct Connection(pub(crate) Channel<Request, Reply, JsonLines>);

impl Connection {
    /// Starts the Node if it is not running.
    pub(crate) fn open() -> Result<Self, Error> {
        Self::to_running()?.map_or_else(start::start, Ok)
    }

    pub(crate) fn to_running() -> Result<Option<Self>, Error> {
        let run = Home::new(home_path()?).run();
        let connect = |folder: &Path| UnixStream::connect(folder.join(Home::SOCKET));
        let stream = connect(&run).or_else(|error| match error.kind() {
            // The path is too long for a socket's address.
            ErrorKind::InvalidInput => connect(&descriptor_path(&File::open(&run)?)),
            _ => Err(error),
        });
        match stream {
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

    pub(crate) fn send(&self, operation: Operation, descriptors: &[BorrowedFd]) -> Result<(), Error> {
        self.0.send(&Request { version: PROTOCOL_VERSION, operation }, descriptors).map_err(lost)
    }

    pub(crate) fn call(&mut self, operation: Operation) -> Reply {
        self.send(operation, &[])?;
        self.0.expect().map_err(lost)?
    }

    pub(crate) fn wait_until_closed(mut self) {
        while let Ok(Some(_)) = self.0.receive() {}
    }
}

pub(crate) fn call(operation: Operation) -> Result<Outcome, Error> {
    Connection::open()?.call(operation)
}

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
    Ok(Caller { folder: folder.into(), identity: (metadata.dev(), metadata.ino()), environment })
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
        "the Node gave an answer of the wrong kind",
        "run `maia node restart`",
    )
}
