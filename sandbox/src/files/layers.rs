//! Overlays that let a sandbox change a host folder without touching it.
//!
//! Mounting one upper folder twice breaks the first mount. So each overlay is mounted once and copied into
//! every sandbox that uses it, and a lock on the upper folder is held wherever a copy is.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, Stat};
use rustix::mount::UnmountFlags;

use super::workbench::Workbench;
use super::{locate, mount};

/// More stay mounted only while a sandbox uses them.
const MAX_KEPT: usize = 64;

#[derive(Default)]
pub(crate) struct Layers {
    workbench: Option<Workbench>,
    /// The most recently used is last.
    kept: VecDeque<Layer>,
    made: u64,
}

struct Layer {
    key: Key,
    /// On the workbench.
    folder: PathBuf,
    overlay: OwnedFd,
    lock: File,
}

#[derive(PartialEq)]
struct Key {
    store: PathBuf,
    lower: (u64, u64),
}

impl Layers {
    /// A detached overlay and its lock. Changes go beneath `store`. `lower` gives the host's folder, which
    /// `status` describes, as a detached mount.
    pub(super) fn open(
        &mut self,
        store: PathBuf,
        status: &Stat,
        user: Option<u32>,
        lower: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> io::Result<[OwnedFd; 2]> {
        let workbench = match &mut self.workbench {
            Some(workbench) => workbench,
            none => none.insert(Workbench::new()?),
        };
        let key = Key { store, lower: (status.st_dev, status.st_ino) };
        let mut found =
            self.kept.iter().position(|it| it.key.store == key.store).and_then(|at| self.kept.remove(at));
        let stale =
            found.take_if(|it| it.key != key || rustix::fs::fstat(&it.lock).is_ok_and(|it| it.st_nlink == 0));
        let oldest = self.kept.len().ge(&MAX_KEPT).then(|| self.kept.pop_front()).flatten();
        for layer in stale.into_iter().chain(oldest) {
            workbench.visit(|| remove(&layer.folder))?;
        }
        let layer = match found {
            Some(layer) => layer,
            None => {
                self.made += 1;
                Layer::mount(workbench, key, format!("/{}", self.made).into(), lower()?, user)?
            }
        };
        let layer = self.kept.push_back_mut(layer);
        layer.refresh()?;
        Ok([
            workbench.visit(|| mount::copy(&layer.overlay, mount::WRITABLE))?,
            layer.lock.try_clone()?.into(),
        ])
    }
    /// Lets the overlay with this `store`, if there is one, show what the host has added.
    pub(crate) fn refresh(&self, store: &Path) -> io::Result<()> {
        self.kept.iter().filter(|layer| layer.key.store == store).try_for_each(Layer::refresh)
    }
}

impl Layer {
    /// Reconfiguring drops the cached names, among them "not there" for what the host has since downloaded.
    fn refresh(&self) -> io::Result<()> {
        mount::reconfigure(&self.overlay, &[])
    }

    fn mount(
        workbench: &Workbench,
        key: Key,
        folder: PathBuf,
        lower: OwnedFd,
        user: Option<u32>,
    ) -> io::Result<Self> {
        let (slot, lock) = lock_free_slot(&key.store)?;
        std::os::unix::fs::chown(slot.join("upper"), user, user)?;
        let scratch = slot.join("work/work");
        let slot = mount::copy(locate(CWD, &slot)?, mount::WRITABLE)?;
        let paths = ["lower", "slot/upper", "slot/work"].map(|name| format!("{}/{name}", folder.display()));
        let mut options =
            vec![("lowerdir", &*paths[0]), ("upperdir", &paths[1]), ("workdir", &paths[2]), ("index", "off")];
        // Only real root can set the `trusted` attributes that overlayfs uses otherwise.
        options.extend(user.is_none().then_some(("userxattr", "")));
        let attach = |tree: &OwnedFd, point: &Path| {
            fs::create_dir(point)?;
            mount::attach(tree, locate(CWD, point)?)
        };
        let build = || {
            attach(&mount::create("tmpfs", &[], mount::WRITABLE)?, &folder)?;
            attach(&lower, &folder.join("lower"))?;
            attach(&slot, &folder.join("slot"))?;
            let overlay = mount::create("overlay", &options, mount::WRITABLE)?;
            attach(&overlay, &folder.join("overlay")).map(|()| overlay)
        };
        let overlay = workbench.visit(|| build().inspect_err(|_| drop(remove(&folder))))?;
        // Overlayfs makes it with no permissions, which would keep its owner from deleting the store.
        rustix::fs::chmod(scratch, Mode::RWXU)?;
        Ok(Self { key, folder, overlay, lock })
    }
}

/// The first slot, unless a sandbox from before a restart still has that one mounted.
fn lock_free_slot(store: &Path) -> io::Result<(PathBuf, File)> {
    for number in 0u32.. {
        let slot = store.join(number.to_string());
        ["upper", "work"].iter().try_for_each(|name| fs::create_dir_all(slot.join(name)))?;
        let lock = File::open(&slot)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {}
            locked => return locked.map(|()| (slot, lock)).map_err(Into::into),
        }
    }
    unreachable!("fewer locks are held than there are numbers")
}

fn remove(folder: &Path) -> io::Result<()> {
    rustix::mount::unmount(folder, UnmountFlags::DETACH)?;
    fs::remove_dir(folder)
}
