//! The keeper's socket, and the Nodes that are visiting. None of them can hold up the Session.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use maia_channel::{Channel, JsonLines, Ready, peer_is};
use maia_supervisor_protocol::visit::{Hello, News, Request};
use rustix::process::Uid;

struct Visitor {
    channel: Channel<News, Request, JsonLines>,
    /// It wants to hear when more than this has been written.
    follows: Option<u64>,
}

pub(crate) struct Door {
    listener: UnixListener,
    owner: Uid,
    pub(crate) hello: Hello,
    visitors: Vec<Visitor>,
}

impl Door {
    pub(crate) fn new(listener: UnixListener, owner: Uid, hello: Hello, first: OwnedFd) -> Self {
        Self {
            listener,
            owner,
            hello,
            visitors: vec![Visitor { channel: Channel::new(first), follows: None }],
        }
    }

    pub(crate) fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    pub(crate) fn visitors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.visitors.iter().map(|visitor| visitor.channel.as_fd())
    }

    /// Lets in a visitor, who is told the `story` so far.
    pub(crate) fn admit(&mut self, story: Option<News>) {
        let Some((stream, _)) = self.listener.accept().ok().filter(|(it, _)| peer_is(it, self.owner)) else {
            return;
        };
        let channel = Channel::new(stream);
        let mut greeting = std::iter::once(News::Hello(self.hello.clone().into())).chain(story);
        if greeting.all(|news| channel.try_send(&news, &[]).is_ok()) {
            self.visitors.push(Visitor { channel, follows: None });
        }
    }

    /// All that the visitors have asked, with the descriptors that came.
    pub(crate) fn hear(&mut self) -> Vec<(Request, Vec<OwnedFd>)> {
        let mut requests = Vec::new();
        self.visitors.retain_mut(|Visitor { channel, follows }| {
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
        requests
    }

    pub(crate) fn tell(&mut self, news: &News) {
        self.visitors.retain(|visitor| visitor.channel.try_send(news, &[]).is_ok());
    }

    pub(crate) fn tell_followers(&mut self, written: u64) {
        self.visitors.retain_mut(|Visitor { channel, follows }| {
            follows.take_if(|offset| *offset < written).is_none()
                || channel.try_send(&News::Output, &[]).is_ok()
        });
    }
}
