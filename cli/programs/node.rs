//! The Node's program. `maia` or systemd starts it; it is not meant to be run by hand.

use std::process::ExitCode;

use maia_api::Home;
use maia_supervisor::Role;

/// For a fault that starting again would not mend.
const MISCONFIGURED: u8 = 78;

fn main() -> ExitCode {
    maia_terminal::abort_on_other_panics();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (home, role) = match (std::env::var_os(Home::VARIABLE), &arguments[..]) {
        (Some(home), []) => (home, Role::Daemon),
        (Some(home), [flag]) if flag == Home::SERVICE_FLAG => (home, Role::Service),
        _ => {
            eprintln!("maia-node is started by maia: run `maia node start`");
            return ExitCode::from(64);
        }
    };
    // SAFETY: nothing has yet started a thread or opened a descriptor.
    match unsafe { maia_supervisor::run(Home::new(home.into()), role, maia_control::serve) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("maia-node: {}\n  next: {}", error.message, error.next_step);
            if error.retryable { ExitCode::FAILURE } else { MISCONFIGURED.into() }
        }
    }
}
