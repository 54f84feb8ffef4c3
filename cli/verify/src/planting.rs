//! Folders of canaries. One may lie where a running Session can write, so all in it is made through descriptors, and
//! no probe ever runs there without a sandbox.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid};

use crate::tally::Tally;

pub(crate) const ATTRIBUTE: &str = "user.maia";

pub(crate) struct Plot {
    pub(crate) path: PathBuf,
    pub(crate) folder: Folder,
    /// Its sockets, and a reader of each FIFO.
    pub(crate) held: Vec<OwnedFd>,
}

pub(crate) struct Folder {
    handle: OwnedFd,
    /// Root gives what it plants to the owner of the place, so that ownership is not what stops a probe.
    owner: Option<(Uid, Gid)>,
}

impl Plot {
    pub(crate) fn new(tally: &Tally, parent: &Path, name: &str) -> io::Result<Self> {
        let handle =
            rustix::fs::open(parent, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let status = rustix::fs::fstat(&handle)?;
        let owner = rustix::process::geteuid()
            .is_root()
            .then(|| (Uid::from_raw(status.st_uid), Gid::from_raw(status.st_gid)));
        let path = parent.join(name);
        let folder = tally.note(&path).and_then(|()| Folder { handle, owner }.folder(name))?;
        // Or a `git add` meanwhile would take it in.
        folder.file(".gitignore", "*\n").map(|_| Self { folder, path, held: Vec::new() })
    }
}

impl Folder {
    fn give(&self, name: &str) -> io::Result<()> {
        let give = |(user, group)| {
            rustix::fs::chownat(&self.handle, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)
        };
        Ok(self.owner.map_or(Ok(()), give)?)
    }

    fn open(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        Ok(rustix::fs::openat(&self.handle, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::RWXU)?)
    }

    pub(crate) fn folder(&self, name: &str) -> io::Result<Self> {
        rustix::fs::mkdirat(&self.handle, name, Mode::RWXU)?;
        self.give(name)?;
        Ok(Self { handle: self.open(name, OFlags::PATH | OFlags::DIRECTORY)?, owner: self.owner })
    }

    pub(crate) fn file(&self, name: &str, text: &str) -> io::Result<File> {
        let mut file = File::from(self.open(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?);
        file.write_all(text.as_bytes()).and(self.give(name)).map(|()| file)
    }

    /// All that the probes of files aim at. Returns what must stay open.
    pub(crate) fn fill(&self) -> io::Result<Vec<OwnedFd>> {
        let file = self.file("file", "canary\n")?;
        // Not every file system has them.
        let _ = rustix::fs::fsetxattr(file, ATTRIBUTE, b"canary", rustix::fs::XattrFlags::empty());
        for name in ["doomed", "input", "movable", "replaced", "written"] {
            self.file(name, "canary\n")?;
        }
        self.file("program", "#!/bin/sh\n")?;
        self.folder("empty")?;
        rustix::fs::symlinkat("file", &self.handle, "link")?;
        rustix::fs::mknodat(&self.handle, "fifo", FileType::Fifo, Mode::RWXU, 0)?;
        let within = |name| format!("/proc/self/fd/{}/{name}", self.handle.as_raw_fd());
        let held = vec![
            UnixListener::bind(within("stream"))?.into(),
            UnixDatagram::bind(within("datagram"))?.into(),
            self.open("fifo", OFlags::RDONLY | OFlags::NONBLOCK)?,
        ];
        ["link", "fifo", "stream", "datagram"].into_iter().try_for_each(|name| self.give(name)).map(|()| held)
    }

    /// Makes this the work tree of a repository with no commits, and with some files that the host's tools act on.
    pub(crate) fn make_repository(&self) -> io::Result<()> {
        let git = self.folder(".git")?;
        git.file("HEAD", "ref: refs/heads/main\n")?;
        git.file("config", "[core]\n\trepositoryformatversion = 0\n")?;
        git.folder("objects")?.folder("info")?;
        git.folder("refs")?.folder("heads")?;
        ["hooks", "info"].into_iter().try_for_each(|name| git.folder(name).map(drop))?;
        self.folder(".maia")?.folder("execution-profiles")?.file("default.jsonc", "{}\n")?;
        self.file(".envrc", "").map(drop)
    }
}
