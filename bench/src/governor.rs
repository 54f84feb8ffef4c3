//! What governing costs, with many Sessions and with unruly ones.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;
use crate::processes::{nanoseconds, own_processes, sum};
use crate::rig::{Rig, output};
use crate::timing::{APART, Samples, time};

const WATCHED_FOR: Duration = Duration::from_secs(20);
/// Each is bounded by its own limits.
const STORMS: [(&str, &str); 3] = [
    ("--processes=200", "storm() { storm | storm & }; while :; do storm; sleep 0.2; done 2>/dev/null"),
    ("--memory=256M", "while :; do tail /dev/zero; done 2>/dev/null"),
    ("--processes=50", "for n in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait"),
];

pub(crate) fn many_sessions(_: &Rig) -> Result {
    let rig = &Rig::new()?;
    let workspace = &rig.workspace("small")?;
    output(&mut rig.maia(workspace, &["exec", "--", "true"]))?;
    let memory = || {
        own_processes(rig, workspace)?.iter().map(|pid| sum(pid, "smaps_rollup", "Pss:")).sum::<Result<u64>>()
    };
    // The percentage of one processor, while `each_second` is done.
    let cost = |each_second: &dyn Fn() -> Result| {
        let processes = own_processes(rig, workspace)?;
        let used = || nanoseconds(&processes);
        let (before, began) = (used()?, Instant::now());
        while began.elapsed() < WATCHED_FOR {
            each_second()?;
            sleep(Duration::from_secs(1));
        }
        Result::Ok(100.0 * (used()? - before) as f64 / began.elapsed().as_nanos() as f64)
    };
    let create = |count| {
        let timed = (0..count).map(|_| {
            time(&mut rig.maia(workspace, &["session", "create", "--", "sleep", "9999"]))
                .inspect(|_| sleep(APART))
        });
        timed.collect::<Result<_>>().map(Samples)
    };
    sleep(Duration::from_secs(1));
    let (empty, first) = (memory()?, create(25)?);
    create(25)?;
    sleep(Duration::from_secs(1));
    let (alone, watched) =
        (cost(&|| Ok(()))?, cost(&|| rig.ask(workspace, &["node", "resources"]).map(drop))?);
    create(125)?;
    let last = create(25)?;
    sleep(Duration::from_secs(1));
    println!("| With many idle Sessions | |\n|---|---|");
    println!("| Sampling 50 once a second, % of a core | {alone:.2} |");
    println!("| The same, with `node resources` asked every second | {watched:.2} |");
    println!("| Maia's PSS for each of 200, MiB | {:.2} |", (memory()? - empty) as f64 / 1024.0 / 200.0);
    println!(
        "| Median `session create` of the first 25 and of the last 25, ms | {:.1}, {:.1} |\n",
        first.median(),
        last.median()
    );
    Ok(())
}

pub(crate) fn under_storms(_: &Rig) -> Result {
    let rig = &Rig::new()?;
    let workspace = &rig.workspace("small")?;
    let create = |title: &str, (limit, code)| {
        output(&mut rig.maia(
            workspace,
            &["session", "create", "--timeout=3m", "--title", title, limit, "--", "bash", "-c", code],
        ))
    };
    STORMS.iter().chain(&STORMS).try_for_each(|storm| create("", *storm).map(drop))?;
    let mut samples = [Samples::default(), Samples::default()];
    for (round, storm) in STORMS.iter().cycle().take(60).enumerate() {
        let title = format!("storm {round}");
        create(&title, *storm)?;
        sleep(Duration::from_millis(300));
        samples[0].0.push(time(&mut rig.maia(workspace, &["node", "resources"]))?);
        samples[1].0.push(time(&mut rig.maia(workspace, &["session", "stop", "--grace=0s", &title]))?);
    }
    println!(
        "| Among fork storms, memory hogs and spinners | Median, ms | 95th percentile, ms |\n|---|---|---|"
    );
    for (name, samples) in
        ["`node resources`", "`session stop --grace 0s` of one of them"].iter().zip(samples)
    {
        println!("| {name} | {:.0} | {:.0} |", samples.median(), samples.percentile(95));
    }
    println!();
    Ok(())
}
