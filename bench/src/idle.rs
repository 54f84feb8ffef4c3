//! What a Node costs while it has nothing to do.

use std::thread::sleep;
use std::time::Duration;

use crate::Result;
use crate::processes::{family, sum};
use crate::rig::Rig;

const WATCHED_FOR: Duration = Duration::from_secs(10);

pub(crate) fn idle_node(rig: &Rig) -> Result {
    let workspace = rig.workspace("small")?;
    rig.ask(&workspace, &["node", "restart"])?;
    crate::timing::time(&mut rig.maia(&workspace, &["exec", "--", "true"]))?;
    let node = rig.ask(&workspace, &["node", "status"])?["pid"].to_string();
    sleep(Duration::from_secs(1));

    let processes = family(node)?;
    let total = |file: &str, key: &str| processes.iter().map(|pid| sum(pid, file, key)).sum::<Result<u64>>();
    let before = total("status", "ctxt_switches:")?;
    sleep(WATCHED_FOR);
    let wake_ups = total("status", "ctxt_switches:")? - before;
    let memory = total("smaps_rollup", "Pss:")? as f64 / 1024.0;
    println!("| Idle Node | Processes | PSS, MiB | Wake-ups in {WATCHED_FOR:?} |\n|---|---|---|---|");
    println!("| with its prepared sandboxes | {} | {memory:.1} | {wake_ups} |\n", processes.len());
    Ok(())
}
