//! Finds the Sessions that are writing to a checkout.

use std::path::Path;

use maia_api::SessionId;
use maia_plan::Bytes;

use crate::service::Service;

/// Those that can write to `folder`, each with the folder that it was granted.
pub(super) fn writers(service: &Service, folder: &Path) -> Vec<(Bytes, SessionId)> {
    let (keepers, mut found) = (service.live.keepers.borrow(), Vec::new());
    let mut note = |id: SessionId, keeper: &super::Keeper| {
        let granted =
            keeper.gauge.borrow().writable.iter().rfind(|it| folder.starts_with(it.as_path())).cloned();
        found.extend(granted.filter(|_| keeper.is_running()).map(|granted| (granted, id)));
    };
    keepers.iter().for_each(|(id, keeper)| note(*id, keeper));
    service.live.unrecorded.each_running(note);
    found
}

pub(super) fn writer_of(service: &Service, workspace: &Bytes) -> Option<SessionId> {
    writers(service, workspace.as_path())
        .into_iter()
        .find(|(granted, _)| granted == workspace)
        .map(|(_, id)| id)
}
