//! Gives each keeper a socket, by which any Node can find it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use maia_api::Home;
use maia_channel::descriptor_path;
use maia_supervisor_protocol::SandboxId;

pub(crate) struct Keepers {
    folder: File,
}

impl Keepers {
    pub(crate) fn open(home: &Home) -> io::Result<Self> {
        let path = home.keepers();
        fs::create_dir_all(&path)?;
        Ok(Self { folder: File::open(path)? })
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.folder.as_raw_fd()
    }

    fn socket(&self, id: SandboxId) -> PathBuf {
        descriptor_path(&self.folder).join(id.to_string())
    }

    pub(crate) fn listen(&self, id: SandboxId) -> io::Result<UnixListener> {
        UnixListener::bind(self.socket(id))
    }

    /// Whether the sandbox of that name has a keeper.
    pub(crate) fn has(&self, name: &OsStr) -> bool {
        UnixStream::connect(descriptor_path(&self.folder).join(name)).is_ok()
    }

    pub(crate) fn forget(&self, id: SandboxId) {
        let _ = fs::remove_file(self.socket(id));
    }
}
