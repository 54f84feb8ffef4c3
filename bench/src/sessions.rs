//! Background Sessions and the store, beside tmux, with the store small and then large.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Instant;

use crate::Result;
use crate::rig::{Rig, output};
use crate::timing::{APART, Samples, take_turns, time};

const TURNS: (usize, usize) = (4, 50);
/// Copies of the first Session, which has ended, in ten Projects. Nine in ten become runs of `maia exec`.
const FILL: &str = "
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 100000)
    INSERT INTO sessions (record) SELECT json_set(record,
        '$.session.id', 'session_' || lower(hex(randomblob(16))), '$.session.title', 'old ' || i,
        '$.session.labels.batch', '' || (i % 7), '$.session.mode', iif(i / 10 % 10, 'foreground', 'background'),
        '$.session.projectId', iif(i % 10, printf('project_%032d', i % 10), project))
    FROM n, (SELECT record, project FROM sessions WHERE seq = 1);
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 1000000)
    INSERT INTO events (time, code, subject, project)
    SELECT time, code, subject, project FROM n, (SELECT * FROM events WHERE code = 'session.created' LIMIT 1);";

/// A server of its own, with 50 sessions, as many as a page of Maia's list has.
struct Tmux<'a>(&'a Rig, &'a Path);

impl Tmux<'_> {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.command("tmux", self.1);
        command.args(["-f", "/dev/null", "-S"]).arg(self.0.home().with_file_name("tmux")).args(arguments);
        command
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).status();
    }
}

pub(crate) fn small_and_large(_: &Rig) -> Result {
    // The large store must not slow the other sections.
    let rig = &Rig::new()?;
    let workspace = &rig.workspace("small")?;
    let (tmux, maia) =
        (Tmux(rig, workspace), |words: &str| rig.maia(workspace, &Vec::from_iter(words.split(' '))));
    for _ in 0..50 {
        output(&mut maia("session create --label batch=3 -- true"))?;
        output(&mut tmux.command(&["new-session", "-d", "sleep", "9999"]))?;
    }
    output(&mut maia("session create --title server -- sleep 9999"))?;

    let names = [
        "`session list`, a page of 50",
        "`session list --all --label`",
        "`session show`",
        "`tmux list-sessions`, 50",
        "`session create`, to running",
        "`tmux new-session -d`",
        "`session exec`",
        "`maia exec`",
        "a change, to its event at a follower",
    ];
    let measure = || {
        let commands = [
            maia("session list"),
            maia("session list --all --label batch=3"),
            maia("session show server"),
            tmux.command(&["list-sessions"]),
            maia("session create -- sleep 0.1"),
            tmux.command(&["new-session", "-d", "sleep", "0.1"]),
            maia("session exec server -- true"),
            maia("exec -- true"),
        ];
        let samples = take_turns(commands, TURNS, APART)?;
        let followed = to_follower(
            maia("events read --since now --follow --json"),
            maia("session rename server server"),
        )?;
        Result::Ok(Vec::from_iter(samples.into_iter().chain([followed])))
    };
    let small = measure()?;
    crate::chart::note("Starting a background command: tmux", small[5].median() / small[4].median());
    output(&mut maia("node stop"))?;
    output(Command::new("sqlite3").arg(rig.home().join("maia.db")).arg(FILL))?;
    rustix::fs::sync();
    let start = time(&mut maia("node start"))?;
    let large = measure()?;

    println!(
        "| Median and 95th percentile, ms | A new store | 100,000 Sessions and 1,000,000 events |\n|---|---|---|"
    );
    for (name, both) in names.iter().zip(small.iter().zip(&large)) {
        let [small, large] =
            [both.0, both.1].map(|it| format!("{:.2}, {:.2}", it.median(), it.percentile(95)));
        println!("| {name} | {small} | {large} |");
    }
    println!("\nWith the large store the Node started in {start:.0} ms.\n");
    Ok(())
}

/// From the start of the process that makes the change, so its own start-up and the disk's flush are counted.
fn to_follower(mut follow: Command, mut change: Command) -> Result<Samples> {
    let mut follower = follow.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(follower.stdout.take().ok_or("the follower has no output")?).lines();
    lines.next().transpose()?;
    let mut samples = Samples::default();
    for _ in 0..TURNS.0 * TURNS.1 {
        sleep(APART);
        let (began, mut changer) = (Instant::now(), change.spawn()?);
        while !lines.next().ok_or("the follower ended")??.contains("session.renamed") {}
        samples.0.push(began.elapsed().as_secs_f64() * 1000.0);
        changer.wait()?;
    }
    drop(lines);
    follower.wait()?;
    Ok(samples)
}

pub(crate) fn holds(rig: &Rig) -> Result {
    let workspace = &rig.workspace("small")?;
    let maia = |words: &str| rig.maia(workspace, &Vec::from_iter(words.split(' ')));
    let mut samples = [Samples::default(), Samples::default()];
    for _ in 0..10 {
        for _ in 0..20 {
            output(maia("session create -- env --ignore-signal=TERM sleep").arg("99"))?;
        }
        let began = Instant::now();
        output(&mut maia("hold place --project . --reason bench --yes"))?;
        if maia("session create -- true").status()?.code() != Some(75) {
            return Err("the hold refused nothing".into());
        }
        samples[0].0.push(began.elapsed().as_secs_f64() * 1000.0);
        samples[1].0.push(time(&mut maia("hold place --project . --reason bench --stop --yes"))?);
        (0..2).try_for_each(|_| output(&mut maia("hold release last --yes")).map(drop))?;
    }
    println!("| From the start of `hold place` | Median, ms | Slowest of 10, ms |\n|---|---|---|");
    for (name, samples) in
        ["to a refused `session create`", "to the end of 20 Sessions that ignore SIGTERM"].iter().zip(samples)
    {
        println!("| {name} | {:.0} | {:.0} |", samples.median(), samples.percentile(100));
    }
    println!();
    Ok(())
}

pub(crate) fn output_speed(rig: &Rig) -> Result {
    let workspace = &rig.workspace("small")?;
    let script = r#""$0" session wait "$("$0" session create -- sh -c 'yes "a line of a build log, of about the usual length" | head -c 1G')""#;
    let mut record = rig.command("sh", workspace);
    record.args(["-c", script]).arg(&rig.program);
    let read = rig.maia(workspace, &["session", "logs", "last"]);
    let [recorded, read] = take_turns([record, read], (5, 1), APART)?;
    println!("| Output | Median, ms |\n|---|---|");
    println!("| A Session writes 1 GiB | {:.0} |", recorded.median());
    println!("| `session logs` prints the 16 MiB that are kept | {:.0} |\n", read.median());
    Ok(())
}
