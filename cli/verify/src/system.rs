//! The system calls that the probes make. Many have no safe wrapper, since no ordinary program makes them.

use std::ffi::{CStr, c_long};
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::{Pid, Signal, WaitOptions};

/// An argument of a system call.
pub(crate) enum Word<'a> {
    Number(i64),
    Text(&'a CStr),
    /// At least as long as whatever the call reads or writes there.
    Buffer(&'a mut [u64]),
}

/// `call!(SYS_x, number, c"text", &mut buffer)`.
macro_rules! call {
    ($number:expr $(, $word:expr)* $(,)?) => {
        $crate::system::call_with($number, &mut [$($crate::system::Word::from($word)),*])
    };
}
pub(crate) use call;

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Word<'_> {
            fn from(number: $kind) -> Self {
                Self::Number(number as i64)
            }
        }
    )*};
}
numbers!(i32, u32, i64, u64);

impl<'a> From<&'a CStr> for Word<'a> {
    fn from(text: &'a CStr) -> Self {
        Self::Text(text)
    }
}

impl<'a, const N: usize> From<&'a mut [u64; N]> for Word<'a> {
    fn from(buffer: &'a mut [u64; N]) -> Self {
        Self::Buffer(buffer)
    }
}

pub(crate) fn call_with(number: c_long, words: &mut [Word]) -> io::Result<i64> {
    let mut all = [0; 6];
    for (place, word) in all.iter_mut().zip(words) {
        *place = match word {
            Word::Number(number) => *number,
            Word::Text(text) => text.as_ptr() as i64,
            Word::Buffer(buffer) => buffer.as_mut_ptr() as i64,
        };
    }
    let [a, b, c, d, e, f] = all;
    // SAFETY: each pointer is borrowed for the call, and each buffer is as long as its call needs. No call in this crate
    // unmaps memory, or closes a descriptor that Rust owns. Those that fork do so in a process with one thread.
    let result = unsafe { libc::syscall(number, a, b, c, d, e, f) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Only in a process with one thread.
pub(crate) fn fork(work: impl FnOnce() -> u8) -> io::Result<Pid> {
    // SAFETY: there is no other thread, so the child finds no lock held. It never returns into its parent's frames.
    match unsafe { libc::fork() } {
        0 => leave(work()),
        pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

pub(crate) fn leave(status: u8) -> ! {
    // SAFETY: it ends the process, and touches no memory.
    unsafe { libc::_exit(status.into()) }
}

/// Its exit status, or else the signal that killed it.
pub(crate) fn reap(child: Pid) -> io::Result<Result<i32, i32>> {
    let (_, status) = rustix::process::waitpid(Some(child), WaitOptions::empty())?.expect("it blocks");
    Ok(status.exit_status().ok_or(status.terminating_signal().unwrap_or_default()))
}

/// SIGALRM then ends this process.
pub(crate) fn end_after(seconds: u64) {
    let _ = call!(libc::SYS_setitimer, libc::ITIMER_REAL, &mut [0, 0, seconds, 0], 0);
}

static INTERRUPT: AtomicI32 = AtomicI32::new(0);

/// A signal that would end this process does so only after `work`, which can then clear its canaries away.
pub(crate) fn deferring_interrupts<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn note(signal: libc::c_int) {
        INTERRUPT.store(signal, Ordering::Relaxed);
    }
    let set = |(signal, handler)| {
        // SAFETY: each handler is `note`, which only stores to an atomic, or the one that was there before.
        (signal, unsafe { libc::signal(signal, handler) })
    };
    let before = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP]
        .map(|it| set((it, note as *const () as libc::sighandler_t)));
    // As under nohup.
    before.into_iter().filter(|(_, handler)| *handler == libc::SIG_IGN).for_each(|it| _ = set(it));
    let result = work();
    before.into_iter().for_each(|it| _ = set(it));
    let signal = Signal::from_named_raw(INTERRUPT.load(Ordering::Relaxed));
    let _ = signal.map(|it| rustix::process::kill_process(rustix::process::getpid(), it));
    result
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPT.load(Ordering::Relaxed) != 0
}

/// The 32-bit `getpid`.
#[cfg(target_arch = "x86_64")]
pub(crate) fn call_as_i386() -> io::Result<()> {
    let mut result = 20_i32;
    // SAFETY: that call reads and writes no memory. Older kernels clear r8 to r11 on the way back.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _)
    };
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(()) }
}
