//! Connections: model accounts, where they are granted, and how many Sessions may use each.

mod edit;
mod login;
mod seats;

use maia_api::connection::{Connection, Granted, List, ListGrants, One, Show};
use maia_api::{ConnectionId, Error};
use maia_plan::Bytes;
use maia_plan::agent::{Access, Account};
use maia_policy_compiler::Offer;

pub(crate) use self::edit::{disable, enable, remove, set_capacity, set_grant};
pub(crate) use self::login::{login_claude, login_codex, login_gateway};
pub(crate) use self::seats::{Seat, gate, pick, suiting};
use crate::service::{Call, Service};
use crate::store::{Filter, Page, Record, Store};
use crate::{Result, projects};

impl Record for Connection {
    const TABLE: &str = "connections";
    const KIND: &str = ConnectionId::KIND;
    const LIST: &str = "connection list";

    fn describe(&self) -> (String, String) {
        (self.id.to_string(), self.name.clone())
    }
}

pub(crate) fn find(store: &Store, reference: &str) -> Result<Connection> {
    store.find(reference, || Ok(Filter::default()))
}

pub(crate) fn id_of(account: &str) -> Result<ConnectionId> {
    account.parse().map_err(Error::during("read the Connection's ID"))
}

pub(crate) fn offers(store: &Store) -> Result<Vec<(Offer, Vec<Bytes>)>> {
    let offer = |Connection { id, name, base_url, vendor, enabled, grants, .. }| {
        let access = base_url.map(Access::Gateway).or(vendor.map(Access::SignIn))?;
        let offer = Offer {
            account: Account { id: id.to_string(), name, access },
            vendor,
            is_enabled: enabled,
            is_granted: true,
        };
        Some((offer, grants.into_iter().map(|it| it.root).collect()))
    };
    Ok(store.all(Filter::default())?.into_iter().filter_map(offer).collect())
}

fn one(service: &Service, connection: Connection) -> Result<One> {
    Ok(One { active_sessions: seats::users(&service.store, connection.id)?.len(), connection })
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Connection>> {
    call.service.store.page(Filter::default(), Page::new(input.limit, input.after.as_deref())?)
}

pub(crate) async fn show(call: &Call<'_>, input: Show) -> Result<One> {
    one(call.service, find(&call.service.store, &input.connection)?)
}

pub(crate) async fn list_grants(call: &Call<'_>, input: ListGrants) -> Result<maia_api::List<Granted>> {
    let store = &call.service.store;
    let connection = input.connection.map(|it| find(store, &it)).transpose()?.map(|it| it.id);
    let project = input.project.map(|it| projects::find(call, &it)).transpose()?.map(|it| it.id);
    let all = store.all::<Connection>(Filter::default().and_some("id = ?", connection))?.into_iter();
    let items = all.flat_map(|it| it.grants).filter(|it| project.is_none_or(|id| id == it.project_id));
    Ok(maia_api::List { items: items.collect(), next_cursor: None })
}
