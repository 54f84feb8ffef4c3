//! The keeper's socket, and the Nodes that are visiting. None of them can hold up the Session.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use maia_channel::{Channel, JsonLines, Outgoing, Ready, peer_is};
use maia_supervisor_protocol::terminal;
use maia_supervisor_protocol::visit::{Finished, Hello, News, Request};
use rustix::event::PollFlags;
use rustix::process::Uid;

/// Of the messages that a visitor has left no room for, before it is dropped.
const MOST_UNSENT: usize = 64;

pub(crate) struct Visitor {
    channel: Channel<News, Request, JsonLines>,
    /// It wants to hear when more than this has been written.
    follows: Option<u64>,
    unsent: VecDeque<Outgoing>,
}

impl Visitor {
    fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { channel: Channel::new(socket), follows: None, unsent: VecDeque::new() }
    }

    pub(crate) fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        (
            self.channel.as_fd(),
            if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
        )
    }

    /// For one that has no more to ask. Whether it is still there.
    pub(crate) fn attend(&mut self) -> bool {
        self.flush() && matches!(self.channel.receive_ready(), Ok(Ready::Nothing))
    }

    /// Whether it stays.
    pub(crate) fn tell(&mut self, news: &News) -> bool {
        self.unsent.extend(self.channel.spell(news));
        self.flush()
    }

    fn flush(&mut self) -> bool {
        while let Some(next) = self.unsent.front_mut() {
            match self.channel.send_ready(next, &[]) {
                Ok(true) => drop(self.unsent.pop_front()),
                Ok(false) => break,
                Err(_) => return false,
            }
        }
        self.unsent.len() <= MOST_UNSENT
    }
}

pub(crate) enum Asked {
    Session(Request),
    /// The visitor leaves the door with it.
    Terminal(terminal::Request, Visitor),
}

pub(crate) struct Door {
    listener: UnixListener,
    owner: Uid,
    pub(crate) hello: Hello,
    visitors: Vec<Visitor>,
    /// Once the Session has ended.
    end: Option<News>,
}

impl Door {
    pub(crate) fn new(listener: UnixListener, owner: Uid, hello: Hello, first: OwnedFd) -> Self {
        Self { listener, owner, hello, visitors: vec![Visitor::new(first)], end: None }
    }

    pub(crate) fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    pub(crate) fn visitors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.visitors.iter().map(Visitor::interest)
    }

    pub(crate) fn admit(&mut self) {
        let Some((stream, _)) = self.listener.accept().ok().filter(|(it, _)| peer_is(it, self.owner)) else {
            return;
        };
        let mut visitor = Visitor::new(stream);
        if visitor.tell(&News::Hello(self.hello.clone().into()))
            && self.end.iter().all(|end| visitor.tell(end))
        {
            self.visitors.push(visitor);
        }
    }

    /// All that the visitors have asked, with the descriptors that came.
    pub(crate) fn hear(&mut self) -> Vec<(Asked, Vec<OwnedFd>)> {
        let mut requests = Vec::new();
        for mut visitor in std::mem::take(&mut self.visitors) {
            let Visitor { channel, follows, .. } = &mut visitor;
            loop {
                match channel.receive_ready() {
                    Ok(Ready::Message(Request::Follow(offset))) => {
                        *follows = Some(follows.map_or(offset, |earlier| earlier.min(offset)))
                    }
                    Ok(Ready::Message(Request::Terminal(request))) => {
                        let descriptors = channel.take_descriptors();
                        break requests.push((Asked::Terminal(request, visitor), descriptors));
                    }
                    Ok(Ready::Message(request @ (Request::Record | Request::Enter(_)))) => {
                        requests.push((Asked::Session(request), channel.take_descriptors()))
                    }
                    Ok(Ready::Message(request)) => requests.push((Asked::Session(request), Vec::new())),
                    Ok(Ready::Nothing) => break self.visitors.extend(visitor.flush().then_some(visitor)),
                    Ok(Ready::Closed) | Err(_) => break,
                }
            }
        }
        requests
    }

    /// Tells of the end, and hangs up.
    pub(crate) fn tell_end(&mut self, finished: Finished) {
        let end = News::Ended(finished.into());
        self.tell(&end);
        (self.visitors, self.end) = (Vec::new(), Some(end));
    }

    pub(crate) fn tell(&mut self, news: &News) {
        self.visitors.retain_mut(|visitor| visitor.tell(news));
    }

    pub(crate) fn tell_followers(&mut self, written: u64) {
        self.visitors.retain_mut(|visitor| {
            visitor.follows.take_if(|offset| *offset < written).is_none() || visitor.tell(&News::Output)
        });
    }
}
