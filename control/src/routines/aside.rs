//! The commands that run beside a fire's Session: its gate, and the one for failures. They have the Routine's policy,
//! and are no Sessions.

use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

use maia_api::exec::End;
use maia_api::routine::{Fire, Routine};
use maia_api::{Code, Error, Span};
use maia_plan::Bytes;
use maia_policy_compiler::{Effect, Flags, Report};
use maia_supervisor_protocol::{Foreseen, Request, Work};

use super::record::Terms;
use crate::piped::{self, Piped};
use crate::service::Service;
use crate::store::json;
use crate::{Result, accounts, holds, sessions};

const LONGEST: Duration = Duration::from_mins(5);
const MOST_BYTES: usize = 256 << 10;
/// Of what a command that failed has said.
const SHOWN_BYTES: usize = 1000;

/// What it printed, unless that is only white space.
pub(super) async fn open_gate(
    service: &'static Service,
    routine: &Routine,
    terms: &Terms,
    command: &str,
) -> Result<Option<Bytes>> {
    let ran = run(service, routine, terms, command, &[]).await?;
    let is_empty = ran.output.trim_ascii().is_empty();
    match ran.end {
        // As grep does when it finds nothing.
        End::Exited(1) if is_empty && ran.complaint.is_empty() => Ok(None),
        _ => check("the gate", ran).map(|output| (!is_empty).then_some(output)),
    }
}

pub(super) async fn report(
    service: &'static Service,
    routine: &Routine,
    terms: &Terms,
    command: &str,
    fire: &Fire,
) -> Result<()> {
    let mut record = serde_json::json!(fire);
    record["routineName"] = routine.name.clone().into();
    check("the command", run(service, routine, terms, command, (json(&record) + "\n").as_bytes()).await?)
        .map(drop)
}

fn check(what: &str, Piped { end, output, complaint }: Piped) -> Result<Bytes> {
    let how = match end {
        _ if output.len() > MOST_BYTES => format!("printed more than {} KiB", MOST_BYTES >> 10),
        End::Exited(0) => return Ok(std::ffi::OsString::from_vec(output).into()),
        End::Exited(status) => format!("exited with status {status}"),
        End::Signalled(signal) => format!("was killed by signal {signal}"),
        End::TimedOut => "reached its time limit".into(),
    };
    let said = String::from_utf8_lossy(complaint.trim_ascii());
    let said = &said[said.ceil_char_boundary(said.len().saturating_sub(SHOWN_BYTES))..];
    let message = format!("{what} {how}{}{said}", if said.is_empty() { "" } else { ": " });
    Err(Error::new(
        Code::Failed,
        message,
        "try it with `maia exec` and the Routine's flags, and `--read .` if it has a worktree",
    ))
}

async fn run(
    service: &'static Service,
    routine: &Routine,
    terms: &Terms,
    command: &str,
    input: &[u8],
) -> Result<Piped> {
    let Terms { session, caller, place } = terms;
    let folders = [&caller.folder, &place.project];
    holds::check(service, &folders)?;
    let mut flags = Flags {
        timeout: Some(Span(routine.time_limit.0.min(LONGEST)).to_string()),
        publish: Vec::new(),
        connection: None,
        role: None,
        ..session.policy.clone()
    };
    // The Session cannot write to the checkout either.
    flags.read.extend(routine.base.as_ref().map(|_| place.workspace.clone()));
    let Foreseen { resolved, account, .. } =
        service.supervisor.ask(Request::Resolve(caller.clone(), flags.clone())).await?;
    let policy: Report = service.store.parse(&resolved.policy)?;
    let writable = policy.filesystem.iter().filter(|it| matches!(it.access, Effect::Write | Effect::Git));
    let in_checkout =
        writable.filter(|it| routine.base.is_some() && Path::new(&it.path).starts_with(&policy.workspace));
    flags.read.extend(in_checkout.map(|it| Bytes::from(&it.path)));
    // A profile can name one.
    let seat = account.map(|it| accounts::Seat::take(service, accounts::id_of(&it.id)?)).transpose()?;
    let seat_id = seat.as_ref().map(|it| it.connection.to_string());
    let work = Work::Session { flags: flags.into(), is_recorded: true, seat: seat_id, busy: Vec::new() };
    let arguments = ["/bin/sh", "-c", command].map(Bytes::from).into();
    let is_stopped = || service.live.holds.borrow().iter().any(|it| it.stop && holds::covers(it, &folders));
    let started = piped::start(service, caller, work, arguments).await?;
    let ran = tokio::select! {
        ran = started.finish(input, MOST_BYTES as u64 + 1) => ran,
        _ = service.wait_for(None, || Ok(is_stopped().then_some(()))) => Err(holds::check(service, &folders).expect_err("a hold covers it")),
    };
    sessions::survey(service, &place.workspace, policy).await.and(ran)
}
