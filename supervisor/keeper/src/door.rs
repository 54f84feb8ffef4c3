//! The keeper's socket, and the Nodes that are visiting. None of them can hold up the Session.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use maia_channel::{Channel, JsonLines, Outgoing, Ready, peer_is};
use maia_supervisor_protocol::visit::{Hello, News, Request};
use rustix::event::PollFlags;
use rustix::process::Uid;

/// Of the messages that a visitor has left no room for, before it is dropped.
const MOST_UNSENT: usize = 64;

struct Visitor {
    channel: Channel<News, Request, JsonLines>,
    /// It wants to hear when more than this has been written.
    follows: Option<u64>,
    unsent: VecDeque<Outgoing>,
}

impl Visitor {
    fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { channel: Channel::new(socket), follows: None, unsent: VecDeque::new() }
    }

    /// Whether it stays.
    fn tell(&mut self, news: &News) -> bool {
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

pub(crate) struct Door {
    listener: UnixListener,
    owner: Uid,
    pub(crate) hello: Hello,
    visitors: Vec<Visitor>,
}

impl Door {
    pub(crate) fn new(listener: UnixListener, owner: Uid, hello: Hello, first: OwnedFd) -> Self {
        Self { listener, owner, hello, visitors: vec![Visitor::new(first)] }
    }

    pub(crate) fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    pub(crate) fn visitors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let events = |visitor: &Visitor| {
            if visitor.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT }
        };
        self.visitors.iter().map(move |visitor| (visitor.channel.as_fd(), events(visitor)))
    }

    pub(crate) fn admit(&mut self) {
        let Some((stream, _)) = self.listener.accept().ok().filter(|(it, _)| peer_is(it, self.owner)) else {
            return;
        };
        let mut visitor = Visitor::new(stream);
        if visitor.tell(&News::Hello(self.hello.clone().into())) {
            self.visitors.push(visitor);
        }
    }

    /// All that the visitors have asked, with the descriptors that came.
    pub(crate) fn hear(&mut self) -> Vec<(Request, Vec<OwnedFd>)> {
        let mut requests = Vec::new();
        self.visitors.retain_mut(|Visitor { channel, follows, .. }| {
            loop {
                match channel.receive_ready() {
                    Ok(Ready::Message(Request::Follow(offset))) => {
                        *follows = Some(follows.map_or(offset, |earlier| earlier.min(offset)))
                    }
                    Ok(Ready::Message(request @ (Request::Record | Request::Enter(_)))) => {
                        requests.push((request, channel.take_descriptors()))
                    }
                    Ok(Ready::Message(request)) => requests.push((request, Vec::new())),
                    Ok(Ready::Nothing) => return true,
                    Ok(Ready::Closed) | Err(_) => return false,
                }
            }
        });
        self.visitors.retain_mut(Visitor::flush);
        requests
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
