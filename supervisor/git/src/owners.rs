//! The owners in an index, for a sandbox that stands in for the owner of its files.
//!
//! Git takes a file whose ids differ from its entry's for changed, and reads it again. `core.checkStat=minimal` would
//! spare it that, and then it would miss a change that keeps the size and the second.

use gix_hash::Kind;

use crate::index::owner_offsets;

/// A uid and a gid.
type Ids = [u32; 2];

#[derive(Clone, Copy)]
pub(crate) struct StandIn {
    pub(crate) owner: Ids,
    pub(crate) user: u32,
}

impl StandIn {
    /// Turns the host's index into the sandbox's.
    pub(crate) fn show(self, index: &mut [u8]) {
        // The wrong kind does not parse, and opening the repository to ask would cost each `git status`.
        [Kind::Sha1, Kind::Sha256]
            .into_iter()
            .find_map(|hash| replace(index, hash, self.owner, [self.user; 2]));
    }

    /// The reverse.
    pub(crate) fn hide(self, index: &mut [u8], hash: Kind) {
        replace(index, hash, [self.user; 2], self.owner);
    }
}

/// `None`, with nothing changed, if it is no such index.
fn replace(index: &mut [u8], hash: Kind, from: Ids, to: Ids) -> Option<()> {
    let (body, checksum) = index.split_at_mut(index.len().checked_sub(hash.len_in_bytes())?);
    for at in owner_offsets(body, hash)? {
        for (field, (from, to)) in body[at..].as_chunks_mut().0.iter_mut().zip(from.into_iter().zip(to)) {
            if *field == from.to_be_bytes() {
                *field = to.to_be_bytes();
            }
        }
    }
    // With `index.skipHash` there is none.
    if checksum.iter().any(|byte| *byte != 0) {
        let mut hasher = gix_hash::hasher(hash);
        hasher.update(body);
        // A known collision keeps its old checksum, which git will then refuse.
        hasher.try_finalize().iter().for_each(|id| checksum.copy_from_slice(id.as_bytes()));
    }
    Some(())
}
