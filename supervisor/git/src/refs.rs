//! Reads the objects that a ref, a log or a list of refs names. Whatever git would not have written is refused.

use std::collections::HashSet;

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;

use crate::fault::{Fault, Result, refuse};
use crate::names::{Kind, REPLACEMENT};

pub(crate) enum Target<'a> {
    Object(ObjectId),
    Symbolic(&'a [u8]),
}

fn malformed() -> Fault {
    Fault::Refused("git would not understand its contents".into())
}

fn id(text: &[u8], hash: gix_hash::Kind) -> Result<ObjectId> {
    ObjectId::from_hex(text).ok().filter(|id| id.kind() == hash).ok_or_else(malformed)
}

fn check_name(name: &[u8]) -> Result<&[u8]> {
    if name.starts_with(b"refs/replace/") {
        return refuse(REPLACEMENT);
    }
    let is_valid = name.starts_with(b"refs/") && <&gix_ref::FullNameRef>::try_from(name.as_bstr()).is_ok();
    is_valid.then_some(name).ok_or_else(malformed)
}

pub(crate) fn target(text: &[u8], hash: gix_hash::Kind) -> Result<Target<'_>> {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    match text.strip_prefix(b"ref: ") {
        Some(name) => check_name(name).map(Target::Symbolic),
        None => id(text, hash).map(Target::Object),
    }
}

/// The objects in the lines of `text` that are not among those of `before`.
pub(crate) fn added(kind: Kind, text: &[u8], before: &[u8], hash: gix_hash::Kind) -> Result<Vec<ObjectId>> {
    if !text.is_empty() && !text.ends_with(b"\n") {
        return Err(malformed());
    }
    let known: HashSet<_> = before.lines_with_terminator().collect();
    let mut ids = Vec::new();
    for line in text.lines_with_terminator().filter(|line| !known.contains(line)) {
        let mut words = line[..line.len() - 1].splitn(3, |byte| *byte == b' ');
        match (kind, [(); 3].map(|()| words.next())) {
            (Kind::Marker, [Some(only), None, _]) => ids.push(id(only, hash)?),
            (Kind::Log, [Some(old), Some(new), Some(_)]) => ids.extend([id(old, hash)?, id(new, hash)?]),
            (Kind::PackedRefs, [Some(b"#"), Some(b"pack-refs"), _]) if text.starts_with(line) => {}
            (Kind::PackedRefs, [Some([b'^', peeled @ ..]), None, _]) => ids.push(id(peeled, hash)?),
            (Kind::PackedRefs, [Some(object), Some(name), None]) => {
                ids.push(check_name(name).and(id(object, hash))?)
            }
            _ => return Err(malformed()),
        }
    }
    ids.retain(|id| !id.is_null());
    Ok(ids)
}
