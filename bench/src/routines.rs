//! How late a fire starts, and what Routines cost between fires. A slot is moved in the store to a moment from now,
//! and the Node's own alarm then rings for it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;
use crate::agents::now_ms;
use crate::processes::{nanoseconds, own_processes, sum};
use crate::rig::{Rig, output};
use crate::timing::Samples;

const NOTICE_MS: f64 = 300.0;
const MANY: usize = 1000;
const WATCHED_FOR: Duration = Duration::from_secs(10);

fn create(rig: &Rig, folder: &Path, name: &str, flags: &[&str]) -> Result {
    let words = ["routine", "create", "--yes", "--cron=0 0 29 2 *", "--name", name];
    rig.ask(folder, &[&words, flags, &["--", "date", "+%s%3N"]].concat()).map(drop)
}

/// For every Routine that is active. Returns the slot.
fn bring_slot(rig: &Rig, folder: &Path) -> Result<f64> {
    let slot = (now_ms() + NOTICE_MS).round();
    let time = format!("strftime('%Y-%m-%dT%H:%M:%fZ', {}, 'unixepoch')", slot / 1000.0);
    let sql = format!(
        "UPDATE routines SET record = json_set(record, '$.routine.nextFireAt', {time}) WHERE state = 'active'"
    );
    output(Command::new("sqlite3").args(["-cmd", ".timeout 9000"]).arg(rig.home().join("maia.db")).arg(sql))?;
    rig.ask(folder, &["routine", "resume", "last"])?;
    sleep(Duration::from_secs_f64((slot + 20.0 - now_ms()).max(0.0) / 1000.0));
    Ok(slot)
}

/// When the command of the Routine's last fire ran.
fn ran_at(rig: &Rig, folder: &Path, name: &str) -> Result<f64> {
    let ended = rig.ask(folder, &["routine", "wait", name])?;
    let session = ended["fire"]["sessionId"].as_str().ok_or(format!("it has no Session: {ended}"))?;
    let printed = output(rig.maia(folder, &["session", "logs", session]).stdout(Stdio::piped()))?;
    Ok(String::from_utf8(printed)?.trim().parse()?)
}

pub(crate) fn punctuality(rig: &Rig) -> Result {
    let (small, large) = (rig.workspace("routines")?, rig.large_workspace()?);
    std::fs::write(small.join("file"), "text")?;
    for folder in [&small, &large] {
        let commit = "git add . && git -c user.name=Bench -c user.email=bench@example.com commit -q --allow-empty -m all";
        output(Command::new("sh").args(["-c", commit]).current_dir(folder))?;
    }
    println!("| From a slot to its command | Median, ms | 95th percentile, ms |\n|---|---|---|");
    let kinds: [(_, _, &[&str], _); 4] = [
        ("in the checkout", &small, &["--no-base"], 40),
        ("in a worktree of one file", &small, &[], 40),
        ("the same, after a gate", &small, &["--gate=echo go"], 40),
        ("in a worktree of 20,000 files", &large, &[], 3),
    ];
    for (name, folder, flags, count) in kinds {
        create(rig, folder, name, flags)?;
        let lateness = |_| {
            let slot = bring_slot(rig, folder)?;
            Ok(ran_at(rig, folder, name)? - slot)
        };
        let samples = Samples((0..count).map(lateness).collect::<Result<_>>()?);
        println!("| {name} | {:.0} | {:.0} |", samples.median(), samples.percentile(95));
        rig.ask(folder, &["routine", "disable", name, "--yes"])?;
    }
    println!();
    Ok(())
}

pub(crate) fn many(_: &Rig) -> Result {
    let rig = &Rig::new()?;
    let (folder, began) = (rig.workspace("routines")?, Instant::now());
    (0..MANY).try_for_each(|number| create(rig, &folder, &format!("r{number}"), &["--no-base"]))?;
    println!("| With {MANY} Routines | |\n|---|---|");
    println!("| `routine create`, mean, ms | {:.1} |", began.elapsed().as_secs_f64() * 1000.0 / MANY as f64);
    sleep(Duration::from_secs(1));

    let processes = own_processes(rig, &folder)?;
    sleep(Duration::from_secs(1));
    let switches = || processes.iter().map(|pid| sum(pid, "status", "ctxt_switches:")).sum::<Result<u64>>();
    let before = (switches()?, nanoseconds(&processes)?);
    sleep(WATCHED_FOR);
    let (wake_ups, spent) = (switches()? - before.0, nanoseconds(&processes)? - before.1);
    println!(
        "| Wake-ups, and processor time in µs, in {WATCHED_FOR:?} between fires | {wake_ups}, {} |",
        spent / 1000
    );

    let slot = bring_slot(rig, &folder)?;
    let last = ran_at(rig, &folder, &format!("r{}", MANY - 1))?;
    println!("| From a slot that all share to the last one's command, s | {:.1} |\n", (last - slot) / 1000.0);
    Ok(())
}
