//! A line at the person's terminal that counts the seconds of a long wait, and is then erased.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_secs(1);
const ERASE: &str = "\r\x1b[K";

static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// For a command that prints text, and does not keep the terminal to itself.
pub(crate) fn allow() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// False for a file too.
fn is_in_front() -> bool {
    rustix::termios::tcgetpgrp(io::stderr()).is_ok_and(|group| group == rustix::process::getpgrp())
}

/// `work` must print nothing.
pub(crate) fn during<T>(what: &str, work: impl FnOnce() -> T) -> T {
    if !IS_WANTED.load(Ordering::Relaxed)
        || !is_in_front()
        || std::env::var_os("TERM").is_none_or(|it| it == "dumb")
    {
        return work();
    }
    let (began, (_working, done)) = (Instant::now(), mpsc::channel::<()>());
    let draw =
        |text: &str| is_in_front() && io::stderr().write_all(format!("{ERASE}{text}").as_bytes()).is_ok();
    std::thread::scope(|scope| {
        let _working = _working;
        scope.spawn(move || {
            let mut is_shown = false;
            while done.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                is_shown = draw(&format!("maia: {what}: {}s ", began.elapsed().as_secs()));
            }
            is_shown && draw("")
        });
        work()
    })
}
