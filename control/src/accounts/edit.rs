//! Changes to a Connection. Each is previewed, and is in force for the next launch.

use std::fs;
use std::io::ErrorKind;

use maia_api::connection::{
    Connection, Disable, Enable, Granted, One, Remove, SetCapacity, SetGrant, Target,
};
use maia_api::event::Happening;
use maia_api::{Code, Error};
use maia_plan::agent::Account;

use super::{find, one, seats};
use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::projects::Meant;
use crate::{Result, grants};

const RUNNING: &str = "Sessions that are running keep it; `maia hold place --connection --stop` ends them";

/// What is to be confirmed, and then stored.
pub(super) struct Proposal {
    pub(super) connection: Connection,
    pub(super) lines: Vec<String>,
    pub(super) grant: Option<Meant>,
}

impl Proposal {
    pub(super) fn new(connection: Connection, lines: impl IntoIterator<Item = String>) -> Self {
        Self { connection, lines: lines.into_iter().collect(), grant: None }
    }
}

pub(super) fn check_capacity(count: u32) -> Result<u32> {
    let is_valid = (1..=1024).contains(&count);
    is_valid
        .then_some(count)
        .ok_or_else(|| Error::invalid(format!("a cap of {count} Sessions is out of range"), "give 1 to 1024"))
}

/// `prepare` is run between the confirmation and the commit.
pub(super) async fn carry_out(
    change: &Change<'_>,
    propose: impl FnOnce() -> Result<Proposal>,
    prepare: impl FnOnce(&Connection) -> Result<()>,
) -> Result<One> {
    let (service, turn) = (change.service, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return one(service, service.store.get(id)?);
    }
    let Proposal { mut connection, mut lines, grant } = propose()?;
    if let Some(project) = &grant {
        lines.push(format!("Let the Sessions of {} use {}", project.root().display(), connection.name));
        let shared = "Its token, settings and conversations are then open to them, as to those of every Project that has it";
        lines.extend(connection.base_url.is_none().then(|| shared.into()));
    }
    change.aim_at(connection.id);
    change.confirm(Effects {
        lines,
        sessions: seats::users(&service.store, connection.id)?,
        ..Effects::default()
    })?;
    prepare(&connection)?;
    change.commit(|store| {
        if let Some(project) = grant.map(|it| it.ensure(store)).transpose()? {
            connection.grants.retain(|it| it.project_id != project.id);
            let (connection_id, name) = (connection.id, connection.name.clone());
            connection.grants.push(Granted {
                connection_id,
                connection: name,
                project_id: project.id,
                root: project.root,
            });
        }
        connection.revision += 1;
        store.put(&connection).and_then(|()| store.tell(Happening::ConnectionChanged, connection.id, None))
    })?;
    grants::publish(turn, &service.store).await?;
    service.live.room.notify_one();
    one(service, connection)
}

fn target(change: &Change, reference: &str, expected_revision: Option<u64>) -> Result<Connection> {
    let connection = find(&change.service.store, reference)?;
    change.aim_at(connection.id);
    check_revision(connection.revision, expected_revision).map(|()| connection)
}

async fn switch(change: &Change<'_>, input: Target, enabled: bool) -> Result<One> {
    let propose = || {
        let connection =
            Connection { enabled, ..target(change, &input.connection, input.expected_revision)? };
        let line =
            format!("Let {} start with {}", if enabled { "Sessions" } else { "no Session" }, connection.name);
        Ok(Proposal::new(connection, [line].into_iter().chain((!enabled).then(|| RUNNING.into()))))
    };
    carry_out(change, propose, |_| Ok(())).await
}

pub(crate) async fn enable(change: &Change<'_>, Enable(input): Enable) -> Result<One> {
    switch(change, input, true).await
}

pub(crate) async fn disable(change: &Change<'_>, Disable(input): Disable) -> Result<One> {
    switch(change, input, false).await
}

pub(crate) async fn set_capacity(change: &Change<'_>, input: SetCapacity) -> Result<One> {
    let propose = || {
        let (known, max_sessions) = (
            target(change, &input.connection, input.expected_revision)?,
            check_capacity(input.max_sessions)?,
        );
        let line = format!(
            "Let {max_sessions} Sessions use {} at once, in place of {}",
            known.name, known.max_sessions
        );
        Ok(Proposal::new(Connection { max_sessions, ..known }, [line]))
    };
    carry_out(change, propose, |_| Ok(())).await
}

pub(crate) async fn set_grant(change: &Change<'_>, input: SetGrant) -> Result<One> {
    let project = Meant::find(change, input.project.as_deref()).await?;
    let propose = || {
        let mut connection = target(change, &input.connection, input.expected_revision)?;
        if !input.revoke {
            return Ok(Proposal { grant: Some(project), ..Proposal::new(connection, []) });
        }
        let (name, root) = (&connection.name, project.root().display());
        let lines = [format!("Let no Session of {root} start with {name}"), RUNNING.into()];
        let absent = Error::new(
            Code::NotFound,
            format!("{name} is not granted to {root}"),
            "`maia connection grant list` shows where it is",
        );
        connection.grants.extract_if(.., |it| it.root == *project.root()).next().ok_or(absent)?;
        Ok(Proposal::new(connection, lines))
    };
    carry_out(change, propose, |_| Ok(())).await
}

pub(crate) async fn remove(change: &Change<'_>, Remove(input): Remove) -> Result<One> {
    let (service, turn) = (change.service, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return Err(Error::new(Code::NotFound, format!("{id} has been removed"), "nothing is left to do"));
    }
    let connection = target(change, &input.connection, input.expected_revision)?;
    let Connection { id, name, .. } = &connection;
    if let Some(user) = seats::users(&service.store, *id)?.first() {
        let next_step =
            format!("end its Sessions first: maia hold place --connection {name} --stop --reason REASON");
        return Err(Error::new(Code::WrongState, format!("{user} is using {name}"), next_step));
    }
    let secret =
        if connection.base_url.is_some() { "its key" } else { "its sign-in and the conversations in it" };
    change.confirm(Effects::new(vec![format!("Delete {name} ({id}), and {secret}")]))?;
    // First, so that no secret outlasts the record that tells of it.
    let (home, removed) =
        (
            &service.node.home,
            |it: std::io::Error| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) },
        );
    let folders =
        [Account::FOLDER, Account::LOBBY].map(|it| fs::remove_dir_all(home.path().join(it).join(name)));
    let mut all = folders.into_iter().chain([fs::remove_file(home.keys().join(id.to_string()))]);
    all.try_for_each(|it| it.or_else(removed)).map_err(Error::during("delete the Connection's files"))?;
    change.commit(|store| {
        store.run("DELETE FROM connections WHERE id = ?", [id.to_string()])?;
        store.tell(Happening::ConnectionRemoved, id, None)
    })?;
    grants::publish(turn, &service.store).await?;
    one(service, connection)
}
