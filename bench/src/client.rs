//! Both ends of the network's benchmark. The client is this program again, so that it can run in a Session.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::net::{AddressFamily, SocketType};

use crate::Result;
use crate::timing::Samples;

pub(crate) const FLAG: &str = "--client";
const BLOCK_BYTES: usize = 128 << 10;
const STREAM_BYTES: usize = 1 << 30;
const CONNECTIONS: usize = 500;
pub(crate) const HELD: usize = 1000;

/// The first byte of a connection says what it is for. None could begin HTTP or TLS.
const DOWNLOAD: u8 = 1;
const UPLOAD: u8 = 2;
const PING: u8 = 3;
const HOLD: u8 = 4;

/// Set in a client that is to use the congestion control which Maia gives a loopback.
pub(crate) const UNPACED_VARIABLE: &str = "UNPACED";

fn unpace(socket: impl AsFd) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_tcp_congestion(socket, "reno")?)
}

pub(crate) fn serve(is_unpaced: bool) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    if is_unpaced {
        unpace(&listener)?;
    }
    let (port, mut block, mut held) = (listener.local_addr()?.port(), vec![0; BLOCK_BYTES], Vec::new());
    let mut answer = move |mut stream: TcpStream| {
        stream.read_exact(&mut block[..1])?;
        match block[0] {
            DOWNLOAD => return send(&mut stream, &block),
            UPLOAD => receive(&mut stream, &mut block)?,
            HOLD => held.push(stream.try_clone()?),
            _ => {}
        }
        stream.write_all(&[0])
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream))));
    Ok(port)
}

fn send(stream: &mut TcpStream, block: &[u8]) -> io::Result<()> {
    (0..STREAM_BYTES / BLOCK_BYTES).try_for_each(|_| stream.write_all(block))
}

fn receive(stream: &mut TcpStream, block: &mut [u8]) -> io::Result<()> {
    (0..STREAM_BYTES / BLOCK_BYTES).try_for_each(|_| stream.read_exact(block))
}

/// `TASK ADDRESS [BEYOND]`, where BEYOND is what the proxy at ADDRESS is to connect to. Prints one figure.
pub(crate) fn run(arguments: &[String]) -> Result {
    let [task, address, beyond @ ..] = arguments else {
        return Err("the client needs a task and an address".into());
    };
    let address: SocketAddr = address.to_socket_addrs()?.next().ok_or("the name has no address")?;
    let is_unpaced = std::env::var_os(UNPACED_VARIABLE).is_some();
    let open = |purpose: u8| {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        if is_unpaced {
            unpace(&socket)?;
        }
        rustix::net::connect(&socket, &address)?;
        let mut stream = TcpStream::from(socket);
        stream.set_nodelay(true)?;
        if let [beyond] = beyond {
            stream.write_all(format!("CONNECT {beyond} HTTP/1.1\r\n\r\n").as_bytes())?;
            let (mut answer, mut piece) = (Vec::new(), [0; 512]);
            while !answer.ends_with(b"\r\n\r\n") {
                let length @ 1.. = stream.read(&mut piece)? else {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                };
                answer.extend(&piece[..length]);
            }
        }
        stream.write_all(&[purpose]).map(|()| stream)
    };
    let greet = |purpose| open(purpose).and_then(|mut stream| stream.read_exact(&mut [0]).map(|()| stream));
    let (mut block, began) = (vec![0; BLOCK_BYTES], Instant::now());
    let speed = || STREAM_BYTES as f64 / 1e6 / began.elapsed().as_secs_f64();
    match task.as_str() {
        "download" => receive(&mut open(DOWNLOAD)?, &mut block).map(|()| println!("{}", speed()))?,
        "upload" => {
            let mut stream = open(UPLOAD)?;
            send(&mut stream, &block).and_then(|()| stream.read_exact(&mut [0]))?;
            println!("{}", speed());
        }
        "connect" => {
            let time = |_| {
                let began = Instant::now();
                greet(PING).map(|_| began.elapsed().as_secs_f64() * 1000.0)
            };
            println!("{}", Samples((0..CONNECTIONS).map(time).collect::<io::Result<_>>()?).median());
        }
        _ => {
            println!("ready");
            io::stdin().read_exact(&mut [0])?;
            let _held = (0..HELD).map(|_| greet(HOLD)).collect::<io::Result<Vec<_>>>()?;
            println!("held");
            io::stdin().read_to_end(&mut Vec::new())?;
        }
    }
    Ok(())
}
