//! What was made of a file or a folder, kept until that changes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::disk;

const MOST_KEPT: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    inode: (u64, u64),
    changed: Duration,
}

impl Stamp {
    /// `None` for a change so recent that another, within the same tick of the file system's clock, would not show.
    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let tick =
            if changed.subsec_nanos() == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let is_settled = UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(changed) > tick);
        is_settled.then_some(Self { inode: (metadata.dev(), metadata.ino()), changed })
    }
}

type Reading<T> = Result<T, ErrorKind>;

pub(crate) struct Stamped<T>(RefCell<HashMap<PathBuf, (Stamp, Reading<T>)>>);

impl<T> Default for Stamped<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Stamped<T> {
    /// An error is kept only if the contents are to blame, so that a bad file is not read again at each launch.
    pub(crate) fn get(&self, path: &Path, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let stamp = Stamp::of(&disk::metadata(path)?);
        if let Some((_, known)) = self.0.borrow().get(path).filter(|(known, _)| Some(*known) == stamp) {
            return Ok(known.clone()?);
        }
        let fresh = match read() {
            Err(error) if !disk::is_about_contents(&error) => return Err(error),
            read => read.map_err(|error| error.kind()),
        };
        let mut kept = self.0.borrow_mut();
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.extend(stamp.map(|stamp| (path.into(), (stamp, fresh.clone()))));
        Ok(fresh?)
    }
}

#[test]
fn only_an_error_about_the_contents_is_kept() {
    let (cache, path) = (Stamped::default(), Path::new("/bin/sh"));
    let get = |answer: Reading<u8>| cache.get(path, || Ok(answer?)).map_err(|it| it.kind());
    assert_eq!(get(Err(ErrorKind::PermissionDenied)), Err(ErrorKind::PermissionDenied));
    assert_eq!(get(Err(ErrorKind::InvalidData)), Err(ErrorKind::InvalidData));
    assert_eq!(get(Ok(1)), Err(ErrorKind::InvalidData));
}
