//! The Node's one inotify instance. Its events are left in the kernel until a census wants them.

use std::cell::{LazyCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::rc::{Rc, Weak};

use maia_channel::{descriptor_path, pending};
use rustix::event::{PollFlags, epoll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// The user's editors draw on the same allowance.
const SHARE_OF_ALLOWANCE: usize = 4;
/// As many as the kernel queues by default.
const MOST_CHANGES: usize = 16_384;

pub(super) enum Changes {
    /// In the folders with these watches.
    In(HashSet<i32>),
    Unknown,
}

impl Default for Changes {
    fn default() -> Self {
        Self::In(HashSet::new())
    }
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::In(changed) if changed.is_empty())
    }

    pub(super) fn add(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::In(changed), Self::In(more)) if changed.len() < MOST_CHANGES => changed.extend(more),
            _ => *self = Self::Unknown,
        }
    }
}

struct Instance {
    inotify: OwnedFd,
    /// Readable when `inotify` is. Whoever has a copy does not keep the watches alive.
    alarm: OwnedFd,
    most: usize,
    /// The kernel has one watch for a folder, however many trees it lies in.
    live: RefCell<HashMap<i32, Weak<Held>>>,
}

struct Held(i32, Rc<Instance>);

impl Drop for Held {
    fn drop(&mut self) {
        self.1.live.borrow_mut().remove(&self.0);
        let _ = inotify::remove_watch(&self.1.inotify, self.0);
    }
}

pub(super) struct Watch(Rc<Held>);

impl Watch {
    pub(super) fn number(&self) -> i32 {
        self.0.0
    }
}

pub(super) struct Watches {
    /// Made late, so that the Node's other processes never have it.
    instance: LazyCell<Option<Rc<Instance>>>,
    /// A pipe, which is closed before events are taken from the kernel.
    taken: Option<(OwnedFd, OwnedFd)>,
}

impl Default for Watches {
    fn default() -> Self {
        let open = || {
            let allowance = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let alarm = epoll::create(epoll::CreateFlags::CLOEXEC).ok()?;
            epoll::add(&alarm, &inotify, epoll::EventData::new_u64(0), epoll::EventFlags::IN).ok()?;
            let most = allowance.trim().parse::<usize>().ok()? / SHARE_OF_ALLOWANCE;
            Some(Instance { inotify, alarm, most, live: RefCell::default() }.into())
        };
        Self { instance: LazyCell::new(open), taken: None }
    }
}

impl Watches {
    pub(super) fn are_scarce(&self) -> bool {
        self.instance.as_ref().is_some_and(|it| it.live.borrow().len() > it.most / 2)
    }

    pub(super) fn add(&self, folder: &File) -> Option<Watch> {
        let instance = self.instance.as_ref().filter(|it| it.live.borrow().len() < it.most)?;
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let number = inotify::add_watch(&instance.inotify, descriptor_path(folder), events).ok()?;
        let known = instance.live.borrow().get(&number).and_then(Weak::upgrade);
        let held = known.unwrap_or_else(|| Held(number, instance.clone()).into());
        instance.live.borrow_mut().insert(number, Rc::downgrade(&held));
        Some(Watch(held))
    }

    /// Since the last call, if there were any.
    pub(super) fn changes(&mut self) -> Option<Changes> {
        let instance =
            self.instance.as_ref().filter(|it| !pending(it.inotify.as_fd(), PollFlags::IN).is_empty())?;
        self.taken = None;
        let (mut buffer, mut changed) = ([MaybeUninit::uninit(); 16 << 10], Some(HashSet::new()));
        let mut events = inotify::Reader::new(&instance.inotify, &mut buffer);
        // A Session that makes files without pause must not hold the Node here.
        for _ in 0..2 * MOST_CHANGES {
            let Ok(event) = events.next() else { return Some(changed.map_or(Changes::Unknown, Changes::In)) };
            changed.take_if(|_| event.events().contains(ReadFlags::QUEUE_OVERFLOW));
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            if event.events().contains(ReadFlags::ISDIR) || name.is_none_or(super::census::matters) {
                changed.iter_mut().for_each(|changed| _ = changed.insert(event.wd()));
            }
        }
        Some(Changes::Unknown)
    }

    /// The first is readable while there are events, and the second once any have been taken.
    pub(super) fn tripwire(&mut self) -> Option<[OwnedFd; 2]> {
        let alarm = self.instance.as_ref()?.alarm.try_clone().ok()?;
        let (reader, _) = match &self.taken {
            Some(pipe) => pipe,
            None => self.taken.insert(rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).ok()?),
        };
        Some([alarm, reader.try_clone().ok()?])
    }
}
