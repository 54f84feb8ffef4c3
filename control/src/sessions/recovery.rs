//! Brings the records into line with what happened while no Node ran.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use maia_api::session::{Mode, State};
use maia_api::{Code, Home, SessionId};
use maia_channel::connect;
use maia_supervisor_protocol::visit::{Hello, News, Visit};
use maia_supervisor_protocol::{Done, Request, SandboxId};
use tokio::task::spawn_local;

use super::ending::{settle, try_to_settle};
use super::keeper::Keeper;
use super::queries::active_records;
use super::record::{Kept, Origin};
use super::steering::instruct;
use super::unrecorded::{attach, first_record};
use crate::service::Service;
use crate::store::Durability;
use crate::{Result, terminals};

/// For keepers that no record names to say whose they are, before requests are served without that.
const PATIENCE: Duration = Duration::from_secs(1);
/// For the kernel to end the processes of a sandbox whose keeper was killed.
const TEARDOWN: Duration = Duration::from_secs(1);

/// The keepers that earlier Nodes left. The sockets of those that are gone are cleared away.
pub(crate) fn find_survivors(home: &Home) -> io::Result<Vec<(SandboxId, Visit)>> {
    let (folder, mut survivors) = (home.keepers(), Vec::new());
    std::fs::create_dir_all(&folder)?;
    for entry in std::fs::read_dir(&folder)? {
        let Ok::<SandboxId, _>(sandbox) = entry?.file_name().to_string_lossy().parse() else { continue };
        match connect(&folder, &sandbox.to_string()) {
            Ok(stream) => survivors.push((sandbox, Visit::new(stream))),
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {
                forget(home, sandbox)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(survivors)
}

fn forget(home: &Home, sandbox: SandboxId) {
    let _ = std::fs::remove_file(home.keepers().join(sandbox.to_string()));
}

pub(crate) async fn recover(service: &'static Service, mut survivors: Vec<(SandboxId, Visit)>) -> Result<()> {
    let mut unheard = Vec::new();
    for kept in active_records(&service.store)?.into_iter().filter(|kept| kept.session.state != State::Queued)
    {
        let Some((sandbox, enforcement)) = kept.sandbox.zip(kept.session.enforcement.clone()) else {
            unheard.push((kept.session.id, kept.session.run));
            continue;
        };
        match survivors.extract_if(.., |(survivor, _)| *survivor == sandbox).next() {
            Some((_, visit)) => {
                let keeper = Keeper::new(visit);
                keeper.sandbox.get_or_init(|| (sandbox, enforcement));
                inherit(service, keeper, sandbox, &kept);
            }
            None => settle_now(service, kept.session.id),
        }
    }
    let strangers: Vec<_> =
        survivors.into_iter().map(|(id, visit)| spawn_local(identify(service, id, visit))).collect();
    // A Session that was starting is taken for dead only when every keeper has said that it is not theirs.
    let rest = spawn_local(async move {
        let mut claimed = Vec::new();
        for stranger in strangers {
            claimed.extend(stranger.await.ok().flatten());
        }
        unheard.into_iter().filter(|run| !claimed.contains(run)).for_each(|(id, _)| settle_now(service, id));
    });
    let _ = tokio::time::timeout(PATIENCE, rest).await;
    // What the keepers have said already is heard before the first request.
    tokio::task::yield_now().await;
    Ok(())
}

fn settle_now(service: &'static Service, id: SessionId) {
    if try_to_settle(service, id, None, &None).is_err() {
        spawn_local(settle(service, id, None, None));
    }
}

/// Returns the run that the keeper has, if the records want to know of it. A spare keeper just ends.
async fn identify(service: &'static Service, sandbox: SandboxId, visit: Visit) -> Option<(SessionId, u32)> {
    let keeper = Keeper::new(visit);
    let Ok(Some(News::Hello(hello))) = keeper.link.receive().await else {
        forget(&service.node.home, sandbox);
        spawn_local(tidy(service, sandbox));
        return None;
    };
    keeper.introduce(sandbox, &hello);
    let kept = match service.store.get::<Kept>(hello.session) {
        Err(error) if error.code == Code::NotFound => record_orphan(service, &hello),
        found => found,
    };
    let kept = kept.ok()?;
    if kept.session.run != hello.run || kept.session.state.has_ended() {
        kept.session.terminal.inspect(|_| terminals::enrol(service, sandbox, (hello.session, hello.run)));
        return None;
    }
    hello.started_at.into_iter().for_each(|at| keeper.record_start(service, hello.session, at));
    inherit(service, keeper, sandbox, &kept);
    Some((hello.session, hello.run))
}

/// Its Node died before it had recorded a `maia exec`, or the store has been replaced by an older one.
fn record_orphan(service: &Service, hello: &Hello) -> Result<Kept> {
    let origin: Origin = service.store.parse(&hello.note)?;
    let durability = if origin.mode == Mode::Foreground { Durability::Written } else { Durability::Synced };
    service.write(durability, |store| {
        let kept = first_record(service, origin, hello, None)?;
        store.put(&kept).map(|()| kept)
    })
}

fn inherit(service: &'static Service, keeper: Rc<Keeper>, sandbox: SandboxId, kept: &Kept) {
    attach(service, &keeper, kept);
    instruct(&keeper, &kept.session);
    let terminal = kept
        .session
        .terminal
        .inspect(|_| terminals::enrol(service, sandbox, (kept.session.id, kept.session.run)));
    let watched = keeper.watch(service, kept.session.id);
    spawn_local(async move {
        watched.await;
        // A terminal's keeper stays.
        if terminal.is_none() {
            forget(&service.node.home, sandbox);
        }
        tidy(service, sandbox).await;
    });
}

/// The spawner that made the sandbox does this too, unless it has been killed.
async fn tidy(service: &Service, sandbox: SandboxId) {
    for pause in [Duration::ZERO, TEARDOWN] {
        tokio::time::sleep(pause).await;
        let _ = service.supervisor.ask::<Done>(Request::Tidy(sandbox)).await;
    }
}
