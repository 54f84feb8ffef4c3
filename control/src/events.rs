//! Reading the journal. Readers pull from the store, so a slow one delays no one.

use maia_api::event::{self, Read};
use tokio::time::Instant;

use crate::Result;
use crate::service::Call;
use crate::store::Page;

pub(crate) async fn read(call: &Call<'_>, input: Read) -> Result<event::Page> {
    let (store, followers) = (&call.service.store, &call.service.live.followers);
    let is_from_now = input.since.as_deref() == Some("now");
    let Page { limit, after } = Page::new(input.limit, input.since.as_deref().filter(|_| !is_from_now))?;
    let since = if is_from_now { store.last_event()? } else { after.unwrap_or(0) };
    if let Some(wait) = input.wait {
        followers.update(|count| count + 1);
        let has_news = || Ok((store.last_event()? != since).then_some(()));
        let waited = call.wait_for(Some(Instant::now() + wait.0), has_news).await;
        followers.update(|count| count - 1);
        waited?;
    }
    store.flush()?;
    store.events_after(since, limit)
}
