//! What a Session was refused: from its keeper while it runs, and from the store after.

use maia_api::denial::{Denials, Denied, Read};
use maia_api::session::Session;
use maia_supervisor_protocol::visit::Request;

use super::keeper::Keeper;
use super::queries::find;
use super::steering::until_answered;
use crate::Result;
use crate::service::Call;
use crate::store::{Store, json};

/// At the end of a run, in place of the last one's.
pub(super) fn keep(store: &Store, session: &Session, denials: &Denials) -> Result<()> {
    match *denials == Denials::default() {
        true if session.run == 1 => Ok(()),
        _ => {
            store.run("INSERT OR REPLACE INTO denials VALUES (?, ?)", [session.id.to_string(), json(denials)])
        }
    }
}

pub(crate) async fn denials(call: &Call<'_>, input: Read) -> Result<Denied> {
    let (service, Session { id, state, .. }) = (call.service, find(call, &input.session)?.session);
    let denials = match Keeper::of(service, id) {
        Some(keeper) => {
            keeper.ask(&Request::Denials);
            until_answered(service, id, &keeper).await?;
            keeper.finished.get().map_or_else(|| keeper.denials.borrow().clone(), |it| it.denials.clone())
        }
        None => {
            let row = service
                .store
                .row::<(String,)>("SELECT denials FROM denials WHERE session = ?", [id.to_string()])?;
            row.filter(|_| state.has_ended())
                .map_or(Ok(Denials::default()), |(text,)| service.store.parse(&text))?
        }
    };
    Ok(Denied { session_id: id, denials })
}
