//! The git view: a FUSE filter over one git folder, for one sandbox.
//!
//! Objects, refs and the index pass through in both directions, once they have been checked. All else that the
//! sandbox writes goes to a private folder, which the host's git never reads.
#![forbid(unsafe_code)]

mod confinement;
mod drafts;
mod fault;
mod folder;
mod fuse;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
pub mod index;
mod names;
mod nodes;
mod objects;
mod owners;
mod refs;
mod repository;
mod settings;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use maia_channel::Channel;
use maia_sandbox::GitView;
use maia_sandbox::process::{release_memory, wait_for};
use serde::{Deserialize, Serialize};

pub use confinement::Confinement;
pub use repository::hash_of;
pub use settings::parse_settings;

use drafts::Drafts;

/// From a view to the sandbox's keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Told {
    /// It is about to take its first lock, and so will have something to tidy.
    Locking,
    /// The index names another version of this guarded file than the work tree has. The path is from its top.
    Unwritten(String),
    Refused {
        path: String,
        reason: String,
    },
}

/// When it is closed for writing, or dropped, the view removes its locks and ends.
pub type ViewChannel = Channel<(), Told>;

/// Serves `view` until the other end of `keeper` closes. The process must have one thread, and end afterwards.
pub fn serve(view: GitView, keeper: Channel<Told, ()>, confinement: &Confinement) -> io::Result<()> {
    let GitView { device, shared, private, terms } = view;
    let mut ending = Channel::<(), ()>::new(keeper.as_fd().try_clone_to_owned()?);
    let drafts = Arc::new(Drafts::new(shared, private));
    let stand_in = terms.user.map(|user| owners::StandIn { owner: terms.owner, user });
    let files = fuse::Files::new(
        folder::Folder::new(drafts.clone(), terms.branch, stand_in),
        terms.path.0.into(),
        keeper,
        device.try_clone()?,
    );
    // So far only the kernel is heard. A sandbox that never uses git is spared the time and memory of the rest.
    let session = fuser::Session::from_fd(files, device, fuser::SessionACL::All, fuser::Config::default())?;
    release_memory();
    if let [_, true] = wait_for([session.as_fd(), ending.as_fd()], None)? {
        return Ok(());
    }
    confinement.enter(&drafts, terms.user).map_err(|failure| io::Error::other(failure.message))?;
    std::thread::Builder::new().spawn(|| session.run())?;
    while let Ok(Some(())) = ending.receive() {}
    drafts.abandon();
    Ok(())
}
