//! A Session's connections, beside direct ones and those through socat and tinyproxy.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use rustix::process::{Resource, Rlimit};

use crate::processes::{family, name_of, sum};
use crate::rig::{Rig, output};
use crate::timing::{APART, Samples, take_turns};
use crate::{Result, chart, client};

const ROUNDS: usize = 7;

struct Relay(Child, String);

impl Relay {
    /// `command` is given a free port.
    fn start(command: impl FnOnce(u16) -> Result<Command>) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut relay = Self(command(address.port())?.stderr(Stdio::null()).spawn()?, address.to_string());
        while TcpStream::connect(address).is_err() {
            relay.0.try_wait()?.map_or(Ok(()), |status| Err(format!("a relay ended: {status}")))?;
        }
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) fn beside_relays(rig: &Rig) -> Result {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let (workspace, port) = (rig.workspace("network")?, client::serve(false)?);
    let (program, server) = (workspace.join("client"), format!("127.0.0.1:{port}"));
    fs::copy(env::current_exe()?, &program)?;
    let socat = |options: &[&str]| {
        Relay::start(|port| {
            let mut command = rig.command("socat", &workspace);
            command
                .args(options)
                .arg(format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay"))
                .arg(format!("TCP:{server},nodelay"));
            Ok(command)
        })
    };
    let tinyproxy = Relay::start(|port| {
        fs::write(workspace.join("proxy"), format!("Port {port}\nListen 127.0.0.1\nLogLevel Critical\n"))?;
        let mut command = rig.command("tinyproxy", &workspace);
        command.args(["-d", "-c", "proxy"]);
        Ok(command)
    })?;
    let (socat, tuned) = (socat(&[])?, socat(&["-b", "262144"])?);

    let client = |mut command: Command, task: &str, arguments: &[&str]| {
        command.args([client::FLAG, task]).args(arguments).stdout(Stdio::piped());
        command
    };
    let contained = |task: &str, port: u16| {
        let name = format!("server.test:{port}");
        client(
            rig.maia(&workspace, &["exec", "--net", &format!("{name}=127.0.0.1"), "--", "./client"]),
            task,
            &[&name],
        )
    };
    let bare = |task: &str, arguments: &[&str]| client(rig.command(&program, &workspace), task, arguments);
    let unpaced_port = client::serve(true)?;
    let measure = |task: &str| {
        let mut unpaced = bare(task, &[&format!("127.0.0.1:{unpaced_port}")]);
        unpaced.env(client::UNPACED_VARIABLE, "");
        let relayed =
            [bare(task, &[&socat.1]), bare(task, &[&tuned.1]), bare(task, &[&tinyproxy.1, &server])];
        let mut commands = Vec::from_iter(
            [bare(task, &[&server]), contained(task, port)]
                .into_iter()
                .chain(relayed)
                .chain([unpaced, contained(task, unpaced_port)]),
        );
        let mut samples = vec![Samples::default(); commands.len()];
        for _ in 0..ROUNDS {
            for (command, samples) in commands.iter_mut().zip(&mut samples) {
                samples.0.push(String::from_utf8(output(command)?)?.trim().parse()?);
            }
        }
        Result::Ok(Vec::from_iter(samples.iter().map(Samples::median)))
    };
    let (down, up, connect) = (measure("download")?, measure("upload")?, measure("connect")?);
    chart::note("Download: socat", down[1] / down[2]);
    chart::note("Download: socat with a 256 KiB buffer", down[1] / down[3]);
    println!(
        "| One stream of 1 GiB | Down, MB/s | Of direct | Up, MB/s | Of direct | A new connection, ms | Added |"
    );
    println!("|---|---|---|---|---|---|---|");
    let names = [
        "direct",
        "`--net`",
        "socat",
        "socat, 256 KiB buffer",
        "tinyproxy",
        "direct, with reno",
        "`--net`, with reno",
    ];
    for (at, name) in names.iter().enumerate() {
        let direct = if name.ends_with("reno") { 5 } else { 0 };
        let speed = |all: &[f64]| format!("{:.0} | {:.2}", all[at], all[at] / all[direct]);
        println!(
            "| {name} | {} | {} | {:.3} | {:.3} |",
            speed(&down),
            speed(&up),
            connect[at],
            connect[at] - connect[direct]
        );
    }
    println!();
    held_open(rig, &workspace, contained("hold", port))?;
    launches(rig, &workspace)
}

fn held_open(rig: &Rig, workspace: &Path, mut command: Command) -> Result {
    let mut client = command.stdin(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(client.stdout.take().ok_or("no pipe")?).lines();
    let mut memory = || {
        lines.next().ok_or("the client ended")??;
        std::thread::sleep(Duration::from_millis(200));
        let node = family(rig.ask(workspace, &["node", "status"])?["pid"].to_string())?;
        let keepers = node.iter().filter(|pid| name_of(pid) == "maia-keeper");
        let sizes = keepers.map(|pid| sum(pid, "smaps_rollup", "\nRss:")).collect::<Result<Vec<_>>>()?;
        Result::Ok(sizes.into_iter().max().unwrap_or(0) as f64 / 1024.0)
    };
    let before = memory()?;
    client.stdin.as_ref().ok_or("no pipe")?.write_all(b"\n")?;
    let after = memory()?;
    println!("| The keeper's RSS, MiB | With none open | With {} open |\n|---|---|---|", client::HELD);
    println!("| connections | {before:.1} | {after:.1} |\n");
    Ok(client.wait().map(drop)?)
}

fn launches(rig: &Rig, workspace: &Path) -> Result {
    let flags: [&[&str]; 3] = [&[], &["--net", "example.com"], &["-x", "online"]];
    // A flag that changes nothing has each pay alike for the parsing of flags.
    let commands = flags
        .map(|flags| rig.maia(workspace, &[&["exec", "--env", "TERM"], flags, &["--", "true"]].concat()));
    println!("| `true`, 20 ms apart, with | Median, ms |\n|---|---|");
    for (name, samples) in
        ["no network", "`--net`", "`-x online`"].iter().zip(take_turns(commands, (6, 40), APART)?)
    {
        println!("| {name} | {:.2} |", samples.median());
    }
    println!();
    Ok(())
}
