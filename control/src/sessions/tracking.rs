//! Carries out a policy's wishes before a launch: a worktree, or a snapshot.

use maia_api::work::{Kind, Work};
use maia_api::{Caller, Code, Error, SessionId};
use maia_plan::{Bytes, Wishes};
use maia_policy_compiler::{Flags, Relocation, Report};
use maia_supervisor_protocol::{Place, Resolved};
use serde::{Deserialize, Serialize};

use super::record::Kept;
use crate::Result;
use crate::git::{Head, Moment, Site, Span};
use crate::service::Service;
use crate::store::Durability;

/// What tells a Session's work from what was there.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tracking {
    pub(super) kind: Kind,
    pub(super) place: Place,
    /// With only the variables that say where the user's git settings are.
    pub(super) caller: Caller,
    pub(super) branch: Option<String>,
    pub(super) before: Moment,
    pub(super) after: Option<Moment>,
    /// The last undo, which the next one reverses.
    pub(super) undo: Option<Span>,
    pub(super) is_undone: bool,
}

impl Tracking {
    fn new(kind: Kind, place: Place, caller: &Caller, before: Moment) -> Self {
        let branch = if let Some(Head::Branch(name)) = &before.head { Some(name.clone()) } else { None };
        let mut caller = caller.clone();
        caller.environment.retain(|(name, _)| {
            ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"].iter().any(|it| name.0 == *it)
        });
        Self { kind, place, caller, branch, before, after: None, undo: None, is_undone: false }
    }

    pub(super) async fn snapshot(
        service: &Service,
        caller: &Caller,
        place: &Place,
        session: SessionId,
    ) -> Result<Self> {
        let before =
            Site::claim(service, caller, place, Kind::Snapshot).await?.record(session, None, &[]).await?;
        Ok(Self::new(Kind::Snapshot, place.clone(), caller, before))
    }

    /// Moves `caller` to the same folder in the new worktree, and has `flags` mean there what they meant here.
    pub(super) async fn worktree(
        service: &Service,
        (caller, flags): (&mut Caller, &mut Flags),
        Resolved { place: from, policy, .. }: &Resolved,
        (session, title): (SessionId, Option<&str>),
        base: &str,
    ) -> Result<Self> {
        let policy: Report = service.store.parse(policy)?;
        let (place, before) = Site::claim(service, caller, from, Kind::Snapshot)
            .await?
            .add_worktree(session, title, base)
            .await?;
        let (folder, checkout) = (caller.folder.as_path(), from.workspace.as_path());
        let relocation = Relocation { folder, checkout, worktree: place.workspace.as_path() };
        relocation.apply(flags, &policy, |it| it.symlink_metadata().is_ok());
        // The commit may not have that folder, or have a link there.
        let same = relocation
            .counterpart(folder)
            .filter(|it| it.is_dir() && it.canonicalize().is_ok_and(|real| real == *it));
        (caller.folder, caller.identity) = (same.map_or(place.workspace.clone(), Bytes::from), None);
        Ok(Self::new(Kind::Worktree, place, caller, before))
    }

    pub(super) async fn site<'a>(&self, service: &'a Service) -> Result<Site<'a>> {
        Site::claim(service, &self.caller, &self.place, self.kind).await
    }

    /// For a Session that was refused after all.
    pub(super) async fn abandon(&self, service: &Service, session: SessionId) {
        match (self.site(service).await, self.kind) {
            (Ok(site), Kind::Worktree) => drop(site.remove_worktree(self.branch.as_deref()).await),
            (Ok(site), Kind::Snapshot) => site.discard(session).await,
            (Err(_), _) => {}
        }
    }

    pub(super) fn describe(&self) -> Work {
        let base = self.before.commit.clone();
        Work { kind: self.kind, branch: self.branch.clone(), base, is_undone: self.is_undone }
    }
}

/// Just before a run in the background, so that a snapshot has what was done while it was queued. Returns whether
/// the run is tracked.
pub(super) async fn begin_tracking(
    service: &Service,
    id: SessionId,
    tracking: Option<Tracking>,
    (caller, place): (&Caller, &Place),
    wishes: Wishes,
) -> Result<bool> {
    let tracking = match tracking {
        _ if wishes.base.is_some() => {
            let message = "its profile now asks for a worktree, and the Session was made without one";
            return Err(Error::new(Code::WrongState, message, "create a new Session"));
        }
        Some(it) if it.kind == Kind::Worktree || !it.is_undone => {
            // An undo that is under way finishes first.
            drop(it.site(service).await?);
            Tracking { after: None, undo: None, is_undone: false, ..it }
        }
        None if !wishes.snapshot => return Ok(false),
        _ => Tracking::snapshot(service, caller, place, id).await?,
    };
    service.write(Durability::Synced, |store| {
        let mut kept: Kept = store.get(id)?;
        kept.track(tracking);
        store.put(&kept).map(|()| true)
    })
}
