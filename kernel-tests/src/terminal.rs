//! A person at a terminal, with an interactive shell.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;

use crate::world::{PATIENCE, finish};
use crate::{Confinement, User, World};

pub const PROMPT: &str = "PROMPT> ";

pub struct Terminal {
    master: File,
    shell: Child,
    /// Shown, and not yet matched.
    unread: String,
    _world: World,
}

/// Runs `test` with no sandbox, and then with one for each kind of user.
pub fn as_bare(test: impl Fn(&mut Terminal)) {
    test(&mut Terminal::open(World::new(User::Invoker, Confinement::None)));
    confined(test);
}

pub fn confined(test: impl Fn(&mut Terminal)) {
    User::all().into_iter().for_each(|user| test(&mut Terminal::open(World::new(user, Confinement::Maia))));
}

impl Terminal {
    pub fn open(world: World) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags).unwrap();
        rustix::pty::unlockpt(&master).unwrap();
        let [input, output, error] =
            [(); 3].map(|()| rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        // The kernel signals before it flushes, so Ctrl-C could otherwise discard the prompt that follows it.
        let mut command = world
            .command(&format!("stty noflsh; PS1='{PROMPT}' exec setsid --ctty bash --norc --noediting -i"));
        let shell = command.stdin(input).stdout(output).stderr(error).spawn().unwrap();
        let mut terminal = Self { master: master.into(), shell, unread: String::new(), _world: world };
        terminal.resize(24, 80);
        terminal.expect(PROMPT);
        terminal
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line, and reads past its echo.
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.press(line).press("\n").expect(&format!("{line}\r\n"));
        self
    }

    /// Runs a command line, and returns what it showed.
    pub fn run(&mut self, line: &str) -> String {
        self.enter(line).expect(PROMPT)
    }

    /// Waits for `text`, and returns what came before it.
    pub fn expect(&mut self, text: &str) -> String {
        while !self.unread.contains(text) {
            let patience = Timespec::try_from(PATIENCE).unwrap();
            let ready = rustix::event::poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&patience));
            assert_eq!(ready, Ok(1), "waited for {text:?}, and saw {:?}", self.unread);
            let mut buffer = [0; 4096];
            let length = self.master.read(&mut buffer).unwrap();
            self.unread += &String::from_utf8_lossy(&buffer[..length]);
        }
        let (before, after) =
            self.unread.split_once(text).map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
        self.unread = after;
        before
    }

    pub fn resize(&mut self, ws_row: u16, ws_col: u16) {
        rustix::termios::tcsetwinsize(&self.master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        finish(&mut self.shell);
    }
}
