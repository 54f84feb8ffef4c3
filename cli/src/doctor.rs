//! Checks each thing that a launch needs, and then launches.

use std::time::Instant;

use maia_api::{Check, Code, Error, ExecEnd, Operation, Outcome};
use maia_policy_compiler::Flags;
use serde_json::json;

use crate::print::{Printer, status, views};
use crate::{exec, node};

/// It fails unless it is in a sandbox that keeps it from writing to its folder.
const TRIAL: &str = "[ $PPID = 1 ] && ! (: > made)";

pub(crate) fn run(printer: Printer) -> Result<u8, Error> {
    let mut checks = match node::call(Operation::NodeCheck) {
        Ok(Outcome::Checks(checks)) => checks,
        other => {
            vec![Check { name: "node".into(), finding: Err(other.err().unwrap_or_else(node::unexpected)) }]
        }
    };
    let lacking: Vec<_> =
        checks.iter().filter_map(|check| check.finding.as_ref().err()).map(|it| it.code).collect();
    // Without control groups the rest is still worth trying. Without anything else it can only fail again.
    if lacking.iter().all(|code| *code == Code::CgroupDelegationUnavailable) {
        checks.push(Check { name: "launch".into(), finding: launch(!lacking.is_empty()) });
    }
    let is_healthy = checks.iter().all(|check| check.finding.is_ok());
    let entries = checks.iter().map(|Check { name, finding }| match finding {
        Ok(detail) => json!({ "name": name, "ok": true, "detail": detail }),
        Err(error) => {
            json!({ "name": name, "ok": false, "detail": error.message, "code": error.code, "fix": error.next_step })
        }
    });
    let result = json!({ "healthy": is_healthy, "checks": entries.collect::<Vec<_>>() });
    printer.result("doctor", result, views::checks(&checks))?;
    Ok(if is_healthy { 0 } else { status::of(Code::Failed) })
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
        ExecEnd::Exited(0) => {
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
