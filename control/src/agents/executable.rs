//! An executor's program: found on PATH, and known by its digest.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maia_api::{Caller, Code, Error, SessionId};
use maia_channel::descriptor_path;
use maia_policy_compiler::{Access, Report};
use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::Result;
use crate::service::Service;
use crate::sessions::Kept;
use crate::store::{Durability, Store};

const LARGEST_BYTES: u64 = 2 << 30;
const MOST_REMEMBERED: usize = 64;

/// Device, inode and the time of the last change.
type Identity = (u64, u64, i64, i64);

/// These programs are hundreds of megabytes, so each is read once, and no launch waits for that.
#[derive(Default)]
pub(crate) struct Digests(RefCell<HashMap<Identity, Rc<OnceCell<Option<String>>>>>);

pub(super) struct Executable {
    pub(super) path: PathBuf,
    file: Option<(File, Rc<OnceCell<Option<String>>>)>,
}

impl Executable {
    pub(super) fn find(service: &Service, caller: &Caller, name: &Path, policy: &Report) -> Result<Self> {
        let is_program =
            |it: &PathBuf| fs::metadata(it).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
        let path = if name.iter().count() > 1 {
            caller.folder.as_path().join(name)
        } else {
            let folders = std::env::split_paths(caller.path("PATH").unwrap_or("".as_ref()));
            folders.filter(|it| it.is_absolute()).map(|it| it.join(name)).find(is_program).ok_or_else(
                || {
                    Error::new(
                        Code::CommandNotFound,
                        format!("{} is not on your PATH", name.display()),
                        "install it, or add its folder",
                    )
                },
            )?
        };
        let file = open_if_shown(&path, policy).map(|(file, identity)| {
            let mut known = service.live.digests.0.borrow_mut();
            if known.len() >= MOST_REMEMBERED {
                known.clear();
            }
            (file, known.entry(identity).or_default().clone())
        });
        Ok(Self { path, file })
    }

    pub(super) fn digest(&self) -> Option<String> {
        self.file.as_ref()?.1.get()?.clone()
    }

    /// Adds its digest to the record of this run, if that was made without.
    pub(super) async fn record(self, service: &Service, (id, run): (SessionId, u32)) -> Option<()> {
        let (file, cell) = self.file?;
        let digest = cell
            .get_or_init(async || tokio::task::spawn_blocking(|| hash(file)).await.ok()?.ok())
            .await
            .clone();
        let add = |store: &Store| {
            let mut kept: Kept = store.get(id)?;
            let agent = kept
                .session
                .agent
                .as_mut()
                .filter(|it| kept.session.run == run && it.executable_digest.is_none());
            agent.map(|it| it.executable_digest = digest).map_or(Ok(()), |()| store.put(&kept))
        };
        service.write(Durability::Written, add).ok()
    }
}

/// An agent may have named it, and must learn nothing of a file that it could not read.
fn open_if_shown(path: &Path, policy: &Report) -> Option<(File, Identity)> {
    let place = File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?);
    let (found, handle) = (place.metadata().ok()?, descriptor_path(&place));
    let is_shown = found.is_file()
        && found.len() <= LARGEST_BYTES
        && policy.access(&fs::read_link(&handle).ok()?) > Access::Deny;
    Some((
        is_shown.then(|| File::open(handle))?.ok()?,
        (found.dev(), found.ino(), found.ctime(), found.ctime_nsec()),
    ))
}

fn hash(file: File) -> io::Result<String> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(64 << 10, file), Sha256::new());
    while let length @ 1.. = reader.fill_buf()?.len() {
        hasher.update(reader.buffer());
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
