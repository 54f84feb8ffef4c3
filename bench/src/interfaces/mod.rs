//! Each command through `maia`, the socket and MCP, with the usual amount of everything and with ten times that.

mod callers;
mod scene;

use std::thread::sleep;
use std::time::Duration;

use self::callers::{Mcp, Socket, overhear};
use self::scene::Scene;
use crate::Result;
use crate::timing::{Samples, time};

const ROUNDS: usize = 5;
const GAP: Duration = Duration::from_millis(10);

/// A round leaves things so that it can be run again, and so do those of its commands that MCP has.
const ON_THE_SOCKET: &str = "
session create --title new -- sleep 999
session pause last
session unpause last
session update last --processes 99
session grant last --net example.com --yes
session revoke last --net example.com --yes
session stop last
session wait last
session resume last
session stop last --grace 0s
session rename last --label a=b
session archive last
session list
session list --all --limit 1000
session show server
session logs server
session denials server
session audit server
session observe
session diff changed
session diff changed --stat
session undo changed --dry-run
session turn send --session agent 1
session turn wait --session agent
session turn show --session agent
session turn queue agent
session transcript agent
session approval list
terminal create -- cat
terminal close last
terminal list
terminal read shell
terminal read shell --screen
terminal wait shell --match ^end
terminal input write shell --keys Enter
terminal resize shell --columns 100
terminal resize shell --columns 120
terminal signal shell WINCH
routine create --name new --cron @yearly --no-base --yes -- true
routine run new --yes
routine wait new
routine pause new
routine resume new
routine show new
routine disable new --yes
routine list
policy list
policy show -x rules
policy check rules
policy explain -x rules read files/1/1
policy suggest -x rules read /var/log
connection list
connection show c0
connection disable c0 --yes
connection enable c0 --yes
connection capacity set c0 --max-sessions 9 --yes
connection grant set c0 --yes
connection grant list
project register
project list
project show
project guard show
project guard set --max-depth 2 --yes
project grant list
hold place --this-node --reason r --yes
hold list
hold release last --yes
receipt list
receipt show last
receipt verify
events read
node status
node resources
node check";

/// These pass descriptors, or are `maia`'s own work.
const ON_THE_COMMAND_LINE: &str = "
exec -- true
exec -x rules -- true
session exec server -- true
node metrics
doctor
verify
policy schema
skill
version
help
completion bash
node start
node restart";

/// For each command, the medians through the three interfaces. And the Node's memory once it has run them all.
fn measure(scale: usize) -> Result<(Vec<[Option<f64>; 3]>, f64)> {
    let scene = Scene::new(scale)?;
    let shared = Vec::from_iter(ON_THE_SOCKET.trim().lines());
    let requests = shared.iter().map(|words| overhear(&scene, words)).collect::<Result<Vec<_>>>()?;
    let mut samples = vec![[(); 3].map(|()| Samples::default()); commands().count()];
    let (mut mcp, memory) = (Mcp::open(&scene)?, scene.memory()?);
    for _ in 0..ROUNDS {
        for (words, samples) in commands().zip(&mut samples) {
            samples[0].0.push(time(&mut scene.maia(words))?);
            sleep(GAP);
        }
        let mut socket = Socket::open(&scene)?;
        for (request, samples) in requests.iter().zip(&mut samples) {
            samples[1].0.push(socket.time(request)?);
            sleep(GAP);
        }
        for (request, samples) in requests.iter().zip(&mut samples) {
            samples[2].0.extend(mcp.time(request)?.inspect(|_| sleep(GAP)));
        }
    }
    Ok((
        samples.into_iter().map(|all| all.map(|it| (!it.0.is_empty()).then(|| it.median()))).collect(),
        memory,
    ))
}

fn commands() -> impl Iterator<Item = &'static str> {
    [ON_THE_SOCKET, ON_THE_COMMAND_LINE].into_iter().flat_map(|it| it.trim().lines())
}

pub(crate) fn every_command(_: &crate::rig::Rig) -> Result {
    let ((usual, least), (large, most)) = (measure(1)?, measure(10)?);
    println!("| Median ms: usual, then tenfold | `maia` | Socket | MCP |\n|---|---|---|---|");
    for (words, (usual, large)) in commands().zip(usual.into_iter().zip(large)) {
        let cell =
            |at: usize| usual[at].zip(large[at]).map(|(a, b)| format!("{a:.1}, {b:.1}")).unwrap_or_default();
        println!("| `{}` | {} | {} | {} |", words.replace(" --yes", ""), cell(0), cell(1), cell(2));
    }
    println!("| The Node's peak RSS, MiB | {least:.0}, {most:.0} | | |\n");
    Ok(())
}
