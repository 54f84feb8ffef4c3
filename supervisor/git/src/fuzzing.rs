//! The parsers, for `maia-fuzz`. Each returns whether it understood its input.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_hash::Kind::{Sha1, Sha256};

use crate::index::{Index, Reader, is_gitlink};
use crate::names::{Kind, classify};
use crate::owners::StandIn;
use crate::{refs, settings};

/// Other owners change nothing else that is read from it.
pub fn index(bytes: &[u8]) -> bool {
    let (mut other, read) = (bytes.to_vec(), |bytes: &[u8]| Index::whole(bytes, Sha1, |_| None));
    StandIn { owner: [7, 8], user: 0 }.hide(&mut other, Sha1);
    assert_eq!(read(&other).map(|it| (it.gitlinks, it.trees)), read(bytes).map(|it| (it.gitlinks, it.trees)));
    [Sha1, Sha256].map(|hash| Index::whole(bytes, hash, |_| Some(bytes.into())).is_some()).contains(&true)
}

/// As far as another implementation reads it too, the two see the same entries, and no gitlink is missed.
pub fn tree(bytes: &[u8]) -> bool {
    let (mut reader, mut others) =
        (Reader(bytes), gix_object::TreeRefIter::from_bytes(bytes, Sha1).map_while(Result::ok).fuse());
    while !reader.0.is_empty() {
        let Some((mode, name, id)) = reader.tree_entry(Sha1) else { return false };
        if let Some(other) = others.next() {
            assert_eq!((name, &*id), (&**other.filename, other.oid));
            assert!(is_gitlink(mode) || other.mode.value() & 0o170_000 != 0o160_000);
        }
    }
    true
}

/// As a ref, a list of refs, a log, settings, and a name in a git folder.
pub fn text(bytes: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(bytes));
    for has_head in [false, true] {
        let name = classify(path, None, |_| has_head);
        assert!(name.worktree.starts_with(&name.repository));
    }
    let target = refs::target(bytes, Sha1);
    assert!(!matches!(target, Ok(refs::Target::Symbolic(name)) if name.windows(2).any(|it| it == b"..")));
    let lists =
        [Kind::Marker, Kind::Log, Kind::PackedRefs].map(|kind| refs::added(kind, bytes, b"", Sha1).is_ok());
    let merged = settings::merge(b"", bytes, b"[core]\nbare = false\n");
    assert!(merged.as_ref().is_none_or(|it| settings::parse_settings(it).is_some()));
    target.is_ok() || lists.contains(&true) || merged.is_some()
}
