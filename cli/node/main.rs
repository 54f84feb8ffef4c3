//! The Node's program. `maia` starts it; it is not meant to be run by hand.

use std::process::ExitCode;

use maia_api::Home;

fn main() -> ExitCode {
    let (Some(home), 1) = (std::env::var_os(Home::VARIABLE), std::env::args_os().len()) else {
        eprintln!("maia-node is started by maia: run `maia node start`");
        return ExitCode::from(64);
    };
    // SAFETY: nothing has yet started a thread or opened a descriptor.
    match unsafe { maia_supervisor::run(Home::new(home.into()), maia_control::serve) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("maia-node: {}\n  next: {}", error.message, error.next_step);
            ExitCode::FAILURE
        }
    }
}
