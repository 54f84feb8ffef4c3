//! Approvals. One never changes, and none is decided but by the operator.

use maia_api::approval::{Answer, Approval, Approve, Decision, Deny, Kind, List, One, Show, State, Subject};
use maia_api::event::Happening;
use maia_api::session::Session;
use maia_api::{ApprovalId, Code, Error, SessionId, Time, TurnId, word};
use maia_policy_compiler::sha256;

use super::standing::advance;
use super::turns::check_message;
use crate::change::Change;
use crate::preview::Effects;
use crate::service::Call;
use crate::store::{Filter, Page, Record, Store};
use crate::{Result, delegation, projects, sessions};

impl Record for Approval {
    const TABLE: &str = "approvals";
    const KIND: &str = ApprovalId::KIND;
    const LIST: &str = "session approval list";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), format!("{}, of {}", word(self.state), self.session_id))
    }
}

/// Oldest first.
pub(super) fn waiting(store: &Store, session: SessionId) -> Result<Vec<ApprovalId>> {
    let sql = "SELECT json_quote(id) FROM approvals WHERE session = ? AND is_retired = 0 ORDER BY seq";
    store.rows::<(String,)>(sql, [session.to_string()])?.into_iter().map(|(id,)| store.parse(&id)).collect()
}

/// Within a transaction. Makes those that wait just the ones that are `asked`, and returns the size of what is new.
pub(super) fn reconcile(
    store: &Store,
    session: &Session,
    turn_id: Option<TurnId>,
    asked: &[(ApprovalId, Subject)],
) -> Result<usize> {
    let (session_id, project_id, mut bytes) = (session.id, session.project_id, 0);
    for id in waiting(store, session_id)?.into_iter().filter(|id| asked.iter().all(|(it, _)| it != id)) {
        store.put(&Approval { state: State::Withdrawn, ..store.get(id)? })?;
        store.tell(Happening::ApprovalWithdrawn, id, Some(project_id))?;
    }
    for (id, subject) in asked {
        if store.row::<(i64,)>("SELECT seq FROM approvals WHERE id = ?", [id.to_string()])?.is_some() {
            continue;
        }
        let digest = sha256(format!("{id}\n{}\n{}\n", word(subject.kind), subject.text));
        let (id, subject, state, created_at) = (*id, subject.clone(), State::Pending, Time::now());
        let (decision, decided_at, decided_by) = Default::default();
        bytes += subject.text.len() + 1000;
        store.put(&Approval {
            id,
            session_id,
            project_id,
            turn_id,
            subject,
            digest,
            state,
            created_at,
            decision,
            decided_at,
            decided_by,
        })?;
        store.tell(Happening::ApprovalRequested, id, Some(project_id))?;
    }
    Ok(bytes)
}

/// `last` is the newest that waits.
fn find(call: &Call, reference: &str) -> Result<Approval> {
    let near = || Ok(projects::scope(call, None, false)?.narrow(Filter::default().current(true)));
    delegation::own(call, call.service.store.find(reference, near), |it: &Approval| it.session_id)
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Approval>> {
    let session = input.session.map(|it| sessions::find(call, &it)).transpose()?.map(|it| it.session.id);
    let parent = call.principal.session().map(|it| it.id).filter(|_| session.is_none());
    let filter = Filter::default().and_some("session = ?", session).current(!input.all);
    let filter = filter
        .and_some("session IN (SELECT id FROM sessions WHERE record ->> '$.session.parentId' = ?)", parent);
    let mut page =
        call.service.store.page::<Approval>(filter, Page::new(input.limit, input.after.as_deref())?)?;
    page.items.retain(|it| delegation::own(call, Ok(it.session_id), |id| *id).is_ok());
    Ok(page)
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<One> {
    find(call, &input.approval).map(|approval| One { approval })
}

pub(crate) async fn approve(change: &Change<'_>, Approve { approval, digest }: Approve) -> Result<One> {
    decide(change, &approval, digest, Decision::Approve)
}

pub(crate) async fn deny(change: &Change<'_>, Deny { approval, digest, reason }: Deny) -> Result<One> {
    reason.as_deref().map(check_message).transpose()?;
    decide(change, &approval, digest, Decision::Deny(reason))
}

pub(crate) async fn answer(change: &Change<'_>, Answer { approval, digest, answers }: Answer) -> Result<One> {
    check_message(&answers.concat())?;
    decide(change, &approval, digest, Decision::Answer(answers))
}

fn decide(change: &Change, reference: &str, digest: Option<String>, decision: Decision) -> Result<One> {
    if let Some(id) = change.earlier() {
        return Ok(One { approval: change.service.store.get(id)? });
    }
    let approval = find(change, reference)?;
    let (id, Subject { kind, text }) = (approval.id, &approval.subject);
    change.aim_at(id);
    let look_again = format!("look at it: maia session approval show {id}");
    let (state, verb) = match (&decision, kind) {
        _ if approval.state != State::Pending => {
            return Err(Error::new(
                Code::ApprovalClosed,
                format!("{id} was {} already", word(approval.state)),
                "nothing is left to do",
            ));
        }
        _ if digest.as_ref().is_some_and(|it| !it.trim().eq_ignore_ascii_case(&approval.digest)) => {
            return Err(Error::new(
                Code::ApprovalRequestChanged,
                format!("{id} is not what has that digest"),
                look_again,
            ));
        }
        (Decision::Deny(_), _) => (State::Denied, "Deny"),
        // By now it may stand for another than the one that was shown.
        _ if reference == "last" && digest.is_none() && change.is_blind() => {
            return Err(Error::invalid("--yes cannot decide whatever happens to be `last`", look_again));
        }
        (Decision::Answer(_), Kind::Question) => (State::Answered, "Answer"),
        (_, Kind::Question) => {
            return Err(Error::invalid(format!("{id} is a question"), "use `maia session approval answer`"));
        }
        (Decision::Answer(_), _) => {
            return Err(Error::invalid(format!("{id} is no question"), "approve it, or deny it"));
        }
        (Decision::Approve, _) => (State::Approved, "Approve"),
    };
    if digest.is_none() || change.is_dry_run() {
        let head = format!("{verb} {id} of {}, whose digest is {}:", approval.session_id, approval.digest);
        let lines = [head].into_iter().chain(text.split('\n').map(|line| format!("  {line}"))).collect();
        change.confirm(Effects::new(lines))?;
    }
    let (decided_at, decided_by) = (Some(Time::now()), Some(change.actor.clone()));
    let approval = Approval { state, decision: Some(decision), decided_at, decided_by, ..approval };
    change.commit(|store| {
        store
            .put(&approval)
            .and_then(|()| store.tell(Happening::ApprovalDecided, id, Some(approval.project_id)))
    })?;
    advance(change.service, approval.session_id);
    Ok(One { approval })
}
