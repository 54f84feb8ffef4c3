//! An object reaches the host only under its own name. All other checks rest on that.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use gix_hash::ObjectId;
use gix_pack::data::DecodeLimits;
use gix_pack::index::verify::{Mode, PackContext, integrity};

use crate::fault::{Fault, Result, refuse};

/// Of one packed object, and of all that it takes to unpack it.
pub(crate) const LIMITS: DecodeLimits =
    DecodeLimits { max_entry_bytes: Some(1 << 30), max_decode_workspace_bytes: Some(2 << 30) };

/// `path` ends with the two parts of the object's name.
pub(crate) fn check_loose(file: &File, path: &Path) -> Result<()> {
    let mut parts = path.iter().map(|part| part.as_encoded_bytes()).rev();
    let name =
        parts.next().zip(parts.next()).and_then(|(rest, fan)| ObjectId::from_hex(&[fan, rest].concat()).ok());
    let Some(name) = name else { return refuse("that is not an object's name") };
    let mut stream = flate2::bufread::ZlibDecoder::new(BufReader::new(file));
    let mut hasher = gix_hash::io::Write::new(std::io::sink(), name.kind());
    let is_whole = std::io::copy(&mut stream, &mut hasher).is_ok() && stream.get_mut().fill_buf()?.is_empty();
    if is_whole && hasher.hash.try_finalize().is_ok_and(|found| found == name) {
        return Ok(());
    }
    refuse("its contents are not the object that it is named for")
}

pub(crate) fn check_pack(pack: &Path, index: &Path, hash: gix_hash::Kind) -> Result<()> {
    let check = || {
        let data = gix_pack::data::File::at(pack, hash)?.with_decode_limits(LIMITS);
        let options =
            integrity::Options { verify_mode: Mode::HashCrc32, thread_limit: Some(2), ..Default::default() };
        let context = Some(PackContext { data: &data, options });
        gix_pack::index::File::at(index, hash)?.verify_integrity(
            context,
            &mut gix_utils::progress::Discard,
            &|| false,
        )
    };
    check().map(drop).map_err(|error| Fault::Refused(format!("the pack does not check out: {error}")))
}
