//! `maia session turn`, `approval` and `transcript`.

use std::io::{self, Read as _};
use std::time::{Duration, Instant};

use maia_api::approval::{self, Answer, Approve, Deny};
use maia_api::transcript::{Excerpt, Read};
use maia_api::turn::{Cancel, Interrupt, MOST_PROMPT_BYTES, One, Queue, Send, Show, Shown, State, Wait};
use maia_api::{Changed, Code, Error, Request, Span, TurnId, session, word};
use serde_json::json;

use super::{Console, call, change_request};
use crate::Result;
use crate::arguments::Paging;
use crate::arguments::agent::{ApprovalCommand, CallingOff, Deciding, Transcript, TurnCommand, Which};
use crate::node::{Client, whereabouts};
use crate::print::views::agent::{self as views, Scribe};
use crate::print::views::session::brief as brief_session;
use crate::print::{Printer, emit, notice};

/// `message`, or else all of standard input if that is asked for.
pub(super) fn message(message: Option<String>, is_on_input: bool) -> Result<Option<String>> {
    if !is_on_input {
        return Ok(message);
    }
    let mut bytes = Vec::new();
    // More than the Node takes, so that it refuses the whole.
    io::stdin()
        .take(4 * MOST_PROMPT_BYTES as u64)
        .read_to_end(&mut bytes)
        .map_err(Error::during("read the message"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && bytes.len() <= MOST_PROMPT_BYTES {
        return Err(Error::invalid("the message is not UTF-8", "convert it, as with `iconv -t UTF-8`"));
    }
    Ok(Some(text.into()))
}

pub(super) fn turn(command: TurnCommand, console: Console) -> Result<()> {
    let brief = |changed: &Changed<One>| views::brief(&changed.result.turn);
    match command {
        TurnCommand::Send { session, message: text, prompt_stdin, wait, timeout, revision, changing } => {
            let message = message(text, prompt_stdin)?.unwrap_or_default();
            let input = Send { session, message, expected_revision: revision.expected_revision };
            let sent = call(change_request(input, whereabouts(), changing))?;
            if !wait {
                return console.printer.result::<Send>(&sent, |it| format!("{}\n", it.result.turn.id));
            }
            let shown = await_turn(sent.result.turn.id, timeout, console.printer)?;
            let result = json!({ "turn": shown.turn, "reply": shown.reply, "receipt": sent.receipt });
            console.printer.named("session.turn.send", result, || views::reply(&shown))
        }
        TurnCommand::Show { which: Which { turn, session }, include_content } => {
            console.read(Show { turn, session, include_content }, whereabouts(), views::shown)
        }
        TurnCommand::Wait { which: Which { turn, session }, timeout } => {
            let id =
                call(Request::new(Show { turn, session, include_content: false }, whereabouts()))?.turn.id;
            console.printer.result::<Wait>(&await_turn(id, timeout, console.printer)?, views::reply)
        }
        TurnCommand::Queue { reference, session } => console.read(
            Queue { session: reference.or(session).unwrap_or_default() },
            whereabouts(),
            views::queue,
        ),
        TurnCommand::Cancel(CallingOff { which: Which { turn, session }, revision, changing }) => console
            .change(
                Cancel { turn, session, expected_revision: revision.expected_revision },
                whereabouts(),
                changing,
                brief,
            ),
        TurnCommand::Interrupt(CallingOff { which: Which { turn, session }, revision, changing }) => console
            .change(
                Interrupt { turn, session, expected_revision: revision.expected_revision },
                whereabouts(),
                changing,
                brief,
            ),
    }
}

/// Fails unless it completes. Across a restart of the Node, the deadline stays the same.
fn await_turn(id: TurnId, timeout: Option<Span>, printer: Printer) -> Result<Shown> {
    let (began, mut client, mut told) = (Instant::now(), Client::default(), Vec::new());
    let shown = loop {
        let shown: Shown = client.call(|| {
            let timeout = timeout.map(|timeout| Span(timeout.0.saturating_sub(began.elapsed())));
            let or_approval_but = (printer == Printer::Text).then(|| told.clone());
            Request::new(Wait { turn: Some(id.to_string()), session: None, or_approval_but, timeout }, None)
        })?;
        if shown.turn.state.has_ended() {
            break shown;
        }
        let new = shown.approvals.iter().filter(|it| !told.contains(it));
        new.for_each(|it| notice(&format!("it waits for a person: maia session approval show {it}")));
        told = shown.approvals;
    };
    let (code, next_step) = match shown.turn.state {
        State::Completed => return Ok(shown),
        State::Unknown => (Code::OutcomeUnknown, "see what it did before you send it again"),
        _ => (Code::TurnFailed, "`maia session transcript` has what it did, and `logs` its errors"),
    };
    let error = Error::new(code, views::brief(&shown.turn).trim_end(), next_step).about(id);
    Err(shown.turn.reason.map(word).into_iter().fold(error, Error::about))
}

pub(super) fn approval(command: ApprovalCommand, console: Console) -> Result<()> {
    let decided = |changed: &Changed<approval::One>| views::decided(&changed.result.approval);
    match command {
        ApprovalCommand::List { session, all, paging: Paging { limit, after } } => {
            console.read(approval::List { session, all, limit, after }, whereabouts(), views::approvals)
        }
        ApprovalCommand::Show { approval } => {
            console.read(approval::Show { approval }, whereabouts(), |it| views::approval(&it.approval))
        }
        ApprovalCommand::Approve(Deciding { approval, digest, confirming }) => console.confirmed(
            approval.map(|approval| Approve { approval, digest }),
            whereabouts(),
            confirming,
            decided,
        ),
        ApprovalCommand::Deny { deciding: Deciding { approval, digest, confirming }, reason } => console
            .confirmed(
                approval.map(|approval| Deny { approval, digest, reason }),
                whereabouts(),
                confirming,
                decided,
            ),
        ApprovalCommand::Answer { deciding: Deciding { approval, digest, confirming }, text: answers } => {
            console.confirmed(
                approval.map(|approval| Answer { approval, digest, answers }),
                whereabouts(),
                confirming,
                decided,
            )
        }
    }
}

pub(super) fn transcript(
    Transcript { reference, follow, since }: Transcript,
    printer: Printer,
) -> Result<()> {
    /// Without `follow`, so that a busy Session cannot keep it going for ever.
    const MOST_REPLIES: usize = 1000;
    let (mut client, mut scribe, mut whole) = (Client::following(), Scribe::default(), None::<Excerpt>);
    let mut input = Read { session: reference.session, since, wait: None };
    for count in 1.. {
        let mut next: Excerpt = client.call(|| Request::new(input.clone(), whereabouts()))?;
        let is_last =
            if follow { next.ended && !next.has_more } else { !next.has_more || count == MOST_REPLIES };
        input = Read {
            session: next.session_id.to_string(),
            since: Some(next.offset),
            wait: follow.then_some(Span(Duration::from_hours(24))),
        };
        if printer == Printer::Json && !follow {
            // One result has one gap, before its items.
            if let Some(mut before) = whole.take().filter(|_| !next.has_gap) {
                before.items.append(&mut next.items);
                (next.items, next.has_gap) = (before.items, before.has_gap);
            }
            whole = Some(next);
        } else {
            (next.has_gap && printer == Printer::Text)
                .then(|| notice("what came before this is no longer kept"));
            printer.result::<Read>(&next, |it| scribe.write(&it.items))?;
        }
        if is_last {
            break;
        }
    }
    if let Some(whole) = whole {
        return printer.result::<Read>(&whole, |_| String::new());
    }
    emit(scribe.finish().as_bytes())?;
    if follow && printer == Printer::Text {
        let ended = call(Request::new(session::Show { session: input.session }, None))?.session;
        notice(&format!("{}; `maia session logs` has any errors", brief_session(&ended).trim_end()));
    }
    Ok(())
}
