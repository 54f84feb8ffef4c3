//! `session audit`: the answers of several reads, about one Session.

use maia_api::audit::{Audit, Audited};
use maia_api::project::{Grant, Subject};
use maia_api::session::{Show, Shown};
use maia_api::{denial, resources, work};

use super::{denials, diff, show};
use crate::service::Call;
use crate::store::{Filter, Page};
use crate::{Result, governor};

const MOST_RECEIPTS: usize = 1000;

pub(crate) async fn audit(call: &Call<'_>, input: Audit) -> Result<Audited> {
    let (store, Shown { session, policy }) =
        (&call.service.store, show(call, Show { session: input.session }).await?);
    let id = || session.id.to_string();
    let hosts = session.enforcement.iter().flat_map(|it| &it.network);
    let is_used = |grant: &Grant| match &grant.subject {
        Subject::Profile { file, .. } => {
            let was_in_force = session
                .started_at
                .is_some_and(|at| grant.admitted_at <= at && grant.revoked_at.is_none_or(|end| at < end));
            was_in_force
                && policy.iter().flat_map(|it| &it.sources).any(|it| it.file == file.to_string_lossy())
        }
        Subject::Host { .. } => {
            let planned = policy
                .iter()
                .flat_map(|it| &it.network.allow)
                .any(|it| it.origin.contains(&grant.id.to_string()));
            planned || hosts.clone().any(|it| it.grant_id == Some(grant.id))
        }
    };
    let grants = store
        .all(Filter::default().and("project = ?", [&session.project_id]))?
        .into_iter()
        .filter(is_used)
        .collect();
    let changes = diff(call, work::Diff { session: id(), stat: true, binary: false }).await;
    let targets = "target IN (SELECT ? UNION SELECT id FROM turns WHERE session = ? UNION SELECT id FROM approvals WHERE session = ?)";
    let receipts = Filter::default().and(targets, [&session.id; 3].map(|it| it as _));
    Ok(Audited {
        grants,
        denials: denials(call, denial::Read { session: id() }).await?.denials,
        changes_absent: changes.as_ref().err().map(|error| error.message.clone()),
        changes: changes.ok(),
        usage: governor::observe(call, resources::Observe { sessions: vec![id()] }).await?.items.remove(0),
        receipts: store.page(receipts, Page { limit: MOST_RECEIPTS, after: None })?,
        policy,
        session,
    })
}
