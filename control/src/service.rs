//! What all of control's tasks share. There is one thread, so between two awaits nothing else changes it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use maia_api::hold::Hold;
use maia_api::resources::Containment;
use maia_api::{Actor, Caller, CommandId, ConnectionId, Error, Home, Method, SessionId};
use maia_policy_compiler::Settings;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::Result;
use crate::agents::Digests;
use crate::connection::Connection;
use crate::delegation::Principal;
use crate::governor::Rate;
use crate::routines::Scheduler;
use crate::sessions::{Keeper, Unrecorded};
use crate::store::{Durability, Store};
use crate::supervisor::Supervisor;
use crate::terminals::Roster;

/// For the change that made it due to be answered first.
const CHECKPOINT_DELAY: Duration = Duration::from_millis(10);

pub(crate) struct Service {
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) node: Node,
    pub(crate) live: Live,
}

pub(crate) struct Node {
    pub(crate) home: Home,
    pub(crate) settings: Settings,
    pub(crate) pid: i32,
    pub(crate) control_groups: Vec<String>,
    pub(crate) containment: Containment,
    pub(crate) owner_name: Option<String>,
    /// The kernel's name for this boot.
    pub(crate) boot: String,
    pub(crate) started: Instant,
}

#[derive(Default)]
pub(crate) struct Live {
    /// Wakes every waiter, to look again.
    pub(crate) changed: Notify,
    /// A copy of those in force, so that a launch need not ask the store.
    pub(crate) holds: RefCell<Vec<Hold>>,
    pub(crate) keepers: RefCell<HashMap<SessionId, Rc<Keeper>>>,
    pub(crate) terminals: Roster,
    pub(crate) seats: RefCell<Vec<ConnectionId>>,
    pub(crate) digests: Digests,
    pub(crate) unrecorded: Unrecorded,
    pub(crate) commands: RefCell<HashSet<CommandId>>,
    /// Sessions whose workspace is being looked over.
    pub(crate) reviews: RefCell<HashSet<SessionId>>,
    /// Workspaces and repositories that the Node's git is at work on.
    pub(crate) claims: RefCell<HashSet<PathBuf>>,
    /// Readers who are waiting for an event.
    pub(crate) followers: Cell<usize>,
    /// A Session has got its keeper.
    pub(crate) enlisted: Notify,
    /// The queue may be able to move.
    pub(crate) room: Notify,
    /// A Session may have left the queue.
    pub(crate) dequeued: Notify,
    pub(crate) scheduler: Scheduler,
    pub(crate) host_rate: RefCell<Rate>,
    pub(crate) stopped: Notify,
}

impl Service {
    pub(crate) fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Store) -> Result<T>,
    ) -> Result<T> {
        let written = self.store.write(durability, change)?;
        self.live.changed.notify_waiters();
        if let Some(checkpoint) = self.store.checkpoint_if_due() {
            tokio::task::spawn_blocking(|| {
                std::thread::sleep(CHECKPOINT_DELAY);
                checkpoint();
            });
        }
        Ok(written)
    }

    /// Looks again after every change, until `look` finds something. `None` at the deadline.
    pub(crate) async fn wait_for<T>(
        &self,
        deadline: Option<Instant>,
        mut look: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            let changed = self.live.changed.notified();
            match (look()?, deadline) {
                (Some(found), _) => return Ok(Some(found)),
                (None, None) => changed.await,
                (None, Some(deadline)) if timeout_at(deadline, changed).await.is_err() => return Ok(None),
                (None, Some(_)) => {}
            }
        }
    }
}

/// One request, and who made it.
pub(crate) struct Call<'a> {
    pub(crate) service: &'static Service,
    /// `None` for what a Routine does.
    pub(crate) connection: Option<&'a Connection>,
    pub(crate) method: Method,
    pub(crate) actor: &'a Actor,
    pub(crate) principal: Principal,
    pub(crate) caller: Option<Caller>,
}

impl Call<'_> {
    pub(crate) fn connection(&self) -> &Connection {
        self.connection.expect("a Routine calls no method that needs a connection")
    }

    pub(crate) fn caller(&self) -> Result<Caller> {
        let missing =
            || Error::invalid("this method needs to know the caller", "add `caller`, with a folder");
        self.caller.clone().ok_or_else(missing)
    }

    /// What `text` leads to from the caller's folder, if that exists.
    pub(crate) fn real_path(&self, text: &str) -> Option<PathBuf> {
        let folder = self.caller.as_ref().map_or(Path::new("/"), |caller| caller.folder.as_path());
        std::fs::canonicalize(folder.join(text)).ok().filter(|_| !text.is_empty())
    }

    /// For a read that may be long. It is given up when the caller has gone.
    pub(crate) async fn wait_for<T>(
        &self,
        deadline: Option<Instant>,
        look: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        tokio::select! {
            biased;
            found = self.service.wait_for(deadline, look) => found,
            _ = self.connection().hang_up() => Ok(None),
        }
    }
}
