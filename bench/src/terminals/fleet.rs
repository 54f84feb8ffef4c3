//! Terminals of 120x40 under Maia, tmux or nothing, each with a shell that does what it is told through a FIFO.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, Mode};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;

use crate::Result;
use crate::processes::own_processes;
use crate::rig::{Rig, output};

const OBEY: &str = r#"while read -r task <&3; do eval "$task"; echo >&4; done 3<"$0" 4>done"#;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Host {
    Maia,
    Tmux,
    Bare,
}

pub(super) struct Fleet {
    host: Host,
    rig: Rig,
    pub(super) folder: PathBuf,
    orders: Vec<File>,
    done: File,
    /// On PTYs of this program's.
    children: Vec<Child>,
}

fn fifo(path: PathBuf) -> Result<File> {
    rustix::fs::mkfifoat(CWD, &path, Mode::from(0o666))?;
    Ok(File::options().read(true).write(true).open(path)?)
}

impl Fleet {
    /// With its server running, and no terminal yet. tmux keeps `history` lines.
    pub(super) fn new(host: Host, history: usize) -> Result<Self> {
        let rig = Rig::new()?;
        let folder = rig.workspace("small")?;
        let fleet = Self {
            host,
            rig,
            done: fifo(folder.join("done"))?,
            folder,
            orders: Vec::new(),
            children: Vec::new(),
        };
        let settings = format!("set -g exit-empty off\nset -g status off\nset -g history-limit {history}\n");
        fs::write(fleet.folder.join("tmux.conf"), settings)?;
        match host {
            Host::Maia => output(&mut fleet.client(&["exec", "--", "true"]))?,
            Host::Tmux => output(&mut fleet.client(&["start-server"]))?,
            Host::Bare => Vec::new(),
        };
        Ok(fleet)
    }

    pub(super) fn client(&self, arguments: &[&str]) -> Command {
        let mut command = match self.host {
            Host::Maia => self.rig.maia(&self.folder, &[]),
            Host::Tmux | Host::Bare => {
                let mut tmux = self.rig.command("tmux", &self.folder);
                tmux.args(["-S", "../tmux", "-f", "tmux.conf"]);
                tmux
            }
        };
        command.args(arguments).env("TERM", "xterm-256color").env_remove("TMUX").stderr(Stdio::null());
        command
    }

    /// Each is named by its number.
    pub(super) fn open(&mut self, count: usize) -> Result {
        for name in (0..count).map(|number| format!("t{number}")) {
            self.orders.push(fifo(self.folder.join(&name))?);
            let mut command = match self.host {
                Host::Maia => {
                    self.client(&["terminal", "create", "--title", &name, "--columns=120", "--rows=40", "--"])
                }
                Host::Tmux => self.client(&["new-session", "-d", "-s", &name, "-x120", "-y40"]),
                Host::Bare => self.rig.command("env", &self.folder),
            };
            command.args(["sh", "-c", OBEY, &name]);
            if self.host == Host::Bare {
                drain(self.on_pty(command)?)
            } else {
                crate::timing::time(&mut command).map(drop)?
            }
        }
        self.run(":").map(drop)
    }

    /// Returns the master.
    pub(super) fn attach(&mut self, number: usize) -> Result<File> {
        let name = format!("t{number}");
        self.on_pty(if self.host == Host::Maia {
            self.client(&["attach", &name])
        } else {
            self.client(&["attach", "-t", &name])
        })
    }

    fn on_pty(&mut self, mut command: Command) -> Result<File> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags)?;
        rustix::pty::unlockpt(&master)?;
        rustix::termios::tcsetwinsize(
            &master,
            Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
        self.children.push(command.stdin(slave.try_clone()?).stdout(slave).spawn()?);
        Ok(master.into())
    }

    pub(super) fn order(&mut self, task: &str) -> Result {
        Ok(self.orders.iter_mut().try_for_each(|orders| orders.write_all(format!("{task}\n").as_bytes()))?)
    }

    /// In every terminal at once.
    pub(super) fn run(&mut self, task: &str) -> Result<Duration> {
        let began = Instant::now();
        self.order(task)?;
        self.done.read_exact(&mut vec![0; self.orders.len()])?;
        Ok(began.elapsed())
    }

    /// All that the host adds to the shells.
    pub(super) fn processes(&self) -> Result<Vec<String>> {
        let servers = match self.host {
            Host::Maia => own_processes(&self.rig, &self.folder)?,
            Host::Tmux => {
                let pid = output(self.client(&["display-message", "-p", "#{pid}"]).stdout(Stdio::piped()))?;
                vec![String::from_utf8(pid)?.trim().into()]
            }
            Host::Bare => return Ok(Vec::new()),
        };
        Ok(servers.into_iter().chain(self.children.iter().map(|child| child.id().to_string())).collect())
    }
}

/// As a terminal that takes no time to draw would.
pub(super) fn drain(mut master: File) {
    std::thread::spawn(move || io::copy(&mut master, &mut io::sink()));
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
        if self.host == Host::Tmux {
            let _ = self.client(&["kill-server"]).status();
        }
    }
}
