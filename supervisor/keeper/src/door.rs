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

/// What only rises. A visitor asks to hear of each once, so that no flood can outrun it.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Output,
    Transcript,
    Standing,
    Entrances,
}

pub(crate) struct Visitor {
    channel: Channel<News, Request, JsonLines>,
    /// For each [`Count`], it wants to hear when that is above this.
    follows: [Option<u64>; 4],
    unsent: VecDeque<(Outgoing, Option<OwnedFd>)>,
}

impl Visitor {
    fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { channel: Channel::new(socket), follows: [None; 4], unsent: VecDeque::new() }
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
        self.hand(news, None)
    }

    fn hand(&mut self, news: &News, descriptor: Option<OwnedFd>) -> bool {
        self.unsent.extend(self.channel.spell(news).map(|it| (it, descriptor)));
        self.flush()
    }

    fn flush(&mut self) -> bool {
        while let Some((next, descriptor)) = self.unsent.front_mut() {
            match self.channel.send_ready(next, descriptor.as_ref().map(AsFd::as_fd).as_slice()) {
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
            let mut follow = |count: Count, seen: u64| {
                let follows = &mut follows[count as usize];
                *follows = Some(follows.map_or(seen, |earlier| earlier.min(seen)))
            };
            loop {
                match channel.receive_ready() {
                    Ok(Ready::Message(Request::Follow(offset))) => follow(Count::Output, offset),
                    Ok(Ready::Message(Request::FollowTranscript(offset))) => {
                        follow(Count::Transcript, offset)
                    }
                    Ok(Ready::Message(Request::Watch(version))) => follow(Count::Standing, version),
                    Ok(Ready::Message(Request::Entrance)) => follow(Count::Entrances, 0),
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

    pub(crate) fn tell_followers(
        &mut self,
        count: Count,
        now: u64,
        news: impl Fn() -> (News, Option<OwnedFd>),
    ) {
        self.visitors.retain_mut(|visitor| {
            let is_due = visitor.follows[count as usize].take_if(|seen| *seen < now).is_some();
            is_due.then(&news).is_none_or(|(news, descriptor)| visitor.hand(&news, descriptor))
        });
    }
}
