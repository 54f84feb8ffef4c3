use std::io::{self, IsTerminal, Read as _};
use std::os::unix::ffi::OsStringExt;
use std::time::Instant;

use maia_api::session::{self, Session, State};
use maia_api::terminal::{
    Close, Create, Input, List, MOST_INPUT_BYTES, Read, Resize, Role, Signal, Size, Text, Wait, Waited, Write,
};
use maia_api::{Code, Error, Request, Span};
use maia_plan::Bytes;

use super::session::created;
use super::{Console, agent, call, change_request, follow};
use crate::Result;
use crate::arguments::agent::Transcript;
use crate::arguments::session::{Entry, Logs, Reference, Target};
use crate::arguments::terminal::{Attach, Dimensions, InputCommand, TerminalCommand, Typed};
use crate::attach::{Seat, size_of};
use crate::node::{Client, caller, whereabouts};
use crate::print::{Printer, emit, notice, views};

/// Returns the exit status.
pub(super) fn run(command: TerminalCommand, console: Console) -> Result<u8> {
    let split = |it: Target| (it.reference.session, it.revision.expected_revision, it.changing);
    match command {
        TerminalCommand::Create {
            entry: Entry { title, label, queue },
            size,
            attach,
            leaving,
            command,
            changing,
            policy,
        } => {
            let seat = attach.then(|| Seat::take(leaving.detach_key, console.printer)).transpose()?;
            let own = size_of(io::stdin()).map(Size::bounded);
            let (columns, rows) = (size.columns, size.rows);
            // A retry may come from a window of another size, and must be the same input.
            let own = own.filter(|_| changing.command_id.is_none());
            let (columns, rows) = (columns.or(own.map(|it| it.columns)), rows.or(own.map(|it| it.rows)));
            let (arguments, labels) = (command.into_iter().map(Bytes).collect(), label.into_iter().collect());
            let input = Create { arguments, policy: (*policy).into(), columns, rows, queue, title, labels };
            let made = call(change_request(input, Some(caller()?), changing))?;
            console.printer.result::<Create>(&made, |it| created(&it.result.session))?;
            return seat.map_or(Ok(0), |seat| attach_new(seat, &made.result.session));
        }
        TerminalCommand::List(listing) => {
            console.read(List(listing.into()), whereabouts(), views::session::listed)
        }
        TerminalCommand::Attach(asked) => return attach(asked, console),
        TerminalCommand::Read { reference, screen, tail, after } => {
            read(Read { terminal: reference.session, after, tail, screen }, console.printer)
        }
        TerminalCommand::Wait { reference, pattern, exit, timeout, after } => {
            let waited = wait(Wait { terminal: reference.session, pattern, after, exit, timeout })?;
            console.printer.result::<Wait>(&waited, |it| match &it.found {
                Some(found) => format!("{}\n", found.line),
                None => views::session::brief(&it.session),
            })
        }
        TerminalCommand::Input(InputCommand::Write { target, typed: Typed(typed), input_stdin }) => {
            let (terminal, expected_revision, changing) = split(target);
            let input = if input_stdin { vec![piped_input()?] } else { typed };
            console.change(Write { terminal, input, expected_revision }, whereabouts(), changing, |_| {
                String::new()
            })
        }
        TerminalCommand::Resize { target, size: Dimensions { columns, rows } } => {
            let (terminal, expected_revision, changing) = split(target);
            console.change(
                Resize { terminal, columns, rows, expected_revision },
                whereabouts(),
                changing,
                |it| format!("{} is now {}\n", it.result.session_id, it.result.screen.size),
            )
        }
        TerminalCommand::Signal { target, name, signal } => {
            let ((terminal, expected_revision, changing), signal) =
                (split(target), name.or(signal).unwrap_or_default());
            console.change(Signal { terminal, signal, expected_revision }, whereabouts(), changing, |_| {
                String::new()
            })
        }
        TerminalCommand::Close { target, grace } => {
            let (terminal, expected_revision, changing) = split(target);
            console.change(Close { terminal, grace, expected_revision }, whereabouts(), changing, |it| {
                views::session::brief(&it.result.session)
            })
        }
    }
    .map(|()| 0)
}

fn attach(Attach { terminal, read_only, takeover, leaving }: Attach, console: Console) -> Result<u8> {
    let role = match (read_only, takeover) {
        (true, _) => Role::Viewer,
        (_, true) => Role::Takeover,
        _ => Role::Either,
    };
    Seat::take(leaving.detach_key, console.printer)?.attach(terminal, role)
}

/// A program that has ended by then is shown as text.
fn attach_new(seat: Seat, session: &Session) -> Result<u8> {
    let until =
        |until| super::session::wait(session::Wait { session: session.id.to_string(), until, timeout: None });
    if session.state == State::Queued {
        until(Some(State::Running))?;
    }
    match seat.attach(session.id.to_string(), Role::Either) {
        Err(error) if error.code == Code::WrongState => {
            read(
                Read { terminal: session.id.to_string(), after: None, tail: None, screen: false },
                Printer::Text,
            )?;
            Ok(super::session::status_of(&until(None)?.session))
        }
        attached => attached,
    }
}

pub(super) fn attach_or_follow(asked: Attach, console: Console) -> Result<u8> {
    let shown = call(Request::new(session::Show { session: asked.terminal.clone() }, whereabouts()));
    let Some(other) = shown.ok().filter(|it| it.session.terminal.is_none()) else {
        return attach(asked, console);
    };
    let reference = Reference { session: other.session.id.to_string() };
    // The newest terminal, if one runs, even where another Session is newer.
    match (asked.terminal == "last").then(|| attach(asked, console)) {
        Some(Err(error))
            if other.session.mode == session::Mode::Background
                && matches!(error.code, Code::NotFound | Code::WrongState | Code::InvalidInput) => {}
        Some(attached) => return attached,
        None => {}
    }
    if other.session.agent.is_some() {
        return agent::transcript(Transcript { reference, follow: true, since: None }, console.printer)
            .map(|()| 0);
    }
    follow::logs(Logs { reference, follow: true, tail: None, since: None }, console.printer).map(|()| 0)
}

/// As far as the text went at first, or a busy program would keep it going for ever.
fn read(mut input: Read, printer: Printer) -> Result<()> {
    const MOST_REPLIES: usize = 9;
    let (mut client, mut whole) = (Client::default(), None::<Text>);
    for _ in 0..MOST_REPLIES {
        let mut next: Text = client.call(|| Request::new(input.clone(), whereabouts()))?;
        // One result has one gap, before its text.
        if let Some(before) = whole.filter(|_| next.gap.is_none()) {
            (next.text, next.gap) = (before.text + &next.text, before.gap);
        }
        input = Read {
            terminal: next.session_id.to_string(),
            after: Some(next.cursor),
            tail: None,
            screen: false,
        };
        let has_more = next.has_more;
        whole = Some(next);
        if !has_more {
            break;
        }
    }
    let whole = whole.expect("there has been a reply");
    if printer == Printer::Json {
        return printer.result::<Read>(&whole, |_| String::new());
    }
    whole
        .gap
        .inspect(|gap| notice(&format!("the text before {} is no longer kept", gap.oldest_available_cursor)));
    let is_unfinished = !whole.text.is_empty() && !whole.text.ends_with('\n') && io::stdout().is_terminal();
    emit((whole.text + if is_unfinished { "\n" } else { "" }).as_bytes())
}

/// Across a restart of the Node, the terminal and the deadline stay the same.
fn wait(input: Wait) -> Result<Waited> {
    let (began, mut client) = (Instant::now(), Client::default());
    let look = Read { terminal: input.terminal.clone(), after: None, tail: Some(0), screen: false };
    let found = client
        .call::<_, Text>(|| Request::new(look.clone(), whereabouts()))
        .map(|it| it.session_id.to_string());
    let terminal =
        found.or_else(|error| error.ids.first().filter(|_| error.ids.len() == 1).cloned().ok_or(error))?;
    client.call(|| {
        let timeout = input.timeout.map(|timeout| Span(timeout.0.saturating_sub(began.elapsed())));
        Request::new(Wait { terminal: terminal.clone(), timeout, ..input.clone() }, None)
    })
}

fn piped_input() -> Result<Input> {
    let mut bytes = Vec::new();
    // One more than the Node takes, so that it refuses the whole.
    io::stdin()
        .take(MOST_INPUT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(Error::during("read the input"))?;
    Ok(Input::Text(Bytes(OsStringExt::from_vec(bytes))))
}
