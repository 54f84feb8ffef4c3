//! Serves a Session that has a role, on a socket in its own network. Whoever connects there is that Session.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use maia_api::{Caller, SessionId};
use maia_channel::Channel;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Heritage, Principal, denied};
use crate::Result;
use crate::connection::{Peer, converse};
use crate::service::Service;
use crate::sessions::{Keeper, Kept, Recipe};

/// More wait their turn. An orchestrator may be waiting on each of its children.
const MOST_CALLERS: usize = 128;
/// Holds the longest message, as JSON spells it.
const MOST_REQUEST_BYTES: usize = 3 << 20;
const RESPITE: Duration = Duration::from_millis(50);

pub(crate) async fn serve_entrance(
    service: &'static Service,
    id: SessionId,
    listener: OwnedFd,
) -> io::Result<()> {
    let (listener, mut callers) = (TcpListener::from_std(listener.into())?, Callers(JoinSet::new()));
    loop {
        while callers.0.try_join_next().is_some() {}
        if callers.0.len() >= MOST_CALLERS {
            callers.0.join_next().await;
        }
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).and(stream.into_std()))
        {
            Ok(stream) => {
                let mut channel = Channel::new(stream);
                channel.most_bytes = MOST_REQUEST_BYTES;
                callers.0.spawn_local(converse(service, channel, Peer::Session(id)));
            }
            Err(_) => tokio::time::sleep(RESPITE).await,
        }
    }
}

/// A request that is under way is never cancelled: it may be waiting for the supervisor.
struct Callers(JoinSet<io::Result<()>>);

impl Drop for Callers {
    fn drop(&mut self) {
        self.0.detach_all();
    }
}

/// Nothing that the Session says of itself counts.
pub(crate) fn enter_as(service: &Service, id: SessionId) -> Result<(Principal, Caller)> {
    let session = service.store.get::<Kept>(id)?.session;
    let keeper = Keeper::of(service, id).ok_or_else(|| denied("this Session has ended"))?;
    let alone = || Heritage {
        caller: Caller { folder: session.folder.clone(), ..Caller::default() },
        flags: Default::default(),
    };
    let Heritage { caller, flags } = keeper.heritage().unwrap_or_else(alone);
    // The recipe follows each change of its limits and hosts.
    let flags = Recipe::of(&service.store, id)?.map_or(flags, |recipe| recipe.flags);
    Ok((Principal::Session(session.into(), flags.into()), caller))
}
