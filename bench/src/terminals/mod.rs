//! Terminals, beside tmux.

mod fleet;
mod loads;

use std::fs;
use std::io::{Read, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use self::fleet::{Fleet, Host, drain};
use crate::processes::{is_nodes_own, name_of, nanoseconds, sum};
use crate::rig::Rig;
use crate::timing::{Samples, take_turns};
use crate::{Result, chart};

const PEERS: [Host; 2] = [Host::Maia, Host::Tmux];
const TERMINALS: usize = 10;
const ROUNDS: usize = 5;
/// For the notice to go after an attach, and for a terminal to come to rest.
const SETTLE: Duration = Duration::from_secs(3);
const WATCHED_FOR: Duration = Duration::from_secs(10);

pub(crate) fn floods(_: &Rig) -> Result {
    println!(
        "| Output | Terminals | Maia, MB/s | tmux | Bare PTY | Maia over tmux | Maia, CPU ms/MB | tmux | Maia over tmux |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let (log, redraws) = (loads::log(50_000), loads::redraws(700));
    for (name, load, count, is_attached) in [
        ("Log lines, detached", &log, TERMINALS, false),
        ("Log lines, detached", &log, 1, false),
        ("Log lines, attached", &log, TERMINALS, true),
        ("Redraws, detached", &redraws, TERMINALS, false),
        ("Redraws, attached", &redraws, TERMINALS, true),
    ] {
        let mut fleets = Vec::new();
        for host in [Host::Maia, Host::Tmux, Host::Bare] {
            let mut fleet = Fleet::new(host, 2000)?;
            fs::write(fleet.folder.join("load"), load)?;
            fleet.open(count)?;
            if is_attached && host != Host::Bare {
                (0..count).try_for_each(|number| fleet.attach(number).map(drain))?;
            }
            fleets.push((fleet.processes()?, fleet));
        }
        sleep(SETTLE);
        let (task, megabytes) =
            (format!("cat{}", " load".repeat(TERMINALS / count)), (load.len() * TERMINALS) as f64 / 1e6);
        let mut samples = [(); 3].map(|()| (Samples::default(), Samples::default()));
        for _ in 0..ROUNDS {
            for ((processes, fleet), (speeds, costs)) in fleets.iter_mut().zip(&mut samples) {
                let before = nanoseconds(processes)?;
                speeds.0.push(megabytes / fleet.run(&task)?.as_secs_f64());
                // What Maia does afterwards counts too.
                sleep(SETTLE);
                costs.0.push((nanoseconds(processes)? - before) as f64 / 1e6 / megabytes);
            }
        }
        let [(maia, own), (tmux, theirs), (bare, _)] =
            samples.map(|(speeds, costs)| (speeds.median(), costs.median()));
        let (faster, cheaper) = (maia / tmux, own / theirs);
        if count == TERMINALS {
            chart::note(format!("{name}, throughput: tmux"), faster);
        }
        println!(
            "| {name} | {count} | {maia:.0} | {tmux:.0} | {bare:.0} | {faster:.2} | {own:.1} | {theirs:.1} | {cheaper:.2} |"
        );
    }
    println!();
    Ok(())
}

fn total(fleet: &Fleet, file: &str, key: &str) -> Result<u64> {
    fleet.processes()?.iter().map(|pid| sum(pid, file, key)).sum()
}

pub(crate) fn memory(_: &Rig) -> Result {
    println!(
        "| Lines | Maia, KiB for each terminal | tmux | Maia over tmux | Maia, with a tenth of the idle Node | tmux, of its idle server | Maia, less the pages of programs |"
    );
    println!("|---|---|---|---|---|---|---|");
    for lines in [0, 2000, 50_000] {
        let measure = |host| {
            let mut fleet = Fleet::new(host, lines.max(2000))?;
            fs::write(fleet.folder.join("load"), loads::log(lines))?;
            sleep(SETTLE);
            let read = |fleet: &Fleet| ["Pss:", "Pss_Anon:"].map(|key| total(fleet, "smaps_rollup", key));
            let [before, own_before] = read(&fleet);
            fleet.open(TERMINALS)?;
            fleet.run("cat load")?;
            sleep(SETTLE);
            let [after, own] = read(&fleet);
            let (after, own) = (after?, own?.saturating_sub(own_before?));
            Result::Ok([after.saturating_sub(before?), after, own].map(|it| it as f64 / TERMINALS as f64))
        };
        let ([maia, with_node, own], [tmux, with_server, _]) = (measure(Host::Maia)?, measure(Host::Tmux)?);
        if lines > 0 {
            chart::note(format!("A terminal's memory at {lines} lines: tmux"), tmux / maia);
        }
        // An empty terminal of tmux's can fit in memory that its server had already.
        let ratio = if lines > 0 { format!("{:.2}", maia / tmux) } else { "none".into() };
        println!(
            "| {lines} | {maia:.0} | {tmux:.0} | {ratio} | {with_node:.0} | {with_server:.0} | {own:.0} |"
        );
    }
    println!();
    Ok(())
}

pub(crate) fn echo(_: &Rig) -> Result {
    let mut seats = Vec::new();
    for host in PEERS {
        let mut fleet = Fleet::new(host, 2000)?;
        fleet.open(TERMINALS)?;
        fleet.order("stty raw -echo; cat")?;
        seats.push((fleet.attach(0)?, Samples::default(), fleet));
    }
    sleep(SETTLE);
    let (mut buffer, pause) = ([0; 4096], Timespec::try_from(Duration::from_millis(2))?);
    for _ in 0..20 {
        for (master, samples, _) in &mut seats {
            for _ in 0..200 {
                while rustix::event::poll(&mut [PollFd::new(master, PollFlags::IN)], Some(&pause))? > 0 {
                    let _ = master.read(&mut buffer)?;
                }
                let began = Instant::now();
                master.write_all(b"z")?;
                while !master.read(&mut buffer).map(|length| buffer[..length].contains(&b'z'))? {}
                samples.0.push(began.elapsed().as_secs_f64() * 1e6);
            }
        }
    }
    sleep(SETTLE);
    println!(
        "| Echo | Median, µs | 99th percentile, µs | Wake-ups in {WATCHED_FOR:?} of rest: the terminals' processes | The server's |"
    );
    println!("|---|---|---|---|---|");
    for (host, (_, samples, fleet)) in PEERS.iter().zip(&seats) {
        let is_server = |pid: &String| is_nodes_own(pid) || name_of(pid) == "tmux: server";
        let groups: (Vec<_>, Vec<_>) = fleet.processes()?.into_iter().partition(is_server);
        let count = |group: &[String]| {
            group.iter().map(|pid| sum(pid, "status", "ctxt_switches:")).sum::<Result<u64>>()
        };
        sleep(SETTLE);
        let before = (count(&groups.0)?, count(&groups.1)?);
        sleep(WATCHED_FOR);
        let (server, own) = (count(&groups.0)? - before.0, count(&groups.1)? - before.1);
        println!("| {host:?} | {:.0} | {:.0} | {own} | {server} |", samples.median(), samples.percentile(99));
    }
    println!();
    Ok(())
}

pub(crate) fn scripting(_: &Rig) -> Result {
    println!("| Command, with lines of history | Maia, ms | tmux | Maia over tmux |\n|---|---|---|---|");
    for lines in [100, 50_000] {
        let [mut maia, mut tmux] = [Fleet::new(Host::Maia, lines)?, Fleet::new(Host::Tmux, lines)?];
        for fleet in [&mut maia, &mut tmux] {
            fs::write(fleet.folder.join("load"), loads::log(lines) + "the end\n")?;
            fleet.open(1)?;
            fleet.run("cat load")?;
        }
        sleep(SETTLE);
        let pairs: [(&str, &[&str], &[&str]); 5] = [
            ("`read --screen`", &["read", "t0", "--screen"], &["capture-pane", "-p"]),
            ("`read --tail 50`", &["read", "t0", "--tail=50"], &["capture-pane", "-pJ", "-S-10"]),
            ("`read`", &["read", "t0"], &["capture-pane", "-pJ", "-S-"]),
            (
                "`wait --match`, for the last line",
                &["wait", "t0", "--match=^the end"],
                &["capture-pane", "-pJ", "-S-"],
            ),
            ("`input write`", &["input", "write", "t0", "--keys=Enter"], &["send-keys", "Enter"]),
        ];
        for (name, own, theirs) in pairs {
            let commands = [maia.client(&[&["terminal"], own].concat()), tmux.client(theirs)];
            let [own, theirs] =
                take_turns(commands, (2, 15), Duration::from_millis(5))?.map(|it| it.median());
            println!("| {name}, {lines} | {own:.1} | {theirs:.1} | {:.2} |", own / theirs);
        }
    }
    println!();
    Ok(())
}
