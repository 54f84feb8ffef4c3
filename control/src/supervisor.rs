//! Control's line to the supervisor, which takes one request at a time.

use std::cell::Cell;
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};

use maia_api::Error;
use maia_channel::Postcard;
use maia_supervisor_protocol::{Answer, ControlChannel, Done, Request, SandboxId};
use tokio::sync::{Mutex, MutexGuard};

use crate::Result;
use crate::link::Link;

pub(crate) struct Supervisor {
    link: Link<Request, Result<Answer, Error>, Postcard>,
    queue: Mutex<()>,
    has_finished: Cell<bool>,
}

/// The right to ask. Nothing that is awaited with it may be cancelled, or answers would go astray.
pub(crate) struct Turn<'a> {
    supervisor: &'a Supervisor,
    _place: MutexGuard<'a, ()>,
}

impl Supervisor {
    pub(crate) fn new(channel: ControlChannel) -> Self {
        Self { link: Link::new(channel), queue: Mutex::new(()), has_finished: false.into() }
    }

    pub(crate) async fn turn(&self) -> Turn<'_> {
        Turn { supervisor: self, _place: self.queue.lock().await }
    }

    pub(crate) async fn ask<T: TryFrom<Answer>>(&self, request: Request) -> Result<T> {
        self.turn().await.ask(request, Vec::new()).await
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.has_finished.get()
    }

    pub(crate) async fn gone(&self) -> std::io::Result<()> {
        self.link.closed().await
    }
}

impl Turn<'_> {
    /// The last turn. `stopper` is closed when all but the `staying` sandboxes have gone.
    pub(crate) async fn finish(self, staying: Vec<SandboxId>, stopper: OwnedFd) -> Result<()> {
        self.ask::<Done>(Request::Finish(staying), vec![stopper]).await?;
        self.supervisor.has_finished.set(true);
        std::mem::forget(self);
        Ok(())
    }

    /// Those that came with the last answer.
    pub(crate) fn descriptors(&self) -> Vec<OwnedFd> {
        self.supervisor.link.channel.borrow_mut().take_descriptors()
    }

    /// If the supervisor has gone, this never returns: control ends too, and the next Node finds out what was done.
    pub(crate) async fn ask<T: TryFrom<Answer>>(
        &self,
        request: Request,
        descriptors: Vec<OwnedFd>,
    ) -> Result<T> {
        let link = &self.supervisor.link;
        let sent = link.send(&request, &Vec::from_iter(descriptors.iter().map(AsFd::as_fd))).await;
        // Closed before the wait: a copy of a pipe kept here would hide its end from the caller.
        drop(descriptors);
        match sent {
            Err(error) if !matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                return Err(Error::during("reach the supervisor")(error));
            }
            _ => {}
        }
        let Ok(Some(answer)) = link.receive().await else { return std::future::pending().await };
        Ok(T::try_from(answer?).ok().expect("the supervisor answers what was asked"))
    }
}
