//! Grants: repositories' profiles that a person has admitted, and hosts that they have had remembered.

use maia_api::event::Happening;
use maia_api::policy::Admit;
use maia_api::project::{Grant, ListGrants, OneGrant, Project, Revoke, Subject};
use maia_api::{Code, Error, GrantId, List, ProjectId, Time};
use maia_plan::Bytes;
use maia_plan::network::Rule;
use maia_policy_compiler::Admission;
use maia_supervisor_protocol::{Done, Examined, Grants, RememberedHost, Request};

use crate::change::{Change, check_revision};
use crate::preview::Effects;
use crate::service::Call;
use crate::store::{Filter, Page, Record, Store};
use crate::supervisor::Turn;
use crate::{Result, accounts, projects, sessions};

impl Record for Grant {
    const TABLE: &str = "grants";
    const KIND: &str = GrantId::KIND;
    const LIST: &str = "project grant list --all";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), format!("{} in {}", self.subject, self.workspace.display()))
    }
}

fn in_force(store: &Store) -> Result<Vec<Grant>> {
    store.all(Filter::default().current(true))
}

pub(crate) fn for_supervisor(store: &Store) -> Result<Grants> {
    let mut grants = Grants { connections: accounts::offers(store)?, ..Grants::default() };
    for Grant { id, workspace, subject, adds, .. } in in_force(store)?.into_iter().rev() {
        match subject {
            Subject::Profile { file, digest } => grants.admissions.push(Admission {
                workspace: workspace.0.into(),
                file: file.0.into(),
                digest,
                adds,
            }),
            Subject::Host { net } => grants.hosts.push(RememberedHost { id, project: workspace, rule: net }),
        }
    }
    Ok(grants)
}

/// `turn` was taken before the commit, so no launch falls between the two.
pub(crate) async fn publish(turn: Turn<'_>, store: &Store) -> Result<()> {
    turn.ask(Request::Admit(for_supervisor(store)?), Vec::new()).await.map(|Done| ())
}

async fn put_into_effect(change: &Change<'_>, turn: Turn<'_>, grant: Grant) -> Result<OneGrant> {
    publish(turn, &change.service.store).await?;
    if grant.subject.host().is_some() {
        sessions::withdraw_everywhere(change.service).await?;
    }
    Ok(OneGrant { grant })
}

pub(crate) fn hosts_of(store: &Store, project: ProjectId) -> Result<Vec<Grant>> {
    store.all(Filter::default().and("project = ? AND record ->> 'kind' = 'host'", [&project]).current(true))
}

/// Within a transaction. A host that is remembered already keeps its grant.
pub(crate) fn remember(change: &Change, project: &Project, rule: &Rule) -> Result<GrantId> {
    let subject = Subject::Host { net: rule.clone() };
    let known = hosts_of(&change.service.store, project.id)?.into_iter().find(|it| it.subject == subject);
    let new = || issue(change, project.id, project.root.clone(), subject, vec![format!("connect to {rule}")]);
    known.map_or_else(new, Ok).map(|grant| grant.id)
}

fn issue(
    change: &Change,
    project_id: ProjectId,
    workspace: Bytes,
    subject: Subject,
    adds: Vec<String>,
) -> Result<Grant> {
    let grant = Grant {
        id: GrantId::random(),
        project_id,
        workspace,
        subject,
        adds,
        revision: 1,
        admitted_at: Time::now(),
        admitted_by: change.actor.clone(),
        revoked_at: None,
        revoked_by: None,
    };
    change.service.store.put(&grant)?;
    change.service.store.tell(Happening::GrantAdmitted, grant.id, Some(project_id)).map(|()| grant)
}

pub(crate) async fn admit(change: &Change<'_>, input: Admit) -> Result<OneGrant> {
    let (store, turn) = (&change.service.store, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return put_into_effect(change, turn, store.get(id)?).await;
    }
    let Examined { place, admission } =
        turn.ask(Request::Examine(change.caller()?, input), Vec::new()).await?;
    let Admission { workspace, file, digest, adds } = admission;
    let is_of_file = |it: &Grant| matches!(&it.subject, Subject::Profile { file: own, .. } if own.0 == file);
    let earlier = in_force(store)?.into_iter().find(|it| it.workspace.0 == workspace && is_of_file(it));
    let subject = Subject::Profile { file: (&file).into(), digest: digest.clone() };

    let is_same = |grant: &Grant| grant.subject == subject && grant.adds == adds;
    let mut lines = vec![
        format!("Admit {}, with the digest {digest}", file.display()),
        format!("A Session in {} that uses it may:", workspace.display()),
    ];
    lines.extend(adds.iter().map(|addition| format!("  {addition}")));
    lines.extend(adds.is_empty().then(|| "  do nothing that it could not do before".into()));
    lines.extend(earlier.iter().filter(|it| !is_same(it)).map(|it| format!("This replaces {}", it.id)));
    change.confirm(Effects::new(lines))?;

    let grant = change.commit(|store| {
        let grant = match earlier {
            Some(same) if is_same(&same) => same,
            earlier => {
                earlier.into_iter().try_for_each(|earlier| retire(change, store, earlier).map(drop))?;
                issue(
                    change,
                    projects::ensure(store, &place)?.id,
                    workspace.into(),
                    subject.clone(),
                    adds.clone(),
                )?
            }
        };
        change.aim_at(grant.id);
        Ok(grant)
    })?;
    put_into_effect(change, turn, grant).await
}

pub(crate) async fn revoke(change: &Change<'_>, input: Revoke) -> Result<OneGrant> {
    let (store, turn) = (&change.service.store, change.service.supervisor.turn().await);
    if let Some(id) = change.earlier() {
        return put_into_effect(change, turn, store.get(id)?).await;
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
    let mut running = sessions::active(store)?;
    let lines = match &grant.subject {
        Subject::Profile { .. } => {
            running.retain(|session| session.workspace == grant.workspace);
            vec![
                format!("Revoke {}, the admission of {}", grant.id, grant.subject),
                "A launch that needs what it adds will be refused. A Session that is running keeps what it has".into(),
            ]
        }
        Subject::Host { net } => {
            running.retain(|session| session.project_id == grant.project_id);
            vec![
                format!(
                    "Revoke {}, which lets Sessions in {} connect to {net}",
                    grant.id,
                    grant.workspace.display()
                ),
                "A Session that is running loses it too, and its connections are closed".into(),
            ]
        }
    };
    change.confirm(Effects {
        lines,
        sessions: running.iter().map(|session| session.id.to_string()).collect(),
        ..Effects::default()
    })?;
    put_into_effect(change, turn, change.commit(|store| retire(change, store, grant))?).await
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
