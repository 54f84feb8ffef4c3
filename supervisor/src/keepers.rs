//! Finds the keepers of running Sessions, whichever Node started them, by their sockets.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Instant;

use maia_api::Home;
use maia_channel::descriptor_path;
use maia_keeper::GRACE;
use maia_keeper::visit::{Request, Visit};
use maia_sandbox::process::wait_for;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SessionId(u128);

impl SessionId {
    pub(crate) fn new() -> Self {
        let mut bytes = [0; size_of::<u128>()];
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
            .expect("a short read cannot fail");
        Self(u128::from_ne_bytes(bytes))
    }

    fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text.strip_prefix("session_")?, 16).ok().map(Self)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "session_{:032x}", self.0)
    }
}

pub(crate) struct Keepers {
    folder: File,
}

impl Keepers {
    pub(crate) fn open(home: &Home) -> io::Result<Self> {
        let path = home.keepers();
        fs::create_dir_all(&path)?;
        let keepers = Self { folder: File::open(path)? };
        // This clears away the sockets of keepers that are gone.
        keepers.visit_all_but(&[]);
        Ok(keepers)
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.folder.as_raw_fd()
    }

    fn socket(&self, id: SessionId) -> PathBuf {
        descriptor_path(&self.folder).join(id.to_string())
    }

    pub(crate) fn listen(&self, id: SessionId) -> io::Result<UnixListener> {
        UnixListener::bind(self.socket(id))
    }

    pub(crate) fn forget(&self, id: SessionId) {
        let _ = fs::remove_file(self.socket(id));
    }

    pub(crate) fn visit_all_but(&self, skipped: &[SessionId]) -> Vec<(SessionId, Visit)> {
        let names = fs::read_dir(descriptor_path(&self.folder)).into_iter().flatten().flatten();
        let ids = names.filter_map(|entry| SessionId::parse(entry.file_name().to_str()?));
        let visit = |id| match UnixStream::connect(self.socket(id)).and_then(Visit::new) {
            Ok(visit) => Some((id, visit)),
            Err(error) => {
                if error.kind() == ErrorKind::ConnectionRefused {
                    self.forget(id);
                }
                None
            }
        };
        ids.filter(|id| !skipped.contains(id)).filter_map(visit).collect()
    }
}

/// Ends the Sessions, all at once, and returns how many have ended.
pub(crate) fn stop(mut visits: Vec<Visit>) -> usize {
    for visit in &mut visits {
        // One that has just ended cannot be asked, and is counted below.
        let _ = visit.ask(Request::Stop);
    }
    let deadline = Some(Instant::now() + 5 * GRACE);
    visits.iter().filter(|visit| matches!(wait_for([visit.as_fd()], deadline), Ok([true]))).count()
}
