//! Checks each thing that a launch needs, and then launches.

use std::time::Instant;

use maia_api::exec::End;
use maia_api::node::{Check, Diagnosis, Doctor, Finding};
use maia_api::{Code, Error, Request};
use maia_policy_compiler::Flags;

use crate::print::{Printer, status, views};
use crate::{exec, node};

/// It fails unless it is in a sandbox that keeps it from writing to its folder.
const TRIAL: &str = "[ $PPID = 1 ] && ! (: > made)";

pub(crate) fn run(printer: Printer) -> Result<u8, Error> {
    let found = super::call(Request::new(Check {}, None));
    let mut checks = found.map_or_else(|error| vec![Finding::new("node", Err(error))], |found| found.checks);
    let lacking: Vec<_> = checks.iter().filter_map(|check| check.code).collect();
    // Without control groups the rest is still worth trying. Without anything else it can only fail again.
    if lacking.iter().all(|code| *code == Code::CgroupDelegationUnavailable) {
        checks.push(Finding::new("launch", launch(!lacking.is_empty())));
    }
    let healthy = checks.iter().all(|check| check.ok);
    printer.result::<Doctor>(&Diagnosis { healthy, checks }, |it| views::node::findings(&it.checks))?;
    Ok(if healthy { 0 } else { status::of(Code::Failed) })
}

fn launch(no_limits: bool) -> Result<String, Error> {
    // /var/tmp is on a disk, as projects are. An older kernel cannot id-map a /tmp that is in memory.
    let folder = tempfile::tempdir_in("/var/tmp").or_else(|_| tempfile::tempdir());
    let folder = folder.map_err(Error::during("make a folder to launch in"))?;
    let connection = node::Connection::open()?;
    std::env::set_current_dir(&folder).map_err(Error::during("enter the folder to launch in"))?;
    // Under read-only there is no private home to leave behind.
    let flags = Flags { execution_profile: Some("read-only".into()), no_limits, ..Flags::default() };
    let started = Instant::now();
    match exec::run_silently(connection, flags, ["/bin/sh", "-c", TRIAL])? {
        End::Exited(0) => {
            let limits = if no_limits { ", with --no-limits" } else { "" };
            Ok(format!("ran a contained command in {:.1?}{limits}", started.elapsed()))
        }
        end => Err(Error::new(
            Code::Failed,
            format!("a trial command ended as {end:?}"),
            "try `maia exec -- sh`",
        )),
    }
}
