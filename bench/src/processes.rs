//! What processes use.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::rig::Rig;

/// The Node's processes, with each Session's keeper, init and usher.
pub(crate) fn own_processes(rig: &Rig, workspace: &Path) -> Result<Vec<String>> {
    let mut all = family(rig.ask(workspace, &["node", "status"])?["pid"].to_string())?;
    all.retain(|pid| name_of(pid).starts_with("maia"));
    Ok(all)
}

/// The process and all its descendants. Each forks from its first thread.
pub(crate) fn family(pid: String) -> Result<Vec<String>> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    let families =
        children.split_whitespace().map(|child| family(child.into())).collect::<Result<Vec<_>>>()?;
    Ok([vec![pid], families.concat()].concat())
}

/// Adds up the numbers that follow `key` in one of a process's files.
pub(crate) fn sum(pid: &str, file: &str, key: &str) -> Result<u64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path)
        .map_err(|error| format!("cannot read {path}, which takes root: {error}"))?;
    let numbers = text.split(key).skip(1).filter_map(|rest| rest.split_whitespace().next());
    Ok(numbers.map(str::parse::<u64>).sum::<std::result::Result<_, _>>()?)
}

/// Of processor time, so far.
pub(crate) fn nanoseconds(processes: &[String]) -> Result<u64> {
    let of = |pid| {
        Ok(fs::read_to_string(format!("/proc/{pid}/schedstat"))?
            .split(' ')
            .next()
            .unwrap_or_default()
            .parse::<u64>()?)
    };
    processes.iter().map(of).sum()
}

/// Empty for one that has gone.
pub(crate) fn name_of(pid: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().into()
}

/// One of the Node's three, and no Session's.
pub(crate) fn is_nodes_own(pid: &str) -> bool {
    ["maia-node", "maia-control", "maia-spawner"].contains(&&*name_of(pid))
}
