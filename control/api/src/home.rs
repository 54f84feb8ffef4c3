use std::path::{Path, PathBuf};

/// A Node's state folder, `$MAIA_HOME`, and what lies where in it.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "MAIA_HOME";
    /// In [`Home::run`].
    pub const SOCKET: &str = "node.sock";

    /// Makes `maia-node` the main process of a systemd service.
    pub const SERVICE_FLAG: &str = "--service";

    /// `path` is absolute and free of links.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// For the Node: the `maia` beside its own program.
    pub fn program() -> Option<PathBuf> {
        std::env::current_exe().ok().map(|own| own.with_file_name("maia"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Holds what was recorded of `workspace`.
    pub fn snapshots(&self, workspace: &Path) -> PathBuf {
        self.0
            .join("snapshots")
            .join(&maia_policy_compiler::sha256(workspace.as_os_str().as_encoded_bytes())[..32])
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("maia.db")
    }

    /// Holds a file for each Session, with its output and its end.
    pub fn outputs(&self) -> PathBuf {
        self.0.join("output")
    }

    /// Holds a file for each gateway, named by its ID.
    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// Sockets, locks and the log. Nothing in it outlasts a reboot in any way that matters.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Holds a socket for each keeper.
    pub fn keepers(&self) -> PathBuf {
        self.run().join("keepers")
    }

    /// Holds the error with which a Node last failed to start.
    pub fn start_failure(&self) -> PathBuf {
        self.run().join("failure.json")
    }

    /// Of its Node's systemd service, without the suffix.
    pub fn unit_name(&self) -> String {
        format!("maia-{:.8}", maia_policy_compiler::sha256(self.0.as_os_str().as_encoded_bytes()))
    }

    pub fn log(&self) -> PathBuf {
        self.run().join("node.log")
    }
}
