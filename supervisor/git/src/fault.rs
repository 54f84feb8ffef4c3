use std::io;

use rustix::io::Errno;

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    System(Errno),
    /// The sandbox gets EPERM, and its user this reason.
    Refused(String),
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Fault::Refused(reason.into()))
}

/// `None` where the file is not there.
pub(crate) fn if_there<T>(result: std::result::Result<T, impl Into<Fault>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(Fault::System(Errno::NOENT | Errno::NOTDIR)) => Ok(None),
        other => other.map(Some),
    }
}

impl From<Errno> for Fault {
    fn from(error: Errno) -> Self {
        Self::System(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::System(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}
