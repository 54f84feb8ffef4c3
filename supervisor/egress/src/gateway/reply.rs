//! A reply on its way in: watched for a break or a stall, and with the key struck out, since servers do repeat it.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use hyper::body::{Body, Bytes, Frame, Incoming};
use maia_agents::Pulse;
use maia_api::turn::Reason;
use memchr::memmem::Finder;
use tokio::time::{Sleep, sleep};

/// A shorter one is a placeholder such as `none`, and would be struck out of ordinary text.
const SHORTEST_KEY: usize = 10;
/// A client that leaves after this much silence has given up on the model.
const TELLING_SILENCE: Duration = Duration::from_secs(60);

/// One request, as the turn's [`Pulse`] counts it.
pub(super) struct Exchange {
    pulse: Option<&'static Mutex<Pulse>>,
    heard_at: Instant,
}

impl Exchange {
    pub(super) fn begin(pulse: Option<&'static Mutex<Pulse>>) -> Self {
        let exchange = Self { pulse, heard_at: Instant::now() };
        exchange.note(|it| it.open_requests += 1);
        exchange
    }

    fn note(&self, change: impl FnOnce(&mut Pulse)) {
        if let Some(mut pulse) = self.pulse.and_then(|it| it.lock().ok()) {
            change(&mut pulse);
        }
    }

    pub(super) fn note_fault(&self, reason: Reason) {
        self.note(|it| it.fault = it.fault.or(Some(reason)));
    }

    pub(super) fn note_answer(&self) {
        self.note(|it| (it.fault, it.has_answered) = (None, true));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.heard_at.elapsed() > TELLING_SILENCE {
            self.note_fault(Reason::ModelStreamStalled);
        }
        self.note(|it| (it.open_requests, it.last_closed) = (it.open_requests - 1, Some(Instant::now())));
    }
}

/// It keeps the length of the text.
pub(super) struct Scrubber {
    key: Option<Finder<'static>>,
    /// What may be the start of the key.
    held: Vec<u8>,
}

impl Scrubber {
    pub(super) fn new(key: &'static str) -> Self {
        Self { key: (key.len() >= SHORTEST_KEY).then(|| Finder::new(key)), held: Vec::new() }
    }

    pub(super) fn finds(&self, bytes: &[u8]) -> bool {
        self.key.as_ref().is_some_and(|key| key.find(bytes).is_some())
    }

    fn pass(&mut self, more: &[u8]) -> Vec<u8> {
        let mut bytes = [&std::mem::take(&mut self.held), more].concat();
        let Some(finder) = &self.key else { return bytes };
        let key = finder.needle();
        Vec::from_iter(finder.find_iter(&bytes))
            .into_iter()
            .for_each(|at| bytes[at..at + key.len()].fill(b'*'));
        let begun = (1..key.len()).rev().find(|length| bytes.ends_with(&key[..*length]));
        self.held = bytes.split_off(bytes.len() - begun.unwrap_or(0));
        bytes
    }
}

pub(super) struct Reply {
    /// Until it has ended.
    body: Option<Incoming>,
    scrubber: Scrubber,
    exchange: Exchange,
    patience: Duration,
    stall: Pin<Box<Sleep>>,
}

impl Reply {
    pub(super) fn new(
        body: Incoming,
        scrubber: Scrubber,
        mut exchange: Exchange,
        patience: Duration,
    ) -> Self {
        exchange.heard_at = Instant::now();
        Self { body: Some(body), scrubber, exchange, patience, stall: Box::pin(sleep(patience)) }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { body, scrubber, exchange, patience, stall } = self.get_mut();
        let Some(source) = body else { return Poll::Ready(None) };
        let bytes = match Pin::new(source).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => Ok(scrubber.pass(&frame.into_data().unwrap_or_default())),
            Poll::Ready(None) => {
                *body = None;
                Ok(std::mem::take(&mut scrubber.held))
            }
            Poll::Ready(Some(Err(_))) => Err(Reason::ModelStreamBroken),
            Poll::Pending => {
                ready!(stall.as_mut().poll(context));
                Err(Reason::ModelStreamStalled)
            }
        };
        exchange.heard_at = Instant::now();
        stall.as_mut().reset((exchange.heard_at + *patience).into());
        let bytes = bytes
            .inspect_err(|reason| exchange.note_fault(*reason))
            .or(Err("the model's reply was cut short"));
        Poll::Ready(Some(bytes.map(|it| Frame::data(it.into()))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_key_is_struck_out_however_the_text_is_cut(pieces in prop::collection::vec("(sk-|sk-sk-12345|12345|s|x){0,3}", 0..9)) {
            let mut scrubber = Scrubber::new("sk-sk-12345");
            let passed = Vec::from_iter(pieces.iter().flat_map(|it| scrubber.pass(it.as_bytes())));
            prop_assert_eq!([passed, scrubber.held].concat(), pieces.concat().replace("sk-sk-12345", "***********").into_bytes());
        }
    }
}
