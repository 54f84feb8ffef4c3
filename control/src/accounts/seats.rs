//! Who is using each Connection, and which one a Session gets if it names none.

use maia_api::ConnectionId;
use maia_api::connection::Connection;
use maia_api::resources::{Gate, GateName};
use maia_plan::agent::Vendor;
use maia_supervisor_protocol::Place;

use crate::governor::Headroom;
use crate::service::Service;
use crate::store::{Filter, Store};
use crate::{Result, holds};

pub(super) fn users(store: &Store, id: ConnectionId) -> Result<Vec<String>> {
    let sql = "SELECT id FROM sessions INDEXED BY sessions_by_state WHERE state != 'stopped'
        AND state IN ('starting', 'running', 'paused', 'stopping') AND record ->> '$.session.connectionId' = ?";
    Ok(store.rows::<(String,)>(sql, [id.to_string()])?.into_iter().map(|(id,)| id).collect())
}

/// For one more Session.
pub(crate) fn gate(service: &Service, id: ConnectionId) -> Result<Gate> {
    let unrecorded = service.live.seats.borrow().iter().filter(|it| **it == id).count();
    let (count, most) = (
        users(&service.store, id)?.len() + unrecorded + 1,
        service.store.get::<Connection>(id)?.max_sessions,
    );
    Ok(Gate::new(GateName::Connection, Some(count as f64), most.into()))
}

/// Counts a `maia exec` against its Connection, until it is in the store.
pub(crate) struct Seat {
    service: &'static Service,
    pub(crate) connection: ConnectionId,
}

impl Seat {
    pub(crate) fn take(service: &'static Service, connection: ConnectionId) -> Result<Self> {
        holds::check_connection(service, Some(connection))?;
        let gate = gate(service, connection)?;
        if !gate.open {
            return Err(Headroom::refusal(service, gate));
        }
        service.live.seats.borrow_mut().push(connection);
        Ok(Self { service, connection })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.service.live.seats.borrow_mut().extract_if(.., |it| *it == self.connection).next();
    }
}

/// The Project's, for the vendor's program or else for any. One that is not held comes first, then one that has room,
/// then one that is the vendor's own, then the least used.
pub(crate) fn pick(service: &Service, place: &Place, vendor: Option<Vendor>) -> Result<Option<Connection>> {
    let mut ranked = Vec::new();
    for connection in
        suiting(&service.store, vendor)?.filter(|it| it.grants.iter().any(|it| it.root == place.project))
    {
        let (gate, is_held) =
            (gate(service, connection.id)?, holds::check_connection(service, Some(connection.id)).is_err());
        ranked.push((
            (is_held, !gate.open, connection.vendor != vendor, gate.measured.map(|it| it as u64)),
            connection,
        ));
    }
    Ok(ranked.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, connection)| connection))
}

/// Newest first.
pub(crate) fn suiting(store: &Store, vendor: Option<Vendor>) -> Result<impl Iterator<Item = Connection>> {
    let suits = move |it: &Connection| {
        it.vendor.zip(vendor).map_or(it.base_url.is_some(), |(own, wanted)| own == wanted)
    };
    Ok(store.all::<Connection>(Filter::default())?.into_iter().filter(move |it| it.enabled && suits(it)))
}
