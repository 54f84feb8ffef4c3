//! Finding and reading Routines.

use maia_api::routine::{List, Listed, OneFire, Show, Shown, Wait};
use maia_api::{Code, Error, word};
use tokio::time::Instant;

use super::record::{Firing, Stored, Terms, fires_of, unsettled};
use crate::service::Call;
use crate::store::{Filter, Page};
use crate::{Result, projects};

pub(super) const SHOWN_FIRES: usize = 20;

pub(super) fn find(call: &Call, reference: &str) -> Result<Stored> {
    call.service.store.find(reference, || Ok(projects::scope(call, None, false)?.narrow(Filter::default())))
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Listed>> {
    let (store, scope) = (&call.service.store, projects::scope(call, input.project.as_deref(), input.all)?);
    let filter = Filter::default().current(!input.all && input.state.is_none());
    let filter = scope.narrow(filter).and_some("state = ?", input.state.map(word));
    let page = store.page::<Stored>(filter, Page::new(input.limit, input.after.as_deref())?)?;
    let with_fire = |Stored { routine, .. }| {
        let last_fire =
            store.newest::<Firing>(fires_of(routine.id))?.map(|it| it.present(store)).transpose()?;
        Ok(Listed { routine, last_fire })
    };
    let items = page.items.into_iter().map(with_fire).collect::<Result<_>>()?;
    Ok(maia_api::List { items, next_cursor: page.next_cursor })
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<Shown> {
    let (store, Stored { routine, .. }) = (&call.service.store, find(call, &input.routine)?);
    let fires = store.page::<Firing>(fires_of(routine.id), Page { limit: SHOWN_FIRES, after: None })?.items;
    let (policy,): (String,) =
        store.one("SELECT policy FROM policies WHERE digest = ?", [&routine.profile_digest])?;
    Ok(Shown {
        message: Terms::of(store, routine.id)?.and_then(|it| it.session.message),
        policy: store.parse(&policy)?,
        fires: fires.iter().map(|it| it.present(store)).collect::<Result<_>>()?,
        routine,
    })
}

/// For a Routine that has never fired, it waits for the first fire.
pub(crate) async fn wait(call: &Call<'_>, input: Wait) -> Result<OneFire> {
    let (store, id) = (&call.service.store, find(call, &input.routine)?.routine.id);
    let look = || match input.fire {
        Some(fire) => Ok(Some(store.get::<Firing>(fire)?).filter(|it| it.is_settled)),
        None if unsettled(store, Some(id))?.is_empty() => match store.newest(fires_of(id))? {
            None if store.get::<Stored>(id)?.routine.next_fire_at.is_none() => Err(Error::new(
                Code::RoutineNotActive,
                format!("{id} has never fired, and is not active"),
                "resume it",
            )),
            last => Ok(last),
        },
        None => Ok(None),
    };
    let found = call.wait_for(input.timeout.map(|timeout| Instant::now() + timeout.0), look).await?;
    let late = || {
        Error::new(Code::TimedOut, format!("{id} has a fire under way, or has had none"), "wait longer")
            .about(id)
    };
    found.map(|it| OneFire { fire: it.fire }).ok_or_else(late)
}
