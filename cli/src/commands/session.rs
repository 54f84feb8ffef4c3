use std::io::IsTerminal;
use std::time::Instant;

use maia_api::audit::Audit;
use maia_api::project::ShowGuard;
use maia_api::resources::Observe;
use maia_api::session::{
    Archive, Create, List, One, Pause, Reason, Rename, Resume, Session, Show, Start, Stop, Unpause, Update,
    Wait,
};
use maia_api::{Code, Error, Request, Span, denial, network, work};
use maia_plan::Bytes;
use maia_plan::agent::Role;

use super::{Console, agent, call, follow, foreground};
use crate::Result;
use crate::arguments::Paging;
use crate::arguments::agent::Executing;
use crate::arguments::policy::Limits;
use crate::arguments::session::{
    Again, Consequential, Entry, Hosts, Listing, Reference, SessionCommand, Target,
};
use crate::node::{Client, caller, whereabouts};
use crate::print::{Printer, emit, notice, status, views};

/// Returns the exit status.
pub(super) fn run(command: SessionCommand, console: Console) -> Result<u8> {
    let split = |it: Target| (it.reference.session, it.revision.expected_revision, it.changing);
    let brief = |changed: &maia_api::Changed<One>| views::session::brief(&changed.result.session);
    match command {
        SessionCommand::Create {
            entry: Entry { title, label, queue },
            executing,
            command,
            changing,
            policy,
        } => {
            let Executing { executor, model, message, prompt_stdin } = executing;
            let arguments = command.into_iter().map(Bytes).collect();
            let input = Create {
                arguments,
                executor,
                model,
                message: agent::message(message, prompt_stdin)?,
                policy: (*policy).into(),
                title,
                labels: label.into_iter().collect(),
                queue,
            };
            console.change(input, Some(caller()?), changing, |it| created(&it.result.session))
        }
        SessionCommand::List(listing) => list(listing, console),
        SessionCommand::Show(Reference { session }) => {
            console.read(Show { session }, whereabouts(), views::session::shown)
        }
        SessionCommand::Wait { reference, until, timeout, exit_status } => {
            let ended = wait(Wait { session: reference.session, until, timeout })?;
            console.printer.result::<Wait>(&ended, |it| views::session::brief(&it.session))?;
            return Ok(if exit_status { status_of(&ended.session) } else { 0 });
        }
        SessionCommand::Logs(logs) => follow::logs(logs, console.printer),
        SessionCommand::Transcript(asked) => agent::transcript(asked, console.printer),
        SessionCommand::Turn(command) => agent::turn(command, console),
        SessionCommand::Approval(command) => agent::approval(command, console),
        SessionCommand::Attach(asked) => return super::terminal::attach_or_follow(asked, console),
        SessionCommand::Exec { reference, command } => {
            return foreground::enter(reference.session, command, console);
        }
        SessionCommand::Stop { target, grace } => {
            let (session, expected_revision, changing) = split(target);
            console.change(Stop { session, grace, expected_revision }, whereabouts(), changing, brief)
        }
        SessionCommand::Start(Again { target, queue }) => {
            let (session, expected_revision, changing) = split(target);
            console.change(Start { session, queue, expected_revision }, Some(caller()?), changing, brief)
        }
        SessionCommand::Resume(Again { target, queue }) => {
            let (session, expected_revision, changing) = split(target);
            console.change(Resume { session, queue, expected_revision }, Some(caller()?), changing, brief)
        }
        SessionCommand::Pause(target) => {
            let (session, expected_revision, changing) = split(target);
            console.change(Pause { session, expected_revision }, whereabouts(), changing, brief)
        }
        SessionCommand::Unpause(target) => {
            let (session, expected_revision, changing) = split(target);
            console.change(Unpause { session, expected_revision }, whereabouts(), changing, brief)
        }
        SessionCommand::Update { target, limits: Limits { memory, cpus, processes, timeout } } => {
            let (session, expected_revision, changing) = split(target);
            let input = Update { session, memory, cpus, processes, timeout, expected_revision };
            console.change(input, whereabouts(), changing, |it| views::session::updated(&it.result.session))
        }
        SessionCommand::Audit(Reference { session }) => {
            console.read(Audit { session }, whereabouts(), views::audit::page)
        }
        SessionCommand::Denials(Reference { session }) => denials(session, console),
        SessionCommand::Grant {
            hosts: Hosts { net, target: Consequential { session, revision, confirming } },
            duration,
            remember,
        } => {
            let expected_revision = revision.expected_revision;
            let input =
                session.map(|session| network::Grant { session, net, duration, remember, expected_revision });
            console.confirmed(input, whereabouts(), confirming, |it| views::denials::granted(&it.result))
        }
        SessionCommand::Revoke(Hosts { net, target: Consequential { session, revision, confirming } }) => {
            let expected_revision = revision.expected_revision;
            let input = session.map(|session| network::Revoke { session, net, expected_revision });
            console
                .confirmed(input, whereabouts(), confirming, |it| views::denials::reach(&it.result.session))
        }
        SessionCommand::Observe { sessions } => {
            console.read(Observe { sessions }, whereabouts(), views::resources::observed)
        }
        SessionCommand::Rename { target, new_title, title, label, remove_label: remove_labels } => {
            let (session, expected_revision, changing) = split(target);
            let (title, labels) = (new_title.or(title), label.into_iter().collect());
            let input = Rename { session, title, labels, remove_labels, expected_revision };
            console.change(input, whereabouts(), changing, brief)
        }
        SessionCommand::Diff { reference: Reference { session }, stat } => diff(session, stat, console),
        SessionCommand::Undo(Consequential { session, revision, confirming }) => {
            let input =
                session.map(|session| work::Undo { session, expected_revision: revision.expected_revision });
            console.confirmed(input, whereabouts(), confirming, |it| views::work::undone(&it.result.session))
        }
        SessionCommand::Push { target: Consequential { session, revision, confirming }, remote } => {
            let input = session.map(|session| work::Push {
                session,
                remote,
                expected_revision: revision.expected_revision,
            });
            console.confirmed(input, Some(caller()?), confirming, |it| views::work::pushed(&it.result))
        }
        SessionCommand::Archive { target, discard_output } => {
            let (session, expected_revision, changing) = split(target);
            console.change(
                Archive { session, discard_output, expected_revision },
                whereabouts(),
                changing,
                |it| views::work::archived(&it.result.session),
            )
        }
    }
    .map(|()| 0)
}

/// Its ID, after anything that its creator should know.
pub(super) fn created(session: &Session) -> String {
    session.waiting_for.iter().for_each(|gate| notice(&format!("queued, waiting for {gate}")));
    session.shares_checkout_with.iter().for_each(|other| notice(&work::sharing(*other)));
    if session.role == Some(Role::Orchestrator) {
        let guarded = call(Request::new(ShowGuard { project: Some(session.project_id.to_string()) }, None));
        if guarded.is_ok_and(|it| it.guard.max_depth == 1) {
            notice("it can start no child until you allow that: maia project guard set --max-depth 2");
        }
    }
    format!("{}\n", session.id)
}

impl From<Listing> for List {
    fn from(Listing { all, project, state, label, paging: Paging { limit, after } }: Listing) -> Self {
        Self { project, all, state, labels: label.into_iter().collect(), limit, after }
    }
}

pub(super) fn list(listing: Listing, console: Console) -> Result<()> {
    console.read(List::from(listing), whereabouts(), views::session::listed)
}

fn diff(session: String, stat: bool, console: Console) -> Result<()> {
    let is_text = matches!(console.printer, Printer::Text);
    let is_exact = is_text && !std::io::stdout().is_terminal();
    let differences = call(Request::new(work::Diff { session, stat, binary: is_exact }, whereabouts()))?;
    match differences.patch.as_ref().filter(|_| is_exact) {
        // Exactly, for `git apply`.
        Some(patch) => emit(patch.as_encoded_bytes())?,
        None => console.printer.result::<work::Diff>(&differences, views::work::differences)?,
    }
    if differences.is_truncated && is_text {
        return Err(Error::new(
            Code::RequestTooLarge,
            "that is only the first part of the differences",
            "--stat lists the files; git shows the rest",
        ));
    }
    Ok(())
}

pub(super) fn denials(session: String, console: Console) -> Result<()> {
    console.read(denial::Read { session }, whereabouts(), views::denials::denied)
}

/// Across a restart of the Node, the Session and the deadline stay the same.
pub(super) fn wait(input: Wait) -> Result<One> {
    let began = Instant::now();
    let session = call(Request::new(Show { session: input.session }, whereabouts()))?.session.id.to_string();
    Client::default().call(|| {
        let timeout = input.timeout.map(|timeout| Span(timeout.0.saturating_sub(began.elapsed())));
        Request::new(Wait { session: session.clone(), until: input.until, timeout }, None)
    })
}

/// What `maia exec` would have exited with.
pub(super) fn status_of(session: &Session) -> u8 {
    let end = session.end.as_ref();
    let own = end.and_then(|end| end.exit_code.or(end.signal.map(status::of_signal)));
    match (own, end.and_then(|end| end.error.as_ref())) {
        _ if end.is_some_and(|end| end.reason == Reason::TimeLimit) => status::of_launch(Code::TimedOut),
        (Some(own), _) => own,
        (None, error) => status::of_launch(error.map_or(Code::Failed, |error| error.code)),
    }
}
