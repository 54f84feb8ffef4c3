//! Questions about policy, which the supervisor answers.

use std::path::Path;

use maia_api::policy::{
    Check, Checked, Explain, Explanation, Init, List, ListedProfile, Report, Show, Suggest, Suggestions,
    Written,
};
use maia_supervisor_protocol::{Done, Request};

use crate::Result;
use crate::change::Change;
use crate::service::Call;
use crate::store::Page;

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<ListedProfile>> {
    let Page { limit, after } = Page::new(input.limit, input.after.as_deref())?;
    let all: Vec<_> = call.service.supervisor.ask(Request::ListProfiles(call.caller()?)).await?;
    let skipped = after.unwrap_or(0) as usize;
    let next_cursor = (all.len() > skipped + limit).then(|| (skipped + limit).to_string());
    Ok(maia_api::List { items: all.into_iter().skip(skipped).take(limit).collect(), next_cursor })
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<Report> {
    call.service.supervisor.ask(Request::ShowPolicy(call.caller()?, input)).await
}

pub(crate) async fn check(call: &Call<'_>, input: Check) -> Result<Checked> {
    let report: Report = call.service.supervisor.ask(Request::CheckPolicy(call.caller()?, input)).await?;
    Ok(Checked { profile: report.profile, valid: true })
}

pub(crate) async fn explain(call: &Call<'_>, input: Explain) -> Result<Explanation> {
    call.service.supervisor.ask(Request::Explain(call.caller()?, input)).await
}

pub(crate) async fn suggest(call: &Call<'_>, input: Suggest) -> Result<Suggestions> {
    call.service.supervisor.ask(Request::Suggest(call.caller()?, input)).await
}

pub(crate) async fn init(change: &Change<'_>, input: Init) -> Result<Written> {
    let (supervisor, caller) = (&change.service.supervisor, change.caller()?);
    let written = match change.earlier() {
        Some(path) if Path::new(path).exists() => return Ok(Written { path: path.into() }),
        Some(path) => Written { path: path.into() },
        None => {
            change.service.store.check_room()?;
            let written: Written =
                supervisor.ask(Request::PlaceProfile(caller.clone(), input.clone())).await?;
            change.aim_at(&written.path);
            change.commit(|_| Ok(written))?
        }
    };
    supervisor.ask(Request::InitPolicy(caller, input)).await.map(|Done| written)
}
