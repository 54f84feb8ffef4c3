//! A Session as it is stored, and the steps of its life. Each step is taken within a transaction.

use std::collections::BTreeMap;

use maia_api::event::Happening;
use maia_api::resources::out_of_memory;
use maia_api::session::{Enforcement, Mode, Paused, Reason, Session, State};
use maia_api::terminal::Size;
use maia_api::transcript::Item;
use maia_api::{Caller, Code, ConnectionId, Error, SessionId, Time, word};
use maia_plan::agent::Role;
use maia_plan::{Bytes, Usage};
use maia_policy_compiler::{Flags, sha256};
use maia_supervisor_protocol::visit::Finished;
use maia_supervisor_protocol::{Place, Resolved, SandboxId};
use serde::{Deserialize, Serialize};

use super::tracking::Tracking;
use super::{denials, queue, review};
use crate::change::Change;
use crate::delegation::Heritage;
use crate::receipts::Draft;
use crate::service::Service;
use crate::store::{Record, Store, Told, json};
use crate::{Result, agents, projects};

/// Of the arguments that a record shows. Lists stay small whatever was run.
const SHOWN_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) session: Session,
    /// Of the last run, once its keeper has been heard from.
    pub(crate) sandbox: Option<SandboxId>,
    /// In which the last run began.
    pub(super) boot: String,
    /// Where in the output an earlier run lost bytes to a full disk, and how many.
    pub(super) losses: Vec<(u64, u64)>,
    /// Names a background command, for the memory that it has needed.
    pub(super) command: Option<String>,
    pub(super) reserved_bytes: u64,
    /// Those of the last run that have been told of.
    pub(super) memory_kills: u64,
    pub(super) tracking: Option<Tracking>,
}

impl Kept {
    /// The workspace, or the one that its worktree was made from.
    pub(crate) fn checkout(&self) -> &std::path::Path {
        self.tracking.as_ref().map_or(&self.session.workspace, |it| &it.place.checkout).as_path()
    }
}

impl Record for Kept {
    const TABLE: &str = "sessions";
    const KIND: &str = SessionId::KIND;
    const LIST: &str = "session list --all";

    fn describe(&self) -> (String, String) {
        let Session { id, state, created_at, workspace, .. } = &self.session;
        (id.to_string(), format!("{}, from {created_at}, in {}", word(state), workspace.display()))
    }
}

/// Enough to make a Session's record. Its keeper holds a copy, for a Node that finds it unrecorded.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) mode: Mode,
    pub(super) terminal: Option<Size>,
    pub(super) draft: Draft,
    pub(super) folder: Bytes,
    #[serde(default)]
    pub(super) labels: BTreeMap<String, String>,
    arguments: Vec<String>,
    arguments_truncated: bool,
    at: Time,
    pub(super) tracking: Option<Box<Tracking>>,
    pub(super) connection: Option<ConnectionId>,
    pub(super) role: Option<Role>,
    pub(super) parent: Option<SessionId>,
    /// Only in an orchestrator's keeper.
    pub(super) heritage: Option<Box<Heritage>>,
}

impl Origin {
    pub(super) fn new(change: &Change, mode: Mode, folder: &Bytes, all: &[Bytes]) -> Result<Self> {
        let (arguments, arguments_truncated) = show_arguments(all)?;
        Ok(Self {
            mode,
            terminal: None,
            draft: change.draft.clone(),
            folder: folder.clone(),
            labels: BTreeMap::new(),
            arguments,
            arguments_truncated,
            at: Time::now(),
            tracking: None,
            connection: None,
            role: None,
            parent: change.principal.session().map(|it| it.id),
            heritage: None,
        })
    }

    /// For its keeper to hold.
    pub(super) fn note(&self, caller: &Caller, flags: &Flags) -> String {
        if flags.role != Some(Role::Orchestrator) {
            return json(self);
        }
        json(&Self {
            heritage: Some(Heritage { caller: caller.clone(), flags: flags.clone() }.into()),
            ..self.clone()
        })
    }

    /// Registers the Project. The record is not yet saved.
    pub(super) fn into_record(
        self,
        service: &Service,
        id: SessionId,
        place: &Place,
        policy: Option<&str>,
    ) -> Result<Kept> {
        let session = Session {
            id,
            project_id: projects::ensure(&service.store, place)?.id,
            title: None,
            labels: self.labels,
            state: State::Starting,
            revision: 0,
            mode: self.mode,
            terminal: self.terminal,
            agent: None,
            connection_id: self.connection,
            role: self.role,
            parent_id: self.parent,
            arguments: self.arguments,
            arguments_truncated: self.arguments_truncated,
            folder: self.folder,
            workspace: place.workspace.clone(),
            profile_digest: policy.map(|policy| keep_policy(&service.store, policy)).transpose()?,
            work: self.tracking.as_ref().map(|tracking| tracking.describe()),
            appeared: None,
            shares_checkout_with: None,
            created_at: self.at,
            created_by: self.draft.actor,
            run: 1,
            waiting_for: None,
            started_at: None,
            pause: None,
            out_of_memory: None,
            enforcement: None,
            stop: None,
            ended_at: None,
            end: None,
            archived_at: None,
        };
        Ok(Kept {
            session,
            sandbox: None,
            boot: service.node.boot.clone(),
            losses: Vec::new(),
            command: None,
            reserved_bytes: 0,
            memory_kills: 0,
            tracking: self.tracking.map(|tracking| *tracking),
        })
    }
}

/// As a record has them, and whether they were cut.
pub(crate) fn show_arguments(all: &[Bytes]) -> Result<(Vec<String>, bool)> {
    check_arguments(all)?;
    let (mut arguments, mut room) = (Vec::new(), SHOWN_BYTES);
    let arguments_truncated = all.iter().map(|argument| argument.to_string_lossy()).any(|text| {
        let shown = &text[..text.floor_char_boundary(room)];
        arguments.extend((room > 0).then(|| shown.to_owned()));
        let is_cut = room == 0 || shown.len() < text.len();
        room = room.saturating_sub(shown.len() + 1);
        is_cut
    });
    Ok((arguments, arguments_truncated))
}

pub(super) fn check_arguments(arguments: &[Bytes]) -> Result<()> {
    if arguments.is_empty() {
        Err(Error::invalid("there is no command", "give a program and its arguments"))
    } else if arguments.iter().any(|argument| argument.as_encoded_bytes().contains(&0)) {
        Err(Error::invalid("an argument holds a NUL character", "remove it"))
    } else {
        Ok(())
    }
}

/// Keeps the last few. The cache is taken off, because the kernel would have given that back.
fn note_peak(store: &Store, command: &str, usage: &Usage) -> Result<()> {
    let Some((peak, cache)) = usage.memory_peak_bytes.zip(usage.cache_bytes) else { return Ok(()) };
    store.run(
        "INSERT INTO peaks (command, bytes) VALUES (?, ?)",
        rusqlite::params![command, peak.saturating_sub(cache)],
    )?;
    let older = "SELECT seq FROM peaks WHERE command = ? ORDER BY seq DESC LIMIT -1 OFFSET 5";
    store.run(&format!("DELETE FROM peaks WHERE seq IN ({older})"), [command])
}

/// Returns its digest.
pub(crate) fn keep_policy(store: &Store, policy: &str) -> Result<String> {
    let digest = sha256(policy);
    store.run("INSERT OR IGNORE INTO policies VALUES (?, ?)", [&digest, policy]).map(|()| digest)
}

impl Kept {
    /// Counts a change, and tells of it.
    pub(super) fn note(&mut self, store: &Store, code: Happening) -> Result<()> {
        let session = &mut self.session;
        session.revision += 1;
        let is_end = matches!(code, Happening::SessionStopped | Happening::SessionFailed);
        let reason = session.end.as_ref().filter(|_| is_end).map(|end| end.reason);
        let gate = session.waiting_for.filter(|_| code == Happening::SessionQueued).map(|gate| gate.name);
        store.tell_all(Told {
            code,
            subject: Some(session.id.to_string()),
            project: Some(session.project_id),
            reason,
            gate,
        })
    }

    /// The record is not yet saved.
    pub(super) fn track(&mut self, tracking: Tracking) {
        (self.session.work, self.tracking) = (Some(tracking.describe()), Some(tracking));
    }

    pub(super) fn save(&mut self, store: &Store, code: Happening) -> Result<()> {
        self.note(store, code).and_then(|()| store.put(self))
    }

    /// The record is not yet saved.
    pub(super) fn begin_running(
        &mut self,
        store: &Store,
        at: Time,
        sandbox: Option<(SandboxId, Enforcement)>,
    ) -> Result<()> {
        if self.session.started_at.is_some() {
            return Ok(());
        }
        (self.sandbox, self.session.enforcement) = sandbox.unzip();
        self.session.started_at = Some(at);
        self.command.iter().try_for_each(|_| queue::leave(store, self))?;
        if self.session.state == State::Starting {
            self.session.state = State::Running;
        }
        self.note(store, Happening::SessionRunning)
    }

    /// Returns what to tell.
    pub(super) fn end(&mut self, finished: &Finished) -> Happening {
        let (session, state) = (&mut self.session, finished.end.reason.state());
        (session.state, session.ended_at, session.end) =
            (state, Some(finished.at), Some(finished.end.clone()));
        (session.pause, session.waiting_for) = (None, None);
        // The order is on record already, unless the store could not be written then.
        session.stop =
            session.stop.take().or_else(|| serde_json::from_str(finished.stop_note.as_ref()?).ok());
        if state == State::Failed { Happening::SessionFailed } else { Happening::SessionStopped }
    }

    pub(super) fn save_end(
        &mut self,
        store: &Store,
        finished: &Finished,
        sandbox: Option<(SandboxId, Enforcement)>,
    ) -> Result<()> {
        self.save_end_after(store, finished, sandbox, &[])
    }

    /// `facts` are what its executor's keeper wrote, and no Node heard.
    pub(super) fn save_end_after(
        &mut self,
        store: &Store,
        finished: &Finished,
        sandbox: Option<(SandboxId, Enforcement)>,
        facts: &[Item],
    ) -> Result<()> {
        agents::close(store, &mut self.session, finished, facts)?;
        if let Some(at) = finished.started_at.filter(|_| finished.end.reason != Reason::LaunchFailed) {
            self.begin_running(store, at, sandbox)?;
        }
        if let Some(command) = &self.command {
            queue::leave(store, self)?;
            note_peak(store, command, &finished.end.usage)?;
        }
        self.note_kills(store, &finished.end.usage)?;
        denials::keep(store, &self.session, &finished.denials)?;
        if self.session.started_at.is_some() && (self.tracking.is_some() || !finished.is_undisturbed) {
            review::note(store, self.session.id)?;
        }
        let code = self.end(finished);
        self.save(store, code)
    }

    /// Puts any new kills for memory into words, by the limits as they are now. The record is not yet saved.
    pub(super) fn note_kills(&mut self, store: &Store, usage: &Usage) -> Result<()> {
        let Some(kills) = usage.memory_kills.filter(|kills| *kills > self.memory_kills) else {
            return Ok(());
        };
        let limits =
            self.session.enforcement.as_ref().map(|enforcement| enforcement.limits).unwrap_or_default();
        (self.memory_kills, self.session.out_of_memory) = (kills, out_of_memory(usage, &limits));
        self.note(store, Happening::SessionOutOfMemory)
    }

    /// Saves nothing if it is so already.
    pub(super) fn save_pause(&mut self, store: &Store, pause: Option<Paused>) -> Result<()> {
        let (state, code) = match pause {
            _ if pause.is_some() == self.session.pause.is_some() => return Ok(()),
            Some(_) => (State::Paused, Happening::SessionPaused),
            None => (State::Running, Happening::SessionUnpaused),
        };
        (self.session.state, self.session.pause) = (state, pause);
        self.save(store, code)
    }

    pub(super) fn check_workspace(&self, resolved: &Resolved) -> Result<()> {
        if resolved.place.workspace == self.session.workspace {
            return Ok(());
        }
        let message =
            format!("its folder now lies in another workspace, {}", resolved.place.workspace.display());
        Err(Error::new(Code::WorkspaceRefused, message, "create a new Session"))
    }

    pub(crate) fn has_ended_for(&self, reason: Reason) -> bool {
        self.session.end.as_ref().is_some_and(|end| end.reason == reason)
    }
}
