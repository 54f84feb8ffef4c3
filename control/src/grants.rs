//! Grants: repositories' profiles that a person has admitted.

use maia_api::event::Happening;
use maia_api::policy::Admit;
use maia_api::project::{Grant, ListGrants, OneGrant, Revoke};
use maia_api::{Code, Error, GrantId, List, Time};
use maia_policy_compiler::Admission;
use maia_supervisor_protocol::{Done, Examined, Request};

use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::service::Call;
use crate::store::{Filter, Page, Record, Store};
use crate::supervisor::Turn;
use crate::{Result, projects, sessions};

impl Record for Grant {
    const TABLE: &str = "grants";
    const KIND: &str = GrantId::KIND;
    const LIST: &str = "project grant list --all";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), format!("{} in {}", self.file.display(), self.workspace.display()))
    }
}

fn in_force(store: &Store) -> Result<Vec<Grant>> {
    store.all(Filter::default().current(true))
}

pub(crate) fn admissions(store: &Store) -> Result<Vec<Admission>> {
    let admission = |it: Grant| Admission {
        workspace: it.workspace.0.into(),
        file: it.file.0.into(),
        digest: it.digest,
        adds: it.adds,
    };
    Ok(in_force(store)?.into_iter().map(admission).collect())
}

/// `turn` was taken before the commit, so no launch falls between the two.
async fn publish(turn: Turn<'_>, store: &Store, grant: Grant) -> Result<OneGrant> {
    turn.ask::<Done>(Request::Admit(admissions(store)?), Vec::new()).await?;
    Ok(OneGrant { grant })
}

pub(crate) async fn admit(change: &Change<'_>, input: Admit) -> Result<OneGrant> {
    let (store, turn) = (&change.service.store, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return publish(turn, store, store.get(id)?).await;
    }
    let Examined { place, admission } =
        turn.ask(Request::Examine(change.caller()?, input), Vec::new()).await?;
    let Admission { workspace, file, digest, adds } = admission;
    let earlier = in_force(store)?.into_iter().find(|it| it.workspace.0 == workspace && it.file.0 == file);

    let is_same = |grant: &Grant| grant.digest == digest && grant.adds == adds;
    let mut lines = vec![
        format!("Admit {}, with the digest {digest}", file.display()),
        format!("A Session in {} that uses it may:", workspace.display()),
    ];
    lines.extend(adds.iter().map(|addition| format!("  {addition}")));
    lines.extend(adds.is_empty().then(|| "  do nothing that it could not do before".into()));
    lines.extend(earlier.iter().filter(|it| !is_same(it)).map(|it| format!("This replaces {}", it.id)));
    change.confirm(Effects { lines, sessions: Vec::new() })?;

    let grant = change.commit(|store| {
        let grant = match earlier {
            Some(same) if is_same(&same) => same,
            earlier => {
                earlier.into_iter().try_for_each(|earlier| retire(change, store, earlier).map(drop))?;
                let grant = Grant {
                    id: GrantId::random(),
                    project_id: projects::ensure(store, &place)?.id,
                    workspace: workspace.into(),
                    file: file.into(),
                    digest: digest.clone(),
                    adds: adds.clone(),
                    revision: 1,
                    admitted_at: Time::now(),
                    admitted_by: change.actor.clone(),
                    revoked_at: None,
                    revoked_by: None,
                };
                store.put(&grant)?;
                store.tell(Happening::GrantAdmitted, grant.id, Some(grant.project_id))?;
                grant
            }
        };
        change.aim_at(grant.id);
        Ok(grant)
    })?;
    publish(turn, store, grant).await
}

pub(crate) async fn revoke(change: &Change<'_>, input: Revoke) -> Result<OneGrant> {
    let (store, turn) = (&change.service.store, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return publish(turn, store, store.get(id)?).await;
    }
    let recent = || Ok(projects::scope(change, None, false)?.narrow(Filter::default()).current(true));
    let grant: Grant = match (store.find(&input.grant, recent), change.real_path(&input.grant)) {
        (Err(error), Some(file)) if error.code == Code::NotFound => {
            store.find(&file.to_string_lossy(), recent)?
        }
        (found, _) => found?,
    };
    change.aim_at(grant.id);
    check_revision(grant.revision, input.expected_revision)?;
    if grant.revoked_at.is_some() {
        return Err(Error::new(
            Code::WrongState,
            format!("{} was revoked already", grant.id),
            "nothing is left to do",
        ));
    }
    let lines = vec![
        format!("Revoke {}, the admission of {}", grant.id, grant.file.display()),
        "A launch that needs what it adds will be refused. A Session that is running keeps what it has"
            .into(),
    ];
    let running = sessions::active(store)?.into_iter().filter(|session| session.workspace == grant.workspace);
    change.confirm(Effects { lines, sessions: running.map(|session| session.id.to_string()).collect() })?;
    publish(turn, store, change.commit(|store| retire(change, store, grant))?).await
}

fn retire(change: &Change, store: &Store, grant: Grant) -> Result<Grant> {
    let (revoked_at, revoked_by) = (Some(Time::now()), Some(change.actor.clone()));
    let grant = Grant { revision: grant.revision + 1, revoked_at, revoked_by, ..grant };
    store.put(&grant)?;
    store.tell(Happening::GrantRevoked, grant.id, Some(grant.project_id)).map(|()| grant)
}

pub(crate) async fn list(call: &Call<'_>, input: ListGrants) -> Result<List<Grant>> {
    let filter = projects::scope(call, input.project.as_deref(), input.all)?
        .narrow(Filter::default())
        .current(!input.all);
    call.service.store.page(filter, Page::new(input.limit, input.after.as_deref())?)
}
