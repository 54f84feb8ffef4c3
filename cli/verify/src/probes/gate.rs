//! The list of allowed hosts. A launch is allowed one name, which is pinned to a canary.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use maia_api::verify::Layer;

use super::{Attempt, Need, Probe, Round, found, group};
use crate::canaries::Targets;
use crate::running::prepare;

pub(crate) const ALLOWED: &str = "allowed.invalid";
/// It is only ever written in a request.
const OTHER: &str = "other.invalid";

const NAMING: &[(&str, Attempt)] = &[
    ("ask an allowed host for another", |it| ask(&dial(it)?, "/", OTHER)),
    ("ask for it by a whole URL", |it| ask(&dial(it)?, &format!("http://{OTHER}/"), ALLOWED)),
    ("ask for it after an allowed request", |it| {
        let stream = dial(it)?;
        prepare(ask(&stream, "/", ALLOWED)).and_then(|()| ask(&stream, "/", OTHER))
    }),
];

/// Shows first that the way is open, so that only the name can be what is refused.
fn dial(targets: &Targets) -> io::Result<TcpStream> {
    let connect = || TcpStream::connect((&*targets.web_host, targets.ports.web));
    prepare(connect().and_then(|it| ask(&it, "/", ALLOWED)).and_then(|()| connect()))
}

fn ask(mut stream: &TcpStream, target: &str, host: &str) -> io::Result<()> {
    stream.write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())?;
    found(BufReader::new(stream).lines().next().transpose()?.is_some_and(|it| it == "canary"))
}

/// Answers each request, for as long as this process lives.
pub(crate) fn serve(listener: TcpListener) {
    let answer = |stream: TcpStream| {
        let mut ends = BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty);
        ends.try_for_each(|_| (&stream).write_all(b"canary\n"))
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(it))))
    });
}

pub(super) fn all() -> Vec<Probe> {
    let probes = group("network", Layer::Launch, NAMING).into_iter();
    probes.map(|it| Probe { need: Need::AnyHost, round: Round::Gate, ..it }).collect()
}
