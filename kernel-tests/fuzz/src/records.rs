//! What the kernel, git and a keeper write for the Node to read.

use std::io::Write;

use maia_supervisor_protocol::output::OutputFile;

#[allow(dead_code, reason = "the Node uses the rest")]
#[path = "../../../control/src/git/listing.rs"]
mod listing;
#[allow(dead_code, reason = "the Node uses the rest")]
#[path = "../../../sandbox/src/files/table.rs"]
mod table;

/// As git's list of files, which reads the same once it has been written, and as a table of mounts.
pub(crate) fn lists(bytes: &[u8]) -> bool {
    let files = listing::parse(bytes);
    assert_eq!(listing::parse(&listing::spell(&files)), files);
    !(files.is_empty() & table::parse(bytes).is_empty())
}

/// No excerpt is longer than what was asked for, or reaches past the end.
pub(crate) fn output(bytes: &[u8]) -> bool {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.set_len(1 << 20)).unwrap();
    let Ok(output) = OutputFile::open(file) else { return false };
    let excerpts = Vec::from_iter([0, 1000, u64::MAX].into_iter().flat_map(|from| output.read(from, 4096)));
    assert!(
        excerpts.iter().all(|it| it.bytes.len() <= 4096 && it.start + it.bytes.len() as u64 <= it.written)
    );
    output.status().is_ok() && !excerpts.is_empty()
}
