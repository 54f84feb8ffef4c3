//! An executor's transcript: a ring like the output's, with an item on each line. Its readers pull.

use std::io;

use maia_api::transcript::{Excerpt, Item, Read};
use maia_api::{Code, Error, SessionId};
use maia_supervisor_protocol::output;
use maia_supervisor_protocol::visit::Request;
use tokio::time::{Instant, sleep_until};

use super::turns::find_executor;
use crate::Result;
use crate::service::{Call, Service};
use crate::sessions::{Keeper, Kept, Log};

/// The second holds the longest item.
const REPLY_BYTES: [usize; 2] = [128 << 10, 4 << 20];

fn items(lines: &[u8]) -> impl Iterator<Item = Item> {
    // A line that was cut, by the ring or by a full disk, is no item.
    lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice)
}

/// The items that bear on the records.
pub(super) fn facts(service: &Service, id: SessionId) -> io::Result<Vec<Item>> {
    let all = Log::Transcript.open(service, id)?.map(|it| it.read(0, usize::MAX)).transpose()?;
    let is_fact = |item: &Item| matches!(item, Item::Conversation { .. } | Item::TurnEnded(_));
    Ok(all.iter().flat_map(|it| items(&it.bytes)).filter(is_fact).collect())
}

/// Also returns how much has been written.
fn read(service: &Service, session_id: SessionId, since: u64, ended: bool) -> io::Result<(Excerpt, u64)> {
    let mut excerpt =
        Excerpt { session_id, items: Vec::new(), offset: since, has_more: false, has_gap: false, ended };
    let Some(file) = Log::Transcript.open(service, session_id)? else { return Ok((excerpt, 0)) };
    let mut found = file.read(since, REPLY_BYTES[0])?;
    if !found.bytes.contains(&b'\n') && found.bytes.len() == REPLY_BYTES[0] {
        found = file.read(since, REPLY_BYTES[1])?;
    }
    let output::Excerpt { start, bytes, written } = found;
    let length = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    for item in items(&bytes[..length]) {
        match (excerpt.items.last_mut(), item) {
            (Some(Item::Text { text }), Item::Text { text: more })
            | (Some(Item::Thought { text }), Item::Thought { text: more }) => text.push_str(&more),
            (_, item) => excerpt.items.push(item),
        }
    }
    (excerpt.offset, excerpt.has_gap) = (start + length as u64, start > since);
    excerpt.has_more = length > 0 && start + (bytes.len() as u64) < written;
    Ok((excerpt, written))
}

pub(crate) async fn transcript(call: &Call<'_>, input: Read) -> Result<Excerpt> {
    let (service, mut session) = (call.service, find_executor(call, &input.session)?.session);
    let (id, since) = (session.id, input.since.unwrap_or(0));
    let deadline = Instant::now() + input.wait.map(|it| it.0).unwrap_or_default();
    loop {
        // Each keeper has its own bell, so that one Session's words wake no reader of another's.
        let keeper = Keeper::of(service, id);
        let news = keeper.as_ref().map_or(&service.live.changed, |it| &it.line.news).notified();
        let (excerpt, written) = read(service, id, since, session.state.has_ended())
            .map_err(Error::during("read the transcript"))?;
        if since > written {
            return Err(Error::new(
                Code::InvalidInput,
                format!("the transcript of {id} has only {written} bytes"),
                "pass an offset that was given",
            ));
        }
        if excerpt.offset > since || excerpt.ended || deadline <= Instant::now() {
            return Ok(excerpt);
        }
        keeper
            .iter()
            .filter(|it| !it.line.is_followed.replace(true))
            .for_each(|it| it.tell(&Request::FollowTranscript(written)));
        tokio::select! {
            () = news => {}
            () = sleep_until(deadline) => {}
            _ = call.connection().hang_up() => return Ok(excerpt),
        }
        if keeper.as_ref().is_none_or(|it| it.sandbox().is_none()) {
            session = service.store.get::<Kept>(id)?.session;
        }
    }
}
