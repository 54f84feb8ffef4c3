//! How a terminal's launch differs from any other.

use maia_api::session::{self, One};
use maia_api::terminal::{Create, Size};
use maia_api::{Caller, Error};
use maia_plan::Bytes;
use maia_supervisor_protocol::terminal::Opening;
use nix::unistd::{Uid, User};

use crate::change::Change;
use crate::{Result, sessions};

/// They describe the caller's terminal, and this one will be attached from others.
const FOREIGN_VARIABLES: [&str; 3] = ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"];
const KIND: &str = "xterm-256color";
const SHELLS: [&str; 12] =
    ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "nu", "tcsh", "yash", "zsh"];

pub(crate) async fn create(change: &Change<'_>, input: Create) -> Result<One> {
    let Create { mut arguments, policy, columns, rows, queue, title, labels } = input;
    let size = check_size(columns, rows)?;
    if arguments.is_empty() {
        arguments.push(shell_of(&change.caller()?));
    }
    sessions::create_as(
        change,
        session::Create { arguments, policy, queue, title, labels, ..Default::default() },
        sessions::Making { terminal: Some(size), ..Default::default() },
    )
    .await
}

pub(super) fn check_size(columns: Option<u16>, rows: Option<u16>) -> Result<Size> {
    let size =
        Size { columns: columns.unwrap_or(Size::USUAL.columns), rows: rows.unwrap_or(Size::USUAL.rows) };
    let (least, most) = (Size::LEAST, Size::MOST);
    let next_step = format!(
        "give {} to {} columns, and {} to {} rows",
        least.columns, most.columns, least.rows, most.rows
    );
    if size == size.bounded() {
        Ok(size)
    } else {
        Err(Error::invalid("a terminal cannot have that size", next_step))
    }
}

fn shell_of(caller: &Caller) -> Bytes {
    let of_account = || Some(User::from_uid(Uid::effective()).ok()??.shell).filter(|it| it.is_absolute());
    caller.path("SHELL").map(Into::into).or_else(of_account).map_or("/bin/sh".into(), Bytes::from)
}

pub(crate) fn describe_terminal(caller: &mut Caller) {
    caller.environment.retain(|(name, _)| !FOREIGN_VARIABLES.iter().any(|it| name.0 == *it));
    caller.environment.push(("TERM".into(), KIND.into()));
}

pub(crate) fn opening(size: Size, arguments: &[Bytes]) -> Opening {
    let is_shell = arguments.split_first().is_some_and(|(program, rest)| {
        SHELLS.iter().any(|name| program.as_path().ends_with(name))
            && rest.iter().all(|argument| argument.as_encoded_bytes().starts_with(b"-"))
    });
    Opening { size, is_shell }
}
