use std::path::{Path, PathBuf};

/// A Node's state folder, `$MAIA_HOME`, and what lies where in it.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "MAIA_HOME";
    /// In [`Home::run`].
    pub const SOCKET: &str = "node.sock";

    /// `path` is absolute and free of links.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("maia.db")
    }

    /// Holds a file for each Session, with its output and its end.
    pub fn outputs(&self) -> PathBuf {
        self.0.join("output")
    }

    /// Sockets, locks and the log. Nothing in it outlasts a reboot in any way that matters.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Holds a socket for each keeper.
    pub fn keepers(&self) -> PathBuf {
        self.run().join("keepers")
    }

    pub fn log(&self) -> PathBuf {
        self.run().join("node.log")
    }
}
