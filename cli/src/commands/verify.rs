//! `maia verify`.

use std::path::PathBuf;

use maia_api::Error;
use maia_api::verify::{Verdict, Verify};
use maia_policy_compiler::Flags;

use crate::Result;
use crate::print::views::verify as views;
use crate::print::{Printer, progress};

/// No error has this status.
const BREACHED: u8 = 1;

/// Returns the exit status.
pub(super) fn run(flags: Flags, junit: Option<PathBuf>, printer: Printer) -> Result<u8> {
    let program = std::env::current_exe().map_err(Error::during("find this program"))?;
    let write_junit = |text: &str| {
        junit.iter().try_for_each(|file| {
            std::fs::write(file, text).map_err(|error| {
                Error::invalid(
                    format!("cannot write {}: {error}", file.display()),
                    "give --junit another file",
                )
            })
        })
    };
    // So that a bad path is refused at once, and no earlier report is taken for this one.
    write_junit("")?;
    let verified = progress::during("trying to break out", || maia_verify::verify(program, &flags))?;
    printer.result::<Verify>(&verified, views::report)?;
    write_junit(&views::junit(&verified))?;
    Ok(if verified.count(Verdict::Breach) > 0 { BREACHED } else { 0 })
}
