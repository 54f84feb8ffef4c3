//! Changes to a Session that leave its command alone.

use maia_api::event::Happening;
use maia_api::session::{Archive, One, Rename};
use maia_api::{Code, Error, Time, verify, word};

use super::logs::Log;
use super::queries::find;
use super::record::Kept;
use super::work::{leave_nothing, put_away};
use crate::change::{Change, check_revision};
use crate::{Result, agents, terminals, text};

pub(super) fn target(change: &Change, reference: &str, expected_revision: Option<u64>) -> Result<Kept> {
    target_by(|| find(change, reference), change, expected_revision)
}

/// The Session that a change is about, if it is as the caller expects.
pub(crate) fn target_by(
    find: impl FnOnce() -> Result<Kept>,
    change: &Change,
    expected_revision: Option<u64>,
) -> Result<Kept> {
    if let Some(id) = change.earlier() {
        return change.service.store.get(id);
    }
    let kept = find()?;
    change.aim_at(kept.session.id);
    check_revision(kept.session.revision, expected_revision).map(|()| kept)
}

pub(crate) async fn rename(change: &Change<'_>, input: Rename) -> Result<One> {
    let mut kept = target(change, &input.session, input.expected_revision)?;
    if change.earlier().is_none() {
        if input.title.is_none() && input.labels.is_empty() && input.remove_labels.is_empty() {
            return Err(Error::invalid(
                "there is nothing to change",
                "give a title, --label or --remove-label",
            ));
        }
        let session = &mut kept.session;
        session.title = input.title.or(session.title.take()).filter(|title| !title.is_empty());
        session.title.iter().try_for_each(|title| text::check_name("the title", title))?;
        input.remove_labels.iter().for_each(|key| drop(session.labels.remove(key)));
        session.labels.extend(input.labels);
        text::check_labels(&session.labels)?;
        change.commit(|store| kept.save(store, Happening::SessionRenamed))?;
    }
    Ok(One { session: kept.session })
}

pub(crate) async fn archive(change: &Change<'_>, input: Archive) -> Result<One> {
    let mut kept = target(change, &input.session, input.expected_revision)?;
    let id = kept.session.id;
    if !kept.session.state.has_ended() {
        let message = format!("{id} is {}", word(kept.session.state));
        return Err(Error::new(Code::WrongState, message, format!("stop it first: maia session stop {id}")));
    }
    let discard = |log: Log| match std::fs::remove_file(log.path(change.service, id)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::during("delete the output")(error))
        }
        _ => Ok(()),
    };
    // First, because on a full disk this is what makes room for the record.
    [Log::Output, Log::Transcript].into_iter().filter(|_| input.discard_output).try_for_each(discard)?;
    if change.earlier().is_none() {
        let is_tracked = kept.tracking.is_some() && kept.session.archived_at.is_none();
        let _site = if is_tracked { Some(put_away(change.service, id).await?) } else { None };
        change.commit(|store| {
            kept = store.get(id)?;
            (input.discard_output && kept.session.agent.is_some())
                .then(|| agents::forget_texts(store, id))
                .transpose()?;
            if kept.session.archived_at.is_some() {
                return Ok(());
            }
            kept.session.archived_at = Some(Time::now());
            store.run("DELETE FROM recipes WHERE session = ?", [id.to_string()])?;
            kept.save(store, Happening::SessionArchived)
        })?;
    }
    if kept.session.labels.contains_key(verify::LABEL) {
        leave_nothing(change.service, &kept).await?;
    }
    terminals::dismiss(change.service, |session| session == id).await;
    Ok(One { session: kept.session })
}
