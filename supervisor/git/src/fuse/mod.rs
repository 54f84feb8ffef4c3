//! Answers the kernel. It may cache no name that the host's git changes.

mod state;

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fuser::*;
use maia_channel::{Channel, pending};
use rustix::event::PollFlags;
use rustix::fs::{AtFlags, OFlags};

use crate::Told;
use crate::drafts::Side;
use crate::fault::{Result, refuse};
use crate::folder::Folder;
use crate::nodes::Handle;
use state::{Entry, State, file_type};

const ONLY_FILES: &str = "a link or a special file could make the host's git write elsewhere, or hang";

/// Git's requests come in bursts, and waking a processor for each takes longer than answering it.
const VIGIL: Duration = Duration::from_micros(60);

pub(crate) struct Files {
    state: Mutex<State>,
    device: OwnedFd,
}

fn mode_of(mode: Mode) -> rustix::fs::Mode {
    rustix::fs::Mode::from(u32::from(mode.bits()) & 0o777)
}

impl Files {
    /// `path` is where the sandbox has the view.
    pub(crate) fn new(folder: Folder, path: PathBuf, keeper: Channel<Told, ()>, device: OwnedFd) -> Self {
        Self { state: State::new(folder, path, keeper).into(), device }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    /// Answers, and stays awake for a moment in case another request follows.
    fn answer<R: Reply, T>(&self, reply: R, result: std::result::Result<T, Errno>, send: impl FnOnce(R, T)) {
        match result {
            Ok(value) => send(reply, value),
            Err(error) => reply.fail(error),
        }
        let began = Instant::now();
        while pending(self.device.as_fd(), PollFlags::IN).is_empty() && began.elapsed() < VIGIL {
            std::hint::spin_loop();
        }
    }

    /// Acts on a node, or on a name in it, and reports a refusal.
    fn at<T>(
        &self,
        node: INodeNo,
        name: Option<&OsStr>,
        act: impl FnOnce(&mut State, &Path) -> Result<T>,
    ) -> std::result::Result<T, Errno> {
        let state = &mut *self.state();
        let path = state.nodes.path(node.0, name).map_err(|_| Errno::ESTALE)?;
        act(state, &path).map_err(|fault| state.report(&path, fault))
    }

    fn enter(
        &self,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
        make: impl FnOnce(&mut State, &Path) -> Result<()>,
    ) {
        let result =
            self.at(parent, Some(name), |state, path| make(state, path).and_then(|()| state.look_up(path)));
        self.answer(reply, result, |reply, Entry { attributes, name_life, life }| {
            reply.entry_with_ttls(&life, &name_life, &attributes, Generation(0))
        });
    }

    fn remove(&self, parent: INodeNo, name: &OsStr, flags: AtFlags, reply: ReplyEmpty) {
        let remove = |state: &mut State, path: &Path| {
            state.folder.remove(path, flags).map(|()| state.nodes.removed(path))
        };
        self.answer(reply, self.at(parent, Some(name), remove), acknowledge);
    }
}

trait Reply {
    fn fail(self, error: Errno);
}

macro_rules! replies {
    ($($reply:ty),*) => {
        $(impl Reply for $reply {
            fn fail(self, error: Errno) {
                self.error(error)
            }
        })*
    };
}

replies!(
    ReplyAttr,
    ReplyCreate,
    ReplyData,
    ReplyDirectory,
    ReplyEmpty,
    ReplyEntry,
    ReplyOpen,
    ReplyStatfs,
    ReplyWrite
);

fn acknowledge(reply: ReplyEmpty, (): ()) {
    reply.ok()
}

fn describe(reply: ReplyAttr, Entry { attributes, life, .. }: Entry) {
    reply.attr(&life, &attributes)
}

impl Filesystem for Files {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        // It saves a request. Every kernel since 2.6 has it.
        let _ = config.add_capabilities(InitFlags::FUSE_ATOMIC_O_TRUNC);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.enter(parent, name, reply, |_, _| Ok(()));
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        self.state().nodes.forget(node.0, lookups);
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer(reply, self.at(node, None, |state, _| state.describe(node.0)), describe);
    }

    fn setattr(
        &self,
        _: &Request,
        node: INodeNo,
        changes: SetAttr,
        handle: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let change = |state: &mut State, path: &Path| {
            changes.size.map(|size| state.resize(path, handle.map(|it| it.0), size)).transpose()?;
            changes.mode.map(|mode| state.folder.set_mode(path, mode_of(mode))).transpose()?;
            changes
                .mtime
                .filter(|_| changes.size.is_none())
                .map(|time| state.touch(path, time))
                .transpose()?;
            state.describe(node.0)
        };
        self.answer(reply, self.at(node, None, change), describe);
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        let read = |state: &mut State, path: &Path| {
            Ok(rustix::fs::readlinkat(state.folder.sides.folder(Side::Shared), path, Vec::new())?)
        };
        let result = self.at(node, None, read);
        self.answer(reply, result, |reply, target| reply.data(target.as_bytes()));
    }

    fn mknod(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: FileType,
        _: Mode,
        _: Mode,
        _: u32,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.enter(parent, name, reply, |_, _| refuse(ONLY_FILES));
    }

    fn symlink(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: &Path,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.enter(parent, name, reply, |_, _| refuse(ONLY_FILES));
    }

    /// A second name could be written through after the first was checked. Git renames instead.
    fn link(&self, _: &Request, _: INodeNo, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.enter(parent, name, reply, |state, path| state.folder.make_folder(path, mode_of(mode)));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(parent, name, AtFlags::empty(), reply);
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(parent, name, AtFlags::REMOVEDIR, reply);
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let rename = |state: &mut State, to: &Path| {
            let from = state.nodes.path(parent.0, Some(name))?;
            // The kernel has just seen to it that there is nothing to replace.
            if !flags.difference(RenameFlags::RENAME_NOREPLACE).is_empty() {
                return Err(rustix::io::Errno::INVAL.into());
            }
            state.folder.rename(&from, to, |status| state.nodes.seal(status))?;
            state.nodes.renamed(&from, to);
            state.report_unwritten();
            Ok(())
        };
        self.answer(reply, self.at(new_parent, Some(new_name), rename), acknowledge);
    }

    fn open(&self, _: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let result = self
            .at(node, None, |state, path| state.open(node.0, path, OFlags::from_bits_retain(flags.0 as u32)));
        self.answer(reply, result, |reply, (handle, flags)| reply.opened(FileHandle(handle), flags));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        flags: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyCreate,
    ) {
        let flags = OFlags::from_bits_retain(flags.0 as u32);
        let result = self.at(parent, Some(name), |state, path| state.create(path, flags, mode_of(mode)));
        self.answer(reply, result, |reply, (Entry { attributes, name_life, .. }, (handle, flags))| {
            reply.created_with_ttls(
                &Duration::ZERO,
                &name_life,
                &attributes,
                Generation(0),
                FileHandle(handle),
                flags,
            )
        });
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let result = self.at(node, None, |state, path| state.read(path, handle.0, offset, size as usize));
        self.answer(reply, result, |reply, bytes| reply.data(&bytes));
    }

    fn write(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let write = |state: &mut State, path: &Path| {
            Ok(state.writable(path, handle.0, data)?.write_all_at(data, offset)?)
        };
        let result = self.at(node, None, write);
        self.answer(reply, result, |reply, ()| reply.written(data.len() as u32));
    }

    fn fsync(&self, _: &Request, node: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(
            reply,
            self.at(node, None, |state, _| Ok(state.nodes.file(handle.0)?.0.sync_all()?)),
            acknowledge,
        );
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.state().nodes.close(handle.0);
        self.answer(reply, Ok(()), acknowledge);
    }

    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let result = self.at(node, None, |state, _| Ok(state.nodes.add_handle(Handle::Folder(Vec::new()))));
        self.answer(reply, result, |reply, handle| reply.opened(FileHandle(handle), FopenFlags::empty()));
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let fill = |state: &mut State, path: &Path| {
            let fresh = (offset == 0).then(|| state.folder.list(path)).transpose()?;
            let Handle::Folder(entries) = state.nodes.handle(handle.0)? else { return Ok(()) };
            if let Some(fresh) = fresh {
                *entries = [".", ".."].map(|name| (name.into(), rustix::fs::FileType::Directory)).into();
                entries.extend(fresh);
            }
            let mut rest = (1..).zip(entries.iter()).skip(offset as usize);
            // The number is not the node's, which only a lookup gives out.
            rest.find(|(next, (name, kind))| {
                reply.add(INodeNo(u64::from(u32::MAX)), *next, file_type(*kind), name)
            });
            Ok(())
        };
        let result = self.at(node, None, fill);
        self.answer(reply, result, |reply, ()| reply.ok());
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.state().nodes.close(handle.0);
        self.answer(reply, Ok(()), acknowledge);
    }

    /// Git asks whether a hook may be run.
    fn access(&self, _: &Request, node: INodeNo, wanted: AccessFlags, reply: ReplyEmpty) {
        let check = |state: &mut State, _: &Path| match wanted.contains(AccessFlags::X_OK) {
            true if state.describe(node.0)?.attributes.perm & 0o111 == 0 => {
                Err(rustix::io::Errno::ACCESS.into())
            }
            _ => Ok(()),
        };
        self.answer(reply, self.at(node, None, check), acknowledge);
    }

    fn statfs(&self, _: &Request, node: INodeNo, reply: ReplyStatfs) {
        let result =
            self.at(node, None, |state, _| Ok(rustix::fs::fstatfs(state.folder.sides.folder(Side::Shared))?));
        self.answer(reply, result, |reply, it| {
            let (size, longest) = (it.f_bsize as u32, it.f_namelen as u32);
            reply.statfs(it.f_blocks, it.f_bfree, it.f_bavail, it.f_files, it.f_ffree, size, longest, size)
        });
    }
}
