//! The parsers, for `maia-fuzz`. Each returns whether it understood its input.

use std::cell::Cell;

use maia_plan::network::Host;

use crate::dns::{LONGEST_QUERY, Query};
use crate::inspect::{self, Opening};

/// No reply is long, or could be answered in turn.
pub fn dns(bytes: &[u8]) -> bool {
    let Some(query) = Query::read(&bytes[..bytes.len().min(LONGEST_QUERY)]) else { return false };
    let reply = query.reply(Ok(Some([127, 0, 0, 1].into())));
    assert!(reply.len() <= LONGEST_QUERY && Query::read(&reply).is_none());
    true
}

/// A TLS hello or an HTTP request is never passed once a name in it has been refused.
pub fn opening(bytes: &[u8]) -> bool {
    let has_refused = Cell::new(false);
    let is_allowed = |host: &Host| {
        has_refused.update(|it| it || host.to_string() != "example.com");
        host.to_string() == "example.com"
    };
    let is_passed = match inspect::opening(bytes) {
        Opening::Tls => matches!(inspect::read_hello(bytes, &is_allowed), Ok(Some(()))),
        Opening::Http => matches!(inspect::read_request(bytes, &is_allowed), Ok(Some(_))),
        Opening::Undecided | Opening::Other => {
            // Or a server would read a request that was never checked.
            let mut headers = [httparse::EMPTY_HEADER; 64];
            assert!(!httparse::Request::new(&mut headers).parse(bytes).is_ok_and(|it| it.is_complete()));
            false
        }
    };
    assert!(!(is_passed && has_refused.get()));
    is_passed
}
