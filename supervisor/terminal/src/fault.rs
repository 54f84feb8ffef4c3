//! A panic in the emulator costs a screen. Any other still ends the process.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Without this, a thread or a task that panicked would leave its process running without it.
pub fn abort_on_other_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        // Its message could quote the screen, and a program could fill the log with them.
        if !IS_CONTAINED.get() {
            report(details);
            // The first process of a PID namespace cannot signal itself, and would end in a segmentation fault.
            if std::process::id() == 1 { std::process::exit(101) } else { std::process::abort() }
        }
    }));
}

/// `None` if `work` panicked. The caller must then throw away what it was changing.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_CONTAINED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(false);
    result.ok()
}
