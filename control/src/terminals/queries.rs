//! Listing terminals, reading them, and waiting on them.

use maia_api::session::{self, Listed, Logs, Output};
use maia_api::terminal::{List, Match, Read, Text, Wait, Waited};
use maia_api::{Code, Error, SessionId, Span};
use maia_supervisor_protocol::terminal::{Lines, Request};
use maia_terminal::Search;

use super::visit::{all_terminals, ask, await_answer, find, started};
use crate::service::Call;
use crate::sessions::Kept;
use crate::{Result, sessions};

const LONGEST_PATTERN: usize = 4096;

pub(crate) async fn list(call: &Call<'_>, List(input): List) -> Result<Listed> {
    Ok(Listed { active_elsewhere: 0, ..sessions::list_among(call, input, Some(all_terminals()))? })
}

pub(crate) async fn read(call: &Call<'_>, Read { terminal, after, tail, screen }: Read) -> Result<Text> {
    if screen && (after.is_some() || tail.is_some()) {
        return Err(Error::invalid("the screen is read whole", "leave out after and tail"));
    }
    let request = if screen { Request::Screen } else { Request::Read { after, tail } };
    ask(call.service, &find(call, &terminal)?, request, &[]).await
}

/// `None` at the time limit, or if the caller has gone.
async fn within<T>(
    call: &Call<'_>,
    limit: Option<Span>,
    work: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    tokio::select! {
        biased;
        done = work => done.map(Some),
        _ = call.connection().hang_up() => Ok(None),
        () = tokio::time::sleep(limit.map(|it| it.0).unwrap_or_default()), if limit.is_some() => Ok(None),
    }
}

pub(crate) async fn wait(
    call: &Call<'_>,
    Wait { terminal, pattern, after, exit, timeout }: Wait,
) -> Result<Waited> {
    let (service, id) = (call.service, find(call, &terminal)?.session.id);
    let pattern = match pattern {
        None if exit && after.is_none() => {
            let ended =
                sessions::wait(call, session::Wait { session: id.to_string(), until: None, timeout }).await?;
            return Ok(Waited { session: ended.session, found: None });
        }
        Some(pattern) if pattern.len() > LONGEST_PATTERN => {
            return Err(Error::invalid(
                format!("the pattern is longer than {LONGEST_PATTERN} bytes"),
                "shorten it",
            ));
        }
        Some(pattern) if !exit => Search::new(&pattern, after).map(|_| pattern)?,
        _ => {
            return Err(Error::invalid(
                "it can wait for a match or for the exit",
                "give one of them, and after only with a match",
            ));
        }
    };
    let request = |waits| Request::Wait { pattern: pattern.clone(), after, waits };
    let awaited = async {
        await_answer::<Option<Match>>(service, &started(service, id).await?, request(true), &[]).await
    };
    let (found, has_ended) = match within(call, timeout, awaited).await? {
        Some(found) => (found, true),
        // What was there already counts, however short the time.
        None => (ask(service, &service.store.get(id)?, request(false), &[]).await.unwrap_or(None), false),
    };
    let (code, message, next_step) = match found {
        Some(_) => return Ok(Waited { session: service.store.get::<Kept>(id)?.session, found }),
        None if has_ended => {
            (Code::Failed, "has ended, and printed no match", "`maia terminal read` has what it printed")
        }
        None => (
            Code::TimedOut,
            "has not yet printed a match",
            "wait longer, or look with `maia terminal read --screen`",
        ),
    };
    Err(Error::new(code, format!("{id} {message}"), next_step).about(id))
}

/// `session logs`: the last run's lines, once each is final.
pub(crate) async fn logs(
    call: &Call<'_>,
    id: SessionId,
    Logs { since, tail, wait, .. }: Logs,
) -> Result<Output> {
    let (service, request) = (call.service, |waits| Request::Lines { since, tail, waits });
    let awaited =
        async { await_answer::<Lines>(service, &started(service, id).await?, request(true), &[]).await };
    let lines = if wait.is_some() && tail.is_none() { within(call, wait, awaited).await? } else { None };
    let kept: Kept = service.store.get(id)?;
    let Lines { text, offset, written, has_gap, has_ended } = match lines {
        Some(lines) => lines,
        None if kept.sandbox.is_none() => {
            Lines { has_ended: kept.session.state.has_ended(), ..Lines::default() }
        }
        None => ask(service, &kept, request(false), &[]).await?,
    };
    let gap = if has_gap { (offset - text.len() as u64).saturating_sub(since.unwrap_or(0)) } else { 0 };
    Ok(Output { session_id: id, text, base64: None, gap, offset, written, ended: has_ended, lost: 0 })
}
