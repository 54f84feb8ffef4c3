//! A Node of its own, a workspace, and the commands to time in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::Result;

pub(crate) struct Rig {
    pub(crate) program: PathBuf,
    folder: TempDir,
}

impl Rig {
    /// Builds Maia as the README does, unless MAIA_PROGRAM names one.
    pub(crate) fn new() -> Result<Self> {
        let program = match env::var_os("MAIA_PROGRAM") {
            Some(program) => program.into(),
            None => {
                let mut build = Command::new(env!("CARGO"));
                output(
                    build
                        .args(["build", "--release", "--package", "maia"])
                        .current_dir(env!("CARGO_MANIFEST_DIR")),
                )?;
                env::current_exe()?.with_file_name("../release/maia")
            }
        };
        let rig = Self { program: fs::canonicalize(program)?, folder: tempfile::tempdir_in("/var/tmp")? };
        rig.workspace("small")?;
        Ok(rig)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.folder.path().join("maia")
    }

    /// A git work tree, as most workspaces are.
    pub(crate) fn workspace(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        if !path.exists() {
            output(Command::new("git").args(["init", "--quiet"]).arg(&path))?;
        }
        Ok(path)
    }

    /// 20,000 files of 200 bytes, in 200 folders.
    pub(crate) fn large_workspace(&self) -> Result<PathBuf> {
        let path = self.workspace("large")?;
        for folder in (0..200).map(|number| path.join(format!("files/{number}"))).filter(|it| !it.exists()) {
            fs::create_dir_all(&folder)?;
            (0..100).try_for_each(|number| fs::write(folder.join(number.to_string()), [b'x'; 200]))?;
        }
        rustix::fs::sync();
        Ok(path)
    }

    /// The user's real home and PATH, so their toolchains are mounted as in real use.
    pub(crate) fn command(&self, program: impl AsRef<Path>, workspace: &Path) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("MAIA_HOME", self.home()).current_dir(workspace);
        // The gates are measured as usual, and wide, because the benchmark itself loads the host.
        command.envs([
            ("MAIA_NODE_MAX_ACTIVE_SESSIONS", "1024"),
            ("MAIA_NODE_MAX_LOAD_PER_CPU", "1e9"),
            ("MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT", "0"),
            ("MAIA_NODE_MIN_DISK_FREE_PERCENT", "0.001"),
            ("MAIA_NODE_MAX_MEMORY_PRESSURE_PERCENT", "99.9"),
        ]);
        // Cargo adds it for this program, and it slows every dynamic one that inherits it.
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    pub(crate) fn maia(&self, workspace: &Path, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.program, workspace);
        // Launches would warn that they share their checkout. `output` still reports what a failure says.
        command.args(arguments).stderr(Stdio::null());
        command
    }

    pub(crate) fn ask(&self, workspace: &Path, arguments: &[&str]) -> Result<Value> {
        let answer = output(self.maia(workspace, &["--json"]).args(arguments).stdout(Stdio::piped()))?;
        Ok(serde_json::from_slice::<Value>(&answer)?["result"].take())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.maia(self.folder.path(), &["node", "stop", "--sessions"]).status();
    }
}

pub(crate) fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .stderr(Stdio::piped())
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into())
    }
}
