//! Ties the kernel's numbers to the folder's paths, and decides what the kernel may cache.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{FileAttr, FopenFlags, INodeNo, TimeOrNow};
use maia_channel::Channel;
use rustix::fs::{FileType, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;

use crate::Told;
use crate::fault::{Fault, Result, refuse};
use crate::folder::{Folder, Writing, type_of};
use crate::names::{Class, Kind, Name};
use crate::nodes::{Handle, Nodes, Shown, identity};

/// For the folders that git never turns into files, and for objects, which never change.
const LIFE: Duration = Duration::from_secs(1);
const LASTING: [&str; 7] = ["", "hooks", "info", "objects", "objects/info", "refs", "refs/heads"];
/// A second change within one tick of the file system's clock would not show.
const SETTLING_TIME: Duration = Duration::from_millis(20);

pub(super) struct State {
    pub(super) folder: Folder,
    pub(super) nodes: Nodes,
    path: PathBuf,
    keeper: Channel<Told, ()>,
    has_written: bool,
    /// A process is not yet its user when it gets its state.
    owner: LazyLock<(u32, u32)>,
}

pub(super) struct Entry {
    pub(super) attributes: FileAttr,
    /// How long the kernel may keep the name, and the attributes. A lookup renews both.
    pub(super) name_life: Duration,
    pub(super) life: Duration,
}

type Opened = (u64, FopenFlags);

pub(super) fn file_type(kind: FileType) -> fuser::FileType {
    match kind {
        FileType::Directory => fuser::FileType::Directory,
        FileType::Symlink => fuser::FileType::Symlink,
        FileType::Socket => fuser::FileType::Socket,
        FileType::Fifo => fuser::FileType::NamedPipe,
        _ => fuser::FileType::RegularFile,
    }
}

fn time(seconds: i64, nanoseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
}

fn own_ids() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

/// Git reads these by their size, so the file that is opened must be the one that was looked up.
fn is_pinned(name: &Name) -> bool {
    matches!(name.class, Class::Shared(Kind::Index | Kind::PackedRefs))
        || ["config", "packed-refs"].iter().any(|it| name.rest == Path::new(it))
}

impl State {
    pub(super) fn new(folder: Folder, path: PathBuf, keeper: Channel<Told, ()>) -> Self {
        let owner = LazyLock::new(own_ids as fn() -> _);
        Self { folder, nodes: Nodes::new(), path, keeper, has_written: false, owner }
    }

    /// The keeper hears of a refusal before the sandbox does.
    pub(super) fn report(&self, path: &Path, fault: Fault) -> fuser::Errno {
        match fault {
            Fault::System(error) => fuser::Errno::from_i32(error.raw_os_error()),
            Fault::Refused(reason) => {
                let path = self.path.join(path).to_string_lossy().escape_debug().to_string();
                drop(self.keeper.send(&Told::Refused { path, reason }, &[]));
                fuser::Errno::EPERM
            }
        }
    }

    fn entry(&mut self, number: u64, path: &Path, status: &Stat) -> Entry {
        let name = self.folder.name(path);
        let is_lasting = match name.class {
            Class::Shared(kind) => kind.is_object(),
            // No other git uses the same temporary name.
            Class::Draft => name.rest.starts_with("objects") && path.extension().is_none(),
            Class::Folder => name.rest.starts_with("objects") || name.rest == Path::new("logs"),
            _ => type_of(status).is_dir() && LASTING.iter().any(|it| name.rest == Path::new(it)),
        };
        let attributes = FileAttr {
            ino: INodeNo(number),
            size: status.st_size as u64,
            blocks: status.st_blocks as u64,
            atime: time(status.st_atime, status.st_atime_nsec),
            mtime: time(status.st_mtime, status.st_mtime_nsec),
            ctime: time(status.st_ctime, status.st_ctime_nsec),
            crtime: UNIX_EPOCH,
            kind: file_type(type_of(status)),
            perm: (status.st_mode & 0o777) as u16,
            nlink: 1,
            uid: self.owner.0,
            gid: self.owner.1,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        };
        let is_replaced_whole =
            is_pinned(&name) || matches!(name.class, Class::Shared(Kind::Head | Kind::Ref));
        let life = |is_kept| if is_kept { LIFE } else { Duration::ZERO };
        Entry { attributes, name_life: life(is_lasting), life: life(is_lasting || is_replaced_whole) }
    }

    /// Git says that it could not replace such a file, and goes on as if it had.
    pub(super) fn report_unwritten(&mut self) {
        for path in self.folder.unwritten.drain(..) {
            drop(self.keeper.send(&Told::Unwritten(path.to_string_lossy().escape_debug().to_string()), &[]));
        }
    }

    pub(super) fn look_up(&mut self, path: &Path) -> Result<Entry> {
        let (mut status, mut pin) = (self.folder.find(path)?.1, None);
        if type_of(&status).is_file() && !self.nodes.has(path, &status) && is_pinned(&self.folder.name(path))
        {
            status = rustix::fs::fstat(pin.insert(Arc::new(self.folder.open_to_read(path)?)))?;
        }
        let number = self.nodes.found(path, &status);
        if let Some(pin) = pin {
            self.nodes.get(number)?.pin = Some(pin);
        }
        Ok(self.entry(number, path, &status))
    }

    pub(super) fn describe(&mut self, number: u64) -> Result<Entry> {
        let node = self.nodes.get(number)?;
        let (path, was_folder) = (node.path.clone(), node.identity.is_none());
        let status = match node.file() {
            Some(file) => rustix::fs::fstat(file)?,
            None => self.folder.find(&path)?.1,
        };
        // The kernel then looks the name up again.
        if was_folder != type_of(&status).is_dir() {
            return Err(Errno::STALE.into());
        }
        Ok(self.entry(number, &path, &status))
    }

    pub(super) fn open(&mut self, number: u64, path: &Path, flags: OFlags) -> Result<Opened> {
        let (file, writing) = if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) {
            self.open_to_write(path, flags & (OFlags::TRUNC | OFlags::APPEND), Mode::empty())?
        } else {
            // If the name has been given to another file since the lookup, all who share the node still get the same.
            let open = self.nodes.get(number)?.file();
            (open.map_or_else(|| self.folder.open_to_read(path).map(Arc::new), Ok)?, Writing::Nothing)
        };
        let status = rustix::fs::fstat(&file)?;
        self.hand_out(number, path, (file, writing), &status)
    }

    pub(super) fn create(&mut self, path: &Path, flags: OFlags, mode: Mode) -> Result<(Entry, Opened)> {
        let flags = OFlags::CREATE | flags & (OFlags::EXCL | OFlags::TRUNC | OFlags::APPEND);
        let (file, writing) = self.open_to_write(path, flags, mode)?;
        let status = rustix::fs::fstat(&file)?;
        let number = self.nodes.found(path, &status);
        Ok((self.entry(number, path, &status), self.hand_out(number, path, (file, writing), &status)?))
    }

    fn open_to_write(&mut self, path: &Path, flags: OFlags, mode: Mode) -> Result<(Arc<File>, Writing)> {
        if !std::mem::replace(&mut self.has_written, true) {
            drop(self.keeper.send(&Told::Locking, &[]));
        }
        self.folder.open_to_write(path, flags, mode)
    }

    fn hand_out(
        &mut self,
        number: u64,
        path: &Path,
        (file, writing): (Arc<File>, Writing),
        status: &Stat,
    ) -> Result<Opened> {
        let (class, node) = (self.folder.name(path).class, self.nodes.get(number)?);
        let is_settled =
            time(status.st_ctime, status.st_ctime_nsec).elapsed().is_ok_and(|age| age > SETTLING_TIME);
        let stamp = (status.st_size, status.st_ctime, status.st_ctime_nsec);
        let is_cached = node.identity == identity(status) && node.cached == Some(stamp);
        let caching = match class {
            // Each line must come in one piece, and what the host appends must show.
            _ if writing != Writing::Nothing => FopenFlags::FOPEN_DIRECT_IO,
            Class::Shared(Kind::Head | Kind::Ref | Kind::Log | Kind::Marker) => FopenFlags::FOPEN_DIRECT_IO,
            _ if is_cached => FopenFlags::FOPEN_KEEP_CACHE,
            _ => FopenFlags::empty(),
        };
        node.cached = (is_settled && caching != FopenFlags::FOPEN_DIRECT_IO).then_some(stamp);
        // It has been written to in private since, or was made by a rename.
        node.pin.take_if(|_| node.identity != identity(status));
        (node.identity, node.open) = (identity(status), Arc::downgrade(&file));
        let handle = self.nodes.add_handle(Handle::File {
            file,
            identity: identity(status),
            writing,
            shown: Shown::Undecided,
        });
        Ok((handle, caching | FopenFlags::FOPEN_NOFLUSH))
    }

    pub(super) fn read(&mut self, path: &Path, handle: u64, offset: u64, size: usize) -> Result<Vec<u8>> {
        let Handle::File { file, shown, .. } = self.nodes.handle(handle)? else {
            return Err(Errno::ISDIR.into());
        };
        if matches!(shown, Shown::Undecided) {
            *shown = self.folder.show(path, file)?.map_or(Shown::AsItIs, Shown::Instead);
        }
        if let Shown::Instead(all) = shown {
            let rest = all.get(offset as usize..).unwrap_or_default();
            return Ok(rest[..size.min(rest.len())].into());
        }
        let mut bytes = Vec::with_capacity(size);
        rustix::io::pread(&**file, rustix::buffer::spare_capacity(&mut bytes), offset)?;
        bytes.truncate(size);
        Ok(bytes)
    }

    /// The file behind `handle`, if `data` may be written to it.
    pub(super) fn writable(&mut self, path: &Path, handle: u64, data: &[u8]) -> Result<Arc<File>> {
        match self.nodes.file(handle)? {
            (file, Writing::Anything) => Ok(file),
            (file, Writing::Lines) => self.folder.check_lines(path, data).map(|()| file),
            (_, Writing::Nothing) => {
                refuse("it has been checked and put in place, and cannot be written to any more")
            }
        }
    }

    pub(super) fn resize(&mut self, path: &Path, handle: Option<u64>, size: u64) -> Result<()> {
        let (file, writing) = match handle {
            Some(handle) => self.nodes.file(handle)?,
            None => self.open_to_write(path, OFlags::empty(), Mode::empty())?,
        };
        match writing {
            Writing::Anything => Ok(file.set_len(size)?),
            Writing::Lines if size == 0 => Ok(file.set_len(0)?),
            _ => refuse("cut short, it would no longer be what was checked"),
        }
    }

    pub(super) fn touch(&mut self, path: &Path, time: TimeOrNow) -> Result<()> {
        let time = match time {
            TimeOrNow::SpecificTime(time) => time,
            TimeOrNow::Now => SystemTime::now(),
        };
        let time = Timespec::try_from(time.duration_since(UNIX_EPOCH).unwrap_or_default())
            .map_err(|_| Errno::INVAL)?;
        self.folder.set_times(path, Timestamps { last_access: time, last_modification: time })
    }
}
