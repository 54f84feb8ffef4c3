//! Sessions' output files. Control reads them as bytes, and its readers pull, so a slow one delays no Session.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use maia_api::session::{Logs, Mode, Output};
use maia_api::{Code, Error, SessionId};
use maia_supervisor_protocol::output::{Excerpt, OutputFile};
use tokio::time::Instant;

use super::keeper::Keeper;
use super::queries::find;
use super::record::Kept;
use crate::service::{Call, Service};
use crate::{Result, terminals};

const REPLY_BYTES: usize = 1 << 20;
const SEARCH_BYTES: u64 = 64 << 10;

/// A Session's files, each a ring.
#[derive(Clone, Copy)]
pub(crate) enum Log {
    Output,
    Transcript,
}

impl Log {
    pub(super) fn path(self, service: &Service, id: SessionId) -> PathBuf {
        service.node.home.outputs().join(match self {
            Self::Output => id.to_string(),
            Self::Transcript => format!("{id}.transcript"),
        })
    }

    /// `None` if no keeper can have written to it.
    pub(crate) fn open(self, service: &Service, id: SessionId) -> io::Result<Option<OutputFile>> {
        match File::open(self.path(service, id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(file) if file.metadata()?.len() == 0 => Ok(None),
            opened => OutputFile::open(opened?).map(Some),
        }
    }

    /// For a keeper to write to.
    pub(super) fn ensure(self, service: &Service, id: SessionId) -> Result<OwnedFd> {
        let path = self.path(service, id);
        let ensure = || {
            let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            let is_new = file.metadata()?.len() == 0;
            let output = if is_new {
                OutputFile::create(file, service.node.settings.max_output_bytes)
            } else {
                OutputFile::open(file)
            };
            io::Result::Ok(output?.into())
        };
        ensure().map_err(Error::during(format_args!("write {}", path.display())))
    }
}

pub(crate) async fn logs(call: &Call<'_>, input: Logs) -> Result<Output> {
    let (service, session) = (call.service, find(call, &input.session)?.session);
    if session.terminal.is_some() {
        return terminals::logs(call, session.id, input).await;
    }
    let (id, path) = (session.id, Log::Output.path(service, session.id));
    let failed = || Error::during(format!("read {}", path.display()));
    if session.mode == Mode::Foreground {
        let message = format!("{id} was run by `maia exec`, whose output goes to its caller and is not kept");
        return Err(Error::new(
            Code::WrongState,
            message,
            "use `maia session create` for output that is kept",
        ));
    }
    let output = Log::Output.open(service, id).map_err(failed())?;
    if output.is_none() && session.started_at.is_some() {
        return Err(Error::new(
            Code::NotFound,
            format!("the output of {id} has been deleted"),
            "nothing can bring it back",
        ));
    }
    let tail = input
        .tail
        .zip(output)
        .map(|(lines, output)| start_of_tail(&output, lines))
        .transpose()
        .map_err(failed())?;
    let since = input.since.max(tail).unwrap_or(0);

    let read = || {
        // The state first: what is read after an end is all there will be.
        let Kept { session, losses, .. } = service.store.get(id)?;
        let excerpt =
            Log::Output.open(service, id).and_then(|it| it.map(|it| it.read(since, REPLY_BYTES)).transpose());
        let nothing = Excerpt { start: 0, bytes: Vec::new(), written: 0 };
        let Excerpt { start, mut bytes, written } = excerpt.map_err(failed())?.unwrap_or(nothing);
        if since > written {
            return Err(Error::invalid(
                format!("{id} has written only {written} bytes"),
                "pass an offset that was given",
            ));
        }
        let is_last = session.state.has_ended() && start + bytes.len() as u64 == written;
        // A character that is cut in two is left for the next reply.
        if let Err(error) = str::from_utf8(&bytes)
            && (error.error_len().is_none() && error.valid_up_to() > 0 && !is_last)
        {
            bytes.truncate(error.valid_up_to());
        }
        let (offset, (text, base64)) = (start + bytes.len() as u64, Output::spell(bytes));
        let losses = losses.into_iter().chain(session.end.map(|end| (written, end.lost_output_bytes)));
        let lost =
            losses.filter(|(at, _)| since <= *at && (*at < offset || is_last)).map(|(_, lost)| lost).sum();
        let ended = session.state.has_ended();
        Ok(Output { session_id: id, text, base64, gap: start - since, offset, written, ended, lost })
    };
    let Some(wait) = input.wait else { return read() };
    let look = || {
        let found = Some(read()?).filter(|output| output.offset > since || output.ended);
        Keeper::of(service, id).filter(|_| found.is_none()).inspect(|keeper| keeper.follow(since));
        Ok(found)
    };
    call.wait_for(Some(Instant::now() + wait.0), look).await?.map_or_else(read, Ok)
}

/// The offset of the last `lines` lines, or 0 if fewer are kept.
fn start_of_tail(output: &OutputFile, lines: u32) -> io::Result<u64> {
    let written = output.written()?;
    let Some(mut left) = lines.checked_sub(1) else { return Ok(written) };
    // The last line's own newline does not count.
    let mut end = written.saturating_sub(1);
    while end > 0 {
        let from = end.saturating_sub(SEARCH_BYTES);
        let Excerpt { start, bytes, .. } = output.read(from, (end - from) as usize)?;
        let offsets = bytes.iter().enumerate().map(|(index, byte)| (start + index as u64, *byte)).rev();
        for (offset, _) in offsets.filter(|(offset, byte)| *byte == b'\n' && *offset < end) {
            let Some(fewer) = left.checked_sub(1) else { return Ok(offset + 1) };
            left = fewer;
        }
        end = if start > from { 0 } else { from };
    }
    Ok(0)
}
