//! Serves the Node's operations, and keeps their records.
#![forbid(unsafe_code)]

mod accounts;
mod agents;
mod change;
mod connection;
mod delegation;
mod dispatch;
mod events;
mod git;
mod governor;
mod grants;
mod holds;
mod link;
mod node;
mod piped;
mod policies;
mod preview;
mod projects;
mod receipts;
mod routines;
mod service;
mod sessions;
mod store;
mod supervisor;
mod terminals;
mod text;

use std::io;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use maia_api::Error;
use maia_api::event::Happening;
use maia_supervisor_protocol::Startup;

use tokio::task::spawn_local;

use crate::service::{Live, Node, Service};
use crate::store::{Durability, Store, Told};
use crate::supervisor::Supervisor;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Out of descriptors, `accept` fails at once for as long as a caller waits.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// Returns when the Node has been stopped, or the supervisor has gone.
pub fn serve(listener: UnixListener, startup: Startup) -> io::Result<()> {
    let Startup { home, settings, pid, control_groups, containment, owner_name, channel } = startup;
    let open = || {
        let store = Store::open(home.store(), settings.clone())?;
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let boot = boot.map_err(Error::during("read the boot's ID"))?.trim().to_owned();
        std::fs::create_dir_all(home.outputs()).map_err(Error::during("make the folder for output"))?;
        Ok((grants::for_supervisor(&store)?, holds::in_force(&store)?, store, boot))
    };
    let (admissions, holds, store, boot) = match open() {
        Ok(opened) => opened,
        Err(error) => return channel.send(&Err(error), &[]),
    };
    // Before the supervisor goes on, and makes keepers of its own.
    let survivors = sessions::find_survivors(&home)?;
    // A supervisor that has gone is noticed below.
    drop(channel.send(&Ok(admissions), &[]));

    let started = tokio::time::Instant::now();
    let node = Node { home, settings, pid, control_groups, containment, owner_name, boot, started };
    let live = Live { holds: holds.into(), ..Live::default() };
    let service = &*Box::leak(Box::new(Service {
        store,
        supervisor: Supervisor::new(channel.into_stage()),
        node,
        live,
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = tokio::task::LocalSet::new();
    let served = tasks.block_on(&runtime, async {
        // A full disk must not keep the Node from starting.
        let _ = service.write(Durability::Written, |store| store.tell_all(Told::of(Happening::NodeStarted)));
        sessions::recover(service, survivors).await.map_err(|error| io::Error::other(error.message))?;
        sessions::resume_reviews(service).map_err(|error| io::Error::other(error.message))?;
        spawn_local(governor::sample_for_ever(service));
        spawn_local(sessions::serve_queue(service));
        routines::start_scheduler(service)?;
        let served = tokio::select! { failed = accept(service, listener) => failed,
        gone = service.supervisor.gone() => gone,
        () = service.live.stopped.notified() => Ok(()), };
        sessions::record_foreground(service);
        served
    });
    // After a crash the next Node is wanted at once, and the log keeps its room.
    if !service.node.home.run().join(maia_api::Home::SOCKET).exists() {
        service.store.empty_log();
    }
    // Dropping the runtime would wait for a verification that is under way.
    std::mem::forget((tasks, runtime));
    served
}

async fn accept(service: &'static Service, listener: UnixListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => drop(spawn_local(connection::serve(service, stream))),
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
        }
    }
}
