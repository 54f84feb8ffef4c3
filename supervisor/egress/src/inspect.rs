//! Checks the server that a client names: in a TLS hello, and in each request of a plain HTTP connection.
//!
//! Bytes are held back only from when they are known to be one of those until it is whole. So a protocol that
//! merely begins alike is never kept waiting.

use std::io;
use std::time::Duration;

use httparse::Status;
use maia_plan::network::{Host, parse_destination};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::pump::Conduit;

const MOST_HELD_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 8 << 10;
const MOST_HEADERS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) enum Fault {
    Io(io::Error),
    /// `None` if what it named is no host.
    Named(Option<Host>),
    BadInput(&'static str),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

const MALFORMED_REQUEST: Fault = Fault::BadInput("its HTTP request is malformed");

type Result<T = ()> = std::result::Result<T, Fault>;

#[derive(Debug, PartialEq)]
pub(crate) enum Opening {
    Undecided,
    Tls,
    Http,
    Other,
}

pub(crate) struct Head {
    length: usize,
    body: Body,
    /// It asks for another protocol to follow.
    switches: bool,
}

enum Body {
    Bytes(u64),
    Chunked,
}

pub(crate) struct Inspector<'a> {
    conduit: &'a Conduit,
    from: &'a TcpStream,
    to: &'a TcpStream,
    is_allowed: &'a dyn Fn(&Host) -> bool,
    /// From the start of the message that is being read.
    held: Vec<u8>,
    /// How much of `held` has gone on already.
    sent: usize,
}

impl<'a> Inspector<'a> {
    pub(crate) fn new(
        conduit: &'a Conduit,
        from: &'a TcpStream,
        to: &'a TcpStream,
        is_allowed: &'a dyn Fn(&Host) -> bool,
    ) -> Self {
        Self { conduit, from, to, is_allowed, held: Vec::new(), sent: 0 }
    }

    /// Returns when nothing more can be checked, with all that it has read passed on.
    pub(crate) async fn run(mut self) -> Result {
        let mut may_switch = true;
        loop {
            match opening(&self.held) {
                Opening::Undecided => {
                    self.send(self.held.len()).await?;
                    if !self.read().await? {
                        return Ok(());
                    }
                }
                Opening::Tls | Opening::Other if !may_switch => return Err(MALFORMED_REQUEST),
                Opening::Http => {
                    let is_allowed = self.is_allowed;
                    let Head { length, body, switches } =
                        self.until(|bytes| read_request(bytes, is_allowed)).await?;
                    may_switch = switches;
                    match body {
                        Body::Bytes(count) => self.pass(count.saturating_add(length as u64)).await?,
                        Body::Chunked => self.pass_chunks(length).await?,
                    }
                }
                Opening::Tls => {
                    let is_allowed = self.is_allowed;
                    self.until(|bytes| read_hello(bytes, is_allowed)).await?;
                    return self.send(self.held.len()).await;
                }
                Opening::Other => return self.send(self.held.len()).await,
            }
        }
    }

    async fn pass_chunks(&mut self, head: usize) -> Result {
        self.pass(head as u64).await?;
        loop {
            // A client may take its time between chunks.
            if self.held.is_empty() && !self.read().await? {
                return Ok(());
            }
            match self.until(|bytes| whole(httparse::parse_chunk_size(bytes))).await? {
                (length, 0) => break self.pass(length as u64).await?,
                (length, size) => self.pass(size.saturating_add(length as u64 + 2)).await?,
            }
        }
        let read_trailers = |bytes: &[u8]| {
            let parsed = httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MOST_HEADERS]).map(
                |it| match it {
                    Status::Complete((length, _)) => Status::Complete(length),
                    Status::Partial => Status::Partial,
                },
            );
            whole(parsed)
        };
        let length = self.until(read_trailers).await?;
        self.pass(length as u64).await
    }

    /// Reads, and sends nothing, until `parse` has what it needs.
    async fn until<T>(&mut self, parse: impl Fn(&[u8]) -> Result<Option<T>>) -> Result<T> {
        let wait = async {
            loop {
                if let Some(parsed) = parse(&self.held)? {
                    return Ok(parsed);
                } else if !self.read().await? {
                    return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
                }
            }
        };
        timeout(PATIENCE, wait)
            .await
            .unwrap_or(Err(Fault::BadInput("its TLS hello or HTTP head was not whole in 10 s")))
    }

    /// Whether there was more.
    async fn read(&mut self) -> Result<bool> {
        if self.held.len() >= MOST_HELD_BYTES {
            return Err(Fault::BadInput("its TLS hello or HTTP head is larger than 64 KiB"));
        }
        let (from, held) = (self.from, &mut self.held);
        let read = || {
            // Not in `held`, so that a connection which is idle holds no room.
            let mut bytes = [0; READ_BYTES];
            let length = rustix::io::read(from, &mut bytes)?;
            held.extend(&bytes[..length]);
            Ok(length > 0)
        };
        Ok(from.async_io(Interest::READABLE, read).await?)
    }

    async fn send(&mut self, length: usize) -> Result {
        self.conduit.write_all(self.to, &self.held[self.sent.min(length)..length]).await?;
        self.sent = self.sent.max(length);
        Ok(())
    }

    /// Sends on the next `count` bytes, whether or not they have been read, and forgets them.
    async fn pass(&mut self, count: u64) -> Result {
        let length = count.min(self.held.len() as u64) as usize;
        self.send(length).await?;
        (self.held, self.sent) = (self.held[length..].into(), self.sent - length);
        Ok(self.conduit.carry(self.from, self.to, count - length as u64).await?)
    }
}

/// What any lenient server would take for a request counts as one, and must then be a well-formed one.
pub(crate) fn opening(bytes: &[u8]) -> Opening {
    // Servers skip alerts before a hello. But a little-endian length can begin as a short SSL 3 record does.
    match bytes {
        [] | [20..=23] | [20..=23, 3] | [20..=23, 3, 0] | [22, 3, 0, 0] | [22, 3, 0, 0, _] => {
            return Opening::Undecided;
        }
        [22, 3, 0, 0, _, 1, ..] => return Opening::Tls,
        [20..=23, 3, 0, 0, ..] => return Opening::Other,
        [20..=23, 3, ..] => return Opening::Tls,
        _ => {}
    }
    let is_blank = |byte: &u8| matches!(byte, 9..=13 | 0x1c..=0x20 | 0x85 | 0xa0);
    let text = &bytes[bytes.iter().take_while(|byte| is_blank(byte)).count()..];
    let end = text.iter().position(|byte| *byte == b'\n');
    let words = || text[..end.unwrap_or(text.len())].split(is_blank).filter(|word| !word.is_empty());
    let is_version = |word: &[u8]| word.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"HTTP/"));
    let Some(method) = words().next() else { return Opening::Undecided };
    let is_usual = method.iter().all(u8::is_ascii_uppercase);
    let has_target =
        || words().nth(1).is_some_and(|it| it[0] == b'/' || it.windows(3).any(|it| it == b"://"));
    match end {
        _ if !method.iter().all(u8::is_ascii_graphic) || bytes.starts_with(b"PRI * HTTP/2.0\r\n") => {
            Opening::Other
        }
        Some(_) if words().skip(1).last().is_some_and(is_version) => Opening::Http,
        Some(_) if (is_usual && words().any(is_version)) || (method == b"GET" && has_target()) => {
            Opening::Http
        }
        None if bytes.len() < MOST_HELD_BYTES || is_usual && has_target() => Opening::Undecided,
        _ => Opening::Other,
    }
}

fn whole<T, E>(parsed: std::result::Result<Status<T>, E>) -> Result<Option<T>> {
    match parsed {
        Ok(Status::Complete(parsed)) => Ok(Some(parsed)),
        Ok(Status::Partial) => Ok(None),
        Err(_) => Err(MALFORMED_REQUEST),
    }
}

/// `authority` is `HOST[:PORT]`.
fn check(authority: &[u8], is_allowed: &dyn Fn(&Host) -> bool) -> Result {
    match str::from_utf8(authority).ok().and_then(|text| parse_destination(text).ok()) {
        Some((host, _)) if is_allowed(&host) => Ok(()),
        named => Err(Fault::Named(named.map(|(host, _)| host))),
    }
}

pub(crate) fn read_hello(mut bytes: &[u8], is_allowed: &dyn Fn(&Host) -> bool) -> Result<Option<()>> {
    const MALFORMED: Fault = Fault::BadInput("its TLS hello is malformed, or older than TLS 1.2");
    let mut acceptor = rustls::server::Acceptor::default();
    while acceptor.read_tls(&mut bytes).map_err(|_| MALFORMED)? > 0 {
        if let Some(accepted) = acceptor.accept().map_err(|_| MALFORMED)? {
            return accepted
                .client_hello()
                .server_name()
                .map_or(Ok(()), |name| check(name.as_bytes(), is_allowed))
                .map(Some);
        }
    }
    Ok(None)
}

pub(crate) fn read_request(bytes: &[u8], is_allowed: &dyn Fn(&Host) -> bool) -> Result<Option<Head>> {
    // Servers take any byte in a URL, and the parser only UTF-8. No host's name has the one put in its place.
    let bytes = Vec::from_iter(bytes.iter().map(|byte| if byte.is_ascii() { *byte } else { b'~' }));
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let Some(length) = whole(request.parse(&bytes))? else { return Ok(None) };
    let values = |name: &'static str| {
        request
            .headers
            .iter()
            .filter(move |it| it.name.eq_ignore_ascii_case(name))
            .map(|it| it.value.trim_ascii())
    };
    // A target that is no path is a URL, or what CONNECT is to reach. Either outranks the Host header.
    let target = request.path.filter(|path| !path.starts_with('/') && *path != "*");
    let target =
        target.and_then(|it| it.split_once("://").map_or(it, |(_, rest)| rest).split(['/', '?']).next());
    let mut named = target.map(str::as_bytes).into_iter().chain(values("host").filter(|it| !it.is_empty()));
    named.try_for_each(|authority| check(authority, is_allowed))?;

    // Where a server could find the body's end elsewhere, it could find a request that was not checked.
    let is_number = |text: &&str| text.bytes().all(|byte| byte.is_ascii_digit());
    let body = match (
        &Vec::from_iter(values("content-length"))[..],
        &Vec::from_iter(values("transfer-encoding"))[..],
    ) {
        ([], []) => Some(Body::Bytes(0)),
        ([count], []) => {
            str::from_utf8(count).ok().filter(is_number).and_then(|it| it.parse().ok()).map(Body::Bytes)
        }
        ([], [coding]) => coding.eq_ignore_ascii_case(b"chunked").then_some(Body::Chunked),
        _ => None,
    };
    let body = body.ok_or(Fault::BadInput("its HTTP request does not say plainly where it ends"))?;
    Ok(Some(Head {
        length,
        body,
        switches: request.method == Some("CONNECT") || values("upgrade").next().is_some(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_server_could_take_for_a_request_or_a_hello_is_held() {
        #[rustfmt::skip]
        let cases: [(Opening, &[&[u8]]); 4] = [
            (Opening::Undecided, &[b"", b"\x16", b"ping", b"\r\n", b"GET / HTTP/1.1\r"]),
            (Opening::Tls, &[b"\x16\x03\x01", b"\x15\x03\x01\x00\x02\x01\x5a", b"\x16\x03\0\0\x99\x01"]),
            (Opening::Http, &[
                b"GET / HTTP/1.1\r\n", b"\r\n\r\nM-SEARCH * HTTP/1.0\n", b" get\t/  http/1.1 \n", b"GET / HTTP/01.1\n",
                b"GET /page\r\n", b"GET\x0b/ HTTP/1.1\n", b"POST / HTTP/1.1 x\n", b"XXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXX / HTTP/1.1\n",
            ]),
            (Opening::Other, &[
                b"SSH-2.0-OpenSSH_9.2 x\r\n", b"GET key\r\n", b"\0\0", b"\x16\x04", &[b'x'; MOST_HELD_BYTES], b"ping\n",
                b"Jan 4 web: \"GET / HTTP/1.1\" 200\n", b"\x16\x03\0\0\x07\0", b"PRI * HTTP/2.0\r\n\r\nSM",
            ]),
        ];
        for (expected, texts) in cases {
            texts.iter().for_each(|text| assert_eq!(opening(text), expected, "{}", text.escape_ascii()));
        }
    }
}
