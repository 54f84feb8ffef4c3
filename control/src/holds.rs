//! Holds, which refuse new work until they are released.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use maia_api::event::Happening;
use maia_api::hold::{Hold, List, One, Place, Release};
use maia_api::project::Project;
use maia_api::session::{Session, StopOrder};
use maia_api::{Code, ConnectionId, Error, HoldId, Method, Span, Time};
use maia_plan::Bytes;

use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::service::{Call, Service};
use crate::store::{Filter, Page, Record, Store};
use crate::{Result, accounts, projects, sessions, text};

/// Short, so that held work has ended within two seconds whatever it does.
const GRACE: Duration = Duration::from_secs(1);

impl Record for Hold {
    const TABLE: &str = "holds";
    const KIND: &str = HoldId::KIND;
    const LIST: &str = "hold list";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), format!("on {}", self.target()))
    }
}

pub(crate) fn in_force(store: &Store) -> Result<Vec<Hold>> {
    store.all(Filter::default().current(true))
}

/// `folders` are where some work is: its own, and its Project's.
pub(crate) fn covers(hold: &Hold, folders: &[&Bytes]) -> bool {
    let Some(root) = hold.root.as_ref().map(Bytes::as_path) else { return hold.connection_id.is_none() };
    // Git keeps the path of each linked worktree's `.git`, where no Session can write.
    let linked = fs::read_dir(root.join(".git/worktrees")).into_iter().flatten().filter_map(|entry| {
        let (folder, file) =
            entry.ok().map(|it| (it.path(), it.path().join("gitdir"))).filter(|(_, file)| file.is_file())?;
        let pointer = folder.join(OsStr::from_bytes(fs::read(file).ok()?.trim_ascii_end()));
        fs::canonicalize(pointer.parent()?).ok()
    });
    let mut roots = std::iter::once(root.to_owned()).chain(linked);
    roots.any(|root| folders.iter().any(|folder| folder.as_path().starts_with(&root)))
}

pub(crate) fn check(service: &Service, folders: &[&Bytes]) -> Result<()> {
    refuse(service, |hold| covers(hold, folders))
}

pub(crate) fn check_connection(service: &Service, id: Option<ConnectionId>) -> Result<()> {
    refuse(service, |hold| id.is_some() && hold.connection_id == id)
}

pub(crate) fn check_session(service: &Service, session: &Session) -> Result<()> {
    let is_none_placed = service.live.holds.borrow().is_empty();
    if is_none_placed {
        return Ok(());
    }
    let root = service.store.get::<Project>(session.project_id)?.root;
    refuse(service, |hold| covers_session(hold, session, &root))
}

/// `root` is its Project's.
pub(crate) fn covers_session(hold: &Hold, session: &Session, root: &Bytes) -> bool {
    covers(hold, &[&session.folder, root])
        || hold.connection_id.is_some_and(|id| Some(id) == session.connection_id)
}

fn refuse(service: &Service, is_meant: impl Fn(&Hold) -> bool) -> Result<()> {
    let holds = service.live.holds.borrow();
    let Some(hold) = holds.iter().find(|hold| is_meant(hold)) else { return Ok(()) };
    let message = format!("there is a hold on {}: {}", hold.target(), hold.reason);
    Err(Error::new(Code::Held, message, format!("wait, or lift it: maia hold release {}", hold.id))
        .about(hold.id))
}

pub(crate) fn stop_order(hold: &Hold) -> StopOrder {
    let (by, method) = (hold.placed_by.clone(), Method::HoldPlace.name().into());
    StopOrder { by, method, hold_id: Some(hold.id), at: hold.placed_at, grace: Span(GRACE) }
}

fn covered_sessions(store: &Store, hold: &Hold) -> Result<Vec<Session>> {
    let mut covered = Vec::new();
    for session in sessions::active(store)? {
        let is_covered = covers_session(hold, &session, &store.get::<Project>(session.project_id)?.root);
        covered.extend(is_covered.then_some(session));
    }
    Ok(covered)
}

pub(crate) async fn place(change: &Change<'_>, input: Place) -> Result<One> {
    let (service, store) = (change.service, &change.service.store);
    let hold = match change.earlier() {
        Some(id) => store.get(id)?,
        None => add(change, input)?,
    };
    if hold.stop && hold.released_at.is_none() {
        let ending = covered_sessions(store, &hold)?;
        sessions::refuse_if_left(sessions::end_all(service, &ending, &stop_order(&hold)).await)?;
    }
    Ok(One { hold })
}

fn add(change: &Change, input: Place) -> Result<Hold> {
    let store = &change.service.store;
    text::check_name("the reason", &input.reason)?;
    if [input.project.is_some(), input.connection.is_some(), input.this_node].map(u8::from).iter().sum::<u8>()
        != 1
    {
        return Err(Error::invalid(
            "a hold has one target",
            "give one of --project, --connection and --this-node",
        ));
    }
    let project = input.project.map(|reference| projects::find(change, &reference)).transpose()?;
    let hold = Hold {
        id: HoldId::random(),
        project_id: project.as_ref().map(|project| project.id),
        connection_id: input.connection.map(|it| accounts::find(store, &it)).transpose()?.map(|it| it.id),
        root: project.map(|project| project.root),
        reason: input.reason,
        stop: input.stop,
        revision: 1,
        placed_at: Time::now(),
        placed_by: change.actor.clone(),
        released_at: None,
        released_by: None,
    };
    let running = covered_sessions(store, &hold)?;
    let lines = vec![
        format!("Refuse new work on {}, until the hold is released", hold.target()),
        if hold.stop { "End the Sessions that are running there" } else { "Leave running Sessions alone" }
            .into(),
    ];
    change.confirm(Effects {
        lines,
        sessions: running.iter().map(|session| session.id.to_string()).collect(),
        ..Effects::default()
    })?;
    change.aim_at(hold.id);
    change.commit(|store| {
        store.put(&hold)?;
        store.tell(Happening::HoldPlaced, hold.id, hold.project_id)?;
        sessions::mark_stopping(store, if hold.stop { &running } else { &[] }, &stop_order(&hold))
    })?;
    change.service.live.holds.borrow_mut().push(hold.clone());
    Ok(hold)
}

pub(crate) async fn release(change: &Change<'_>, input: Release) -> Result<One> {
    let store = &change.service.store;
    if let Some(id) = change.earlier() {
        return Ok(One { hold: store.get(id)? });
    }
    let hold: Hold = store.find(&input.hold, || Ok(Filter::default().current(true)))?;
    change.aim_at(hold.id);
    check_revision(hold.revision, input.expected_revision)?;
    if hold.released_at.is_some() {
        return Err(Error::new(
            Code::WrongState,
            format!("{} was released already", hold.id),
            "nothing is left to do",
        ));
    }
    let lines = vec![
        format!("Release {}, placed on {} for: {}", hold.id, hold.target(), hold.reason),
        "Sessions that it stopped stay stopped".into(),
    ];
    change.confirm(Effects::new(lines))?;
    let (released_at, released_by) = (Some(Time::now()), Some(change.actor.clone()));
    let hold = Hold { revision: hold.revision + 1, released_at, released_by, ..hold };
    change.commit(|store| {
        store.put(&hold).and_then(|()| store.tell(Happening::HoldReleased, hold.id, hold.project_id))
    })?;
    change.service.live.holds.borrow_mut().retain(|held| held.id != hold.id);
    change.service.live.room.notify_one();
    crate::agents::advance_all(change.service);
    Ok(One { hold })
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Hold>> {
    let page = Page::new(input.limit, input.after.as_deref())?;
    call.service.store.page(Filter::default().current(!input.all), page)
}
