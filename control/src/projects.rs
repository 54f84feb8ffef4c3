//! Projects. A launch registers its own.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use maia_api::event::Happening;
use maia_api::project::{List, One, Project, Register, Show, Shown};
use maia_api::{Code, Error, ProjectId, Time};
use maia_plan::Bytes;
use maia_supervisor_protocol::{Place, Request};
use rusqlite::params;

use crate::change::{Change, check_revision};
use crate::service::Call;
use crate::store::{Filter, Page, Record, Store, json};
use crate::{Result, holds, sessions, text};

impl Record for Project {
    const TABLE: &str = "projects";
    const KIND: &str = ProjectId::KIND;
    const LIST: &str = "project list";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), self.root.display().to_string())
    }
}

fn rooted_at(store: &Store, place: &Place) -> Result<Option<Project>> {
    store.newest(Filter::default().and("root = ?", [&json(&place.project)]))
}

/// Within a transaction.
pub(crate) fn ensure(store: &Store, place: &Place) -> Result<Project> {
    let project = match rooted_at(store, place)? {
        Some(project) => project,
        None => add(store, place, None)?,
    };
    note_folders(store, place, project.id).map(|()| project)
}

fn add(store: &Store, place: &Place, name: Option<String>) -> Result<Project> {
    let name =
        name.unwrap_or(place.project.as_path().file_name().unwrap_or_default().to_string_lossy().into());
    let project = Project {
        id: ProjectId::random(),
        name,
        root: place.project.clone(),
        guard: Default::default(),
        revision: 1,
        created_at: Time::now(),
    };
    store.put(&project)?;
    store.tell(Happening::ProjectRegistered, project.id, Some(project.id)).map(|()| project)
}

fn note_folders(store: &Store, place: &Place, id: ProjectId) -> Result<()> {
    let sql =
        "INSERT INTO folders VALUES (?1, ?2) ON CONFLICT DO UPDATE SET project = ?2 WHERE project != ?2";
    [&place.workspace, &place.project]
        .into_iter()
        .try_for_each(|it| store.run(sql, params![it.as_bytes(), id.to_string()]))
}

/// Whose records a list, `last` or a title is about.
pub(crate) enum Scope {
    Project(Project),
    /// A repository in which nothing has run yet.
    Unregistered,
    Everywhere,
}

impl Scope {
    pub(crate) fn narrow(&self, filter: Filter) -> Filter {
        filter.and_some("project = ?", self.id())
    }

    /// What the records that it holds have as their Project.
    pub(crate) fn id(&self) -> Option<String> {
        match self {
            Self::Project(project) => Some(project.id.to_string()),
            Self::Unregistered => Some(String::new()),
            Self::Everywhere => None,
        }
    }
}

/// The Project of the nearest folder around `folder` that has one, within its repository.
fn around(store: &Store, folder: &Path) -> Result<Scope> {
    for above in folder.ancestors() {
        let row = store
            .row::<(String,)>("SELECT project FROM folders WHERE path = ?", [above.as_os_str().as_bytes()])?;
        if let Some((id,)) = row {
            return store.get(id).map(Scope::Project);
        }
        if above.join(".git").symlink_metadata().is_ok() {
            return Ok(Scope::Unregistered);
        }
    }
    Ok(Scope::Everywhere)
}

fn registered_around(store: &Store, folder: &Path) -> Result<Project> {
    let Scope::Project(project) = around(store, folder)? else {
        let message = format!("{} is in no Project yet", folder.display());
        return Err(Error::new(Code::NotFound, message, "run `maia project register` there"));
    };
    Ok(project)
}

/// By reference, or by the path of a folder in it.
pub(crate) fn find(call: &Call, reference: &str) -> Result<Project> {
    let store = &call.service.store;
    match store.find(reference, || Ok(Filter::default())) {
        Err(error) if error.code == Code::NotFound => {
            let Some(folder) = call.real_path(reference) else { return Err(error) };
            registered_around(store, &folder)
        }
        found => found,
    }
}

pub(crate) fn named_or_current(call: &Call, reference: Option<String>) -> Result<Project> {
    match reference {
        Some(reference) => find(call, &reference),
        None => registered_around(&call.service.store, call.caller()?.folder.as_path()),
    }
}

/// A Project that a change is about. One that is new is registered with the change.
pub(crate) enum Meant {
    Known(Project),
    New(Place),
}

impl Meant {
    /// By reference, by the path of a folder in it, or else the current folder's.
    pub(crate) async fn find(call: &Call<'_>, reference: Option<&str>) -> Result<Self> {
        let mut caller = call.caller.clone().unwrap_or_default();
        match reference.map(|it| (call.service.store.find(it, || Ok(Filter::default())), call.real_path(it)))
        {
            Some((Err(error), Some(folder))) if error.code == Code::NotFound => {
                (caller.folder, caller.identity) = (folder.into(), None)
            }
            Some((found, _)) => return found.map(Self::Known),
            None => caller = call.caller()?,
        }
        let place: Place = call.service.supervisor.ask(Request::Locate(caller)).await?;
        Ok(rooted_at(&call.service.store, &place)?.map_or(Self::New(place), Self::Known))
    }

    pub(crate) fn root(&self) -> &Bytes {
        match self {
            Self::Known(project) => &project.root,
            Self::New(place) => &place.project,
        }
    }

    /// Within a transaction.
    pub(crate) fn ensure(self, store: &Store) -> Result<Project> {
        match self {
            Self::Known(project) => store.get(project.id),
            Self::New(place) => ensure(store, &place),
        }
    }
}

/// What a list is kept to: the Project that is named, or else the current folder's, unless `all` are wanted.
pub(crate) fn scope(call: &Call, reference: Option<&str>, all: bool) -> Result<Scope> {
    match (reference, call.caller.as_ref().filter(|_| !all)) {
        (Some(reference), _) => find(call, reference).map(Scope::Project),
        (None, Some(caller)) => around(&call.service.store, caller.folder.as_path()),
        (None, None) => Ok(Scope::Everywhere),
    }
}

pub(crate) async fn register(change: &Change<'_>, input: Register) -> Result<One> {
    if let Some(id) = change.earlier() {
        return Ok(One { project: change.service.store.get(id)? });
    }
    input.name.iter().try_for_each(|name| text::check_name("the name", name))?;
    let place: Place = change.service.supervisor.ask(Request::Locate(change.caller()?)).await?;
    change.commit(|store| {
        let known = rooted_at(store, &place)?;
        check_revision(known.as_ref().map_or(0, |known| known.revision), input.expected_revision)?;
        let mut project = known.map_or_else(|| add(store, &place, input.name.clone()), Ok)?;
        if let Some(name) = input.name.filter(|name| *name != project.name) {
            (project.name, project.revision) = (name, project.revision + 1);
            store.put(&project)?;
            store.tell(Happening::ProjectRenamed, project.id, Some(project.id))?;
        }
        change.aim_at(project.id);
        note_folders(store, &place, project.id).map(|()| One { project })
    })
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Project>> {
    call.service.store.page(Filter::default(), Page::new(input.limit, input.after.as_deref())?)
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<Shown> {
    let store = &call.service.store;
    let project = named_or_current(call, input.project)?;
    let mut holds = holds::in_force(store)?;
    holds.retain(|hold| holds::covers(hold, &[&project.root]));
    Ok(Shown {
        active_sessions: sessions::active(store)?.iter().filter(|it| it.project_id == project.id).count(),
        grants: store.all(Filter::default().and("project = ?", [&project.id]).current(true))?,
        holds,
        project,
    })
}
