//! Acting on a terminal.

use std::os::fd::AsFd;

use maia_api::session::{One, Stop};
use maia_api::terminal::{Attach, Close, MOST_INPUT_BYTES, Resize, Signal, Steered, Write, has_ended};
use maia_api::{Code, Error};
use maia_supervisor_protocol::Done;
use maia_supervisor_protocol::terminal::{Action, Request};
use maia_terminal::Keyboard;
use nix::sys::signal::Signal as Number;

use super::opening::check_size;
use super::roster::dismiss;
use super::visit::{ask, find, newest_running};
use crate::change::Change;
use crate::receipts::Draft;
use crate::sessions::Kept;
use crate::store::Durability;
use crate::{Result, sessions, text};

fn target(change: &Change, reference: &str, expected_revision: Option<u64>) -> Result<Kept> {
    sessions::target_by(|| find(change, reference), change, expected_revision)
}

fn running(change: &Change, reference: &str, expected_revision: Option<u64>) -> Result<Kept> {
    let kept = target(change, reference, expected_revision)?;
    if kept.session.state.has_ended() && change.earlier().is_none() {
        return Err(has_ended(kept.session.id));
    }
    Ok(kept)
}

/// The keeper knows the receipt of each change that it has made, so a retry never acts twice.
async fn steer(change: &Change<'_>, kept: Kept, action: Action) -> Result<Steered> {
    if change.earlier().is_none() && kept.sandbox.is_some() {
        change.commit(|_| Ok(()))?;
    }
    let receipt = change.receipt().map(|receipt| &receipt.body);
    if change.earlier().is_some()
        && receipt.zip(kept.session.started_at).is_some_and(|(receipt, started)| receipt.time < started)
    {
        let message = "the terminal has been started again since this command was first given";
        return Err(Error::new(Code::WrongState, message, "use a new command ID"));
    }
    let receipt = receipt.map(|it| it.id.to_string()).unwrap_or_default();
    ask(change.service, &kept, Request::Steer { receipt, action }, &[]).await
}

pub(crate) async fn write(
    change: &Change<'_>,
    Write { terminal, input, expected_revision }: Write,
) -> Result<Steered> {
    let kept = running(change, &terminal, expected_revision)?;
    match Keyboard::default().encode(&input)?.len() {
        0 => Err(Error::invalid("there is nothing to type", "give some text or keys")),
        1..=MOST_INPUT_BYTES => steer(change, kept, Action::Write(input)).await,
        _ => Err(Error::new(
            Code::RequestTooLarge,
            format!("that is more than {MOST_INPUT_BYTES} bytes"),
            "send it in parts",
        )),
    }
}

pub(crate) async fn resize(
    change: &Change<'_>,
    Resize { terminal, columns, rows, expected_revision }: Resize,
) -> Result<Steered> {
    let kept = running(change, &terminal, expected_revision)?;
    if columns.or(rows).is_none() {
        return Err(Error::invalid("there is nothing to change", "give --columns or --rows"));
    }
    check_size(columns, rows)?;
    steer(change, kept, Action::Resize { columns, rows }).await
}

pub(crate) async fn signal(
    change: &Change<'_>,
    Signal { terminal, signal, expected_revision }: Signal,
) -> Result<Steered> {
    let kept = running(change, &terminal, expected_revision)?;
    let name = signal.trim().to_uppercase();
    let number = match name.trim_start_matches("SIG") {
        "HANGUP" => Ok(Number::SIGHUP),
        "INTERRUPT" => Ok(Number::SIGINT),
        "TERMINATE" => Ok(Number::SIGTERM),
        name => name.parse::<i32>().map_or_else(|_| format!("SIG{name}").parse(), Number::try_from),
    };
    let unknown = |_| {
        let message = format!("there is no signal {:?}", &signal[..signal.floor_char_boundary(40)]);
        Error::invalid(
            message,
            "write hangup, interrupt or terminate, or the name or number of a signal from 1 to 31",
        )
    };
    steer(change, kept, Action::Signal(number.map_err(unknown)? as i32)).await
}

pub(crate) async fn close(
    change: &Change<'_>,
    Close { terminal, grace, expected_revision }: Close,
) -> Result<One> {
    let id = target(change, &terminal, expected_revision)?.session.id;
    let stopped = sessions::stop(change, Stop { session: id.to_string(), grace, expected_revision }).await?;
    if stopped.session.state.has_ended() {
        dismiss(change.service, |session| session == id).await;
    }
    Ok(stopped)
}

pub(crate) async fn attach(
    change: &Change<'_>,
    Attach { terminal, role, size, detach_key }: Attach,
) -> Result<()> {
    let terminal =
        newest_running(change)?.filter(|_| terminal == "last").map_or(terminal, |id| id.to_string());
    let (service, kept) = (change.service, running(change, &terminal, None)?);
    text::check_name("the detach key", &detach_key)?;
    let passed = change.connection().channel.borrow_mut().take_descriptors();
    let [device] = &passed[..] else {
        return Err(Error::invalid("the request is incomplete", "send one descriptor, to draw on"));
    };
    let connection = change.connection().share().map_err(Error::during("pass on the connection"))?;
    let request = Request::Attach { role, size, detach_key };
    ask::<Done>(service, &kept, request, &[connection.as_fd(), device.as_fd()]).await?;
    // Even a full disk must not keep a person from their terminal.
    let _ = service
        .write(Durability::Written, |store| change.draft.issue(store, Some(change.target()), Draft::OK));
    Ok(())
}
