//! `maia verify`.

use std::path::PathBuf;

use maia_api::verify::{Verdict, Verify};
use maia_api::{Code, Error};
use maia_policy_compiler::Flags;

use crate::Result;
use crate::print::views::verify as views;
use crate::print::{Printer, status};

/// Returns the exit status.
pub(super) fn run(flags: Flags, junit: Option<PathBuf>, printer: Printer) -> Result<u8> {
    let program = std::env::current_exe().map_err(Error::during("find this program"))?;
    let verified = maia_verify::verify(program, &flags)?;
    printer.result::<Verify>(&verified, views::report)?;
    if let Some(file) = junit {
        std::fs::write(&file, views::junit(&verified))
            .map_err(Error::during(format!("write {}", file.display())))?;
    }
    Ok(if verified.count(Verdict::Breach) > 0 { status::of(Code::Failed) } else { 0 })
}
