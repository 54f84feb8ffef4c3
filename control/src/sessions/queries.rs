//! Finding and reading Sessions. Each query names its index, so its time does not grow with the store.

use std::time::Duration;

use maia_api::session::{List, Listed, One, Session, Show, Shown, State, Wait};
use maia_api::{Code, Error, verify, word};
use maia_policy_compiler::Report;
use tokio::time::Instant;

use super::record::Kept;
use super::review::{is_under_review, reviewed};
use crate::delegation::Principal;
use crate::service::Call;
use crate::store::{Filter, Page, Store};
use crate::{Result, delegation, projects};

const REVIEW_PATIENCE: Duration = Duration::from_secs(5);

fn not_stopped() -> Filter {
    Filter::from("sessions INDEXED BY sessions_by_state").and("state != 'stopped'", [])
}

pub(super) fn active_records(store: &Store) -> Result<Vec<Kept>> {
    store.all(not_stopped().and("state IN ('queued', 'starting', 'running', 'paused', 'stopping')", []))
}

pub(crate) fn active(store: &Store) -> Result<Vec<Session>> {
    Ok(active_records(store)?.into_iter().map(|kept| kept.session).collect())
}

/// Those that count against the cap.
pub(crate) fn count_holding_room(store: &Store) -> Result<u64> {
    let sql = "SELECT count(*) FROM sessions INDEXED BY sessions_by_state
        WHERE state != 'stopped' AND state IN ('starting', 'running', 'paused', 'stopping')";
    store.one(sql, []).map(|(count,)| count)
}

/// `last` is the newest of the current folder's Project, but for those of `maia verify`.
pub(crate) fn find(call: &Call, reference: &str) -> Result<Kept> {
    let near = || match call.principal.session() {
        Some(asker) => Ok(delegation::children_of(asker.id)),
        None => {
            let label = format!(r#"$.session.labels."{}""#, verify::LABEL);
            Ok(projects::scope(call, None, false)?
                .narrow(Filter::default().and("record ->> ? IS NULL", [&label])))
        }
    };
    delegation::own(call, call.service.store.find(reference, near), |kept: &Kept| kept.session.id)
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<Listed> {
    let among = match &call.principal {
        Principal::Operator => return list_among(call, input, None),
        Principal::Coordinator(_) => delegation::near_coordinator(call)?,
        Principal::Session(asker, _) => delegation::children_of(asker.id),
    };
    Ok(Listed { active_elsewhere: 0, ..list_among(call, List { project: None, ..input }, Some(among))? })
}

/// `among` is a quicker way in, to only some of them.
pub(crate) fn list_among(call: &Call<'_>, input: List, among: Option<Filter>) -> Result<Listed> {
    let (store, project) =
        (&call.service.store, projects::scope(call, input.project.as_deref(), input.all)?.id());
    crate::text::check_labels(&input.labels)?;
    let mut labels = input.labels.iter();
    // Most Sessions are stopped, so any other state is the quickest way in, and after that a label.
    let mut filter = match (input.state, &project, input.all) {
        _ if let Some(among) = among => among,
        (Some(state), ..) if state != State::Stopped => not_stopped(),
        _ if let Some((key, value)) = labels.next() => {
            Filter::from("labels CROSS JOIN sessions USING (seq)").and("key = ? AND value = ?", [key, value])
        }
        (_, Some(_), true) => Filter::from("sessions INDEXED BY sessions_by_project"),
        (_, Some(_), false) => Filter::from("sessions INDEXED BY listed_sessions_by_project"),
        (_, None, true) => Filter::from("sessions NOT INDEXED"),
        (_, None, false) => Filter::from("sessions INDEXED BY listed_sessions").and("is_listed = 1", []),
    };
    for (key, value) in labels {
        let has_label =
            "EXISTS (SELECT 1 FROM labels l WHERE l.key = ? AND l.value = ? AND l.seq = sessions.seq)";
        filter = filter.and(has_label, [key, value]);
    }
    let filter =
        filter.and_some("project = ?", project.as_ref()).and_some("state = ?", input.state.map(word));
    let filter = if input.all { filter } else { filter.and("is_listed", []) };
    let page = store.page::<Kept>(filter, Page::new(input.limit, input.after.as_deref())?)?;

    let elsewhere = "SELECT count(*) FROM sessions INDEXED BY sessions_by_state
        WHERE state != 'stopped' AND state IN ('queued', 'starting', 'running', 'paused', 'stopping') AND project != ?";
    let (active_elsewhere,) = store.one(elsewhere, [project])?;
    let items = page.items.into_iter().map(|kept| kept.session).collect();
    Ok(Listed { items, next_cursor: page.next_cursor, active_elsewhere })
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<Shown> {
    let mut session = find(call, &input.session)?.session;
    if is_under_review(call.service, session.id) {
        session = reviewed(call.service, session.id, Some(Instant::now() + REVIEW_PATIENCE)).await?.session;
    }
    Ok(Shown { policy: policy_of(&call.service.store, &session)?, session })
}

pub(crate) fn policy_of(store: &Store, session: &Session) -> Result<Option<Report>> {
    let policy =
        store.row::<(String,)>("SELECT policy FROM policies WHERE digest = ?", [&session.profile_digest])?;
    policy.map(|(policy,)| store.parse(&policy)).transpose()
}

pub(crate) async fn wait(call: &Call<'_>, input: Wait) -> Result<One> {
    let id = find(call, &input.session)?.session.id;
    let look = || {
        let session = call.service.store.get::<Kept>(id)?.session;
        let is_reached = session.state.has_ended() || Some(session.state) == input.until;
        Ok((is_reached && !is_under_review(call.service, id)).then_some(session))
    };
    let found = call.wait_for(input.timeout.map(|timeout| Instant::now() + timeout.0), look).await?;
    let goal = input.until.map_or("ended".into(), word);
    let (code, message, next_step) = match found {
        Some(session) if input.until.is_none_or(|until| until == session.state) => {
            return Ok(One { session });
        }
        Some(session) => (
            Code::Failed,
            format!("{id} is {}, and will not be {goal}", word(session.state)),
            "`maia session show` says why",
        ),
        None => (Code::TimedOut, format!("{id} is not yet {goal}"), "wait longer, or stop it"),
    };
    Err(Error::new(code, message, next_step).about(id))
}
