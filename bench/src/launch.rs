//! How long it takes to run `true`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::rig::{Rig, output};
use crate::timing::{APART, Samples, take_turns, time};
use crate::{Result, chart};

const TRUE: &[&str] = &["exec", "--", "true"];

/// Bubblewrap with those of a Session's mounts that `is_wanted`. It has no overlay, id map, Landlock, seccomp or
/// control group to set up.
fn bubblewrap(rig: &Rig, workspace: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Command> {
    let mut command = rig.command("bwrap", workspace);
    command.args(["--unshare-all", "--proc", "/proc", "--dev", "/dev"]);
    let policy = rig.ask(workspace, &["policy", "show"])?;
    let rules = policy["filesystem"].as_array().ok_or("the policy has no rules")?;
    for rule in rules {
        let path = rule["path"].as_str().unwrap_or_default();
        match (rule["access"].as_str(), fs::read_link(path)) {
            _ if !is_wanted(Path::new(path)) => continue,
            (_, Ok(target)) => command.arg("--symlink").arg(target).arg(path),
            (Some("read" | "layered"), _) => command.args(["--ro-bind", path, path]),
            (Some("write" | "git"), _) => command.args(["--bind", path, path]),
            (Some("private"), _) => command.args(["--tmpfs", path]),
            _ => continue,
        };
    }
    // The mounts that no rule names, such as /etc/passwd. Bubblewrap has its own in /dev and /proc.
    let table =
        output(rig.maia(workspace, &["exec", "--", "cat", "/proc/self/mountinfo"]).stdout(Stdio::piped()))?;
    for path in String::from_utf8(table)?.lines().filter_map(|line| line.split(' ').nth(4)) {
        let is_made = path == "/" || path.starts_with("/dev") || path.starts_with("/proc");
        if !is_made && is_wanted(Path::new(path)) && rules.iter().all(|rule| rule["path"] != path) {
            command.args(["--ro-bind-try", path, path]);
        }
    }
    command.arg("true");
    Ok(command)
}

pub(crate) fn beside_bubblewrap(rig: &Rig) -> Result {
    let workspace = rig.workspace("small")?;
    let is_basic = |path: &Path| path == workspace || path.parent() == Some(Path::new("/"));
    for (pace, gap) in [("20 ms apart", APART), ("back to back", Duration::ZERO)] {
        let names = [
            "`maia exec`",
            "bubblewrap, the same mounts",
            "bubblewrap, system and workspace only",
            "no sandbox",
        ];
        let (same, basic) = (bubblewrap(rig, &workspace, |_| true)?, bubblewrap(rig, &workspace, is_basic)?);
        let samples = take_turns(
            [rig.maia(&workspace, TRUE), same, basic, rig.command("true", &workspace)],
            (4, 75),
            gap,
        )?;
        chart::note(
            format!("Launch, {pace}: bubblewrap, the same mounts"),
            samples[1].median() / samples[0].median(),
        );
        chart::note(
            format!("Launch, {pace}: bubblewrap, fewest mounts"),
            samples[2].median() / samples[0].median(),
        );
        println!(
            "| `true`, {pace} | Median, ms | 95th percentile, ms | Maia's median over this |\n|---|---|---|---|"
        );
        for (name, own) in names.iter().zip(&samples) {
            let ratio = samples[0].median() / own.median();
            println!("| {name} | {:.2} | {:.2} | {ratio:.2} |", own.median(), own.percentile(95));
        }
        println!();
    }
    Ok(())
}

pub(crate) fn cold(rig: &Rig) -> Result {
    let (mut known, mut new) = (Samples::default(), Samples::default());
    for round in 0..20 {
        for (name, samples) in [("small".into(), &mut known), (format!("new-{round}"), &mut new)] {
            let workspace = rig.workspace(&name)?;
            rig.ask(&workspace, &["node", "stop"])?;
            samples.0.push(time(&mut rig.maia(&workspace, TRUE))?);
        }
    }
    println!("| First launch, no Node running | Median, ms | 95th percentile, ms |\n|---|---|---|");
    for (name, samples) in [("a workspace used before", known), ("a new workspace", new)] {
        println!("| {name} | {:.1} | {:.1} |", samples.median(), samples.percentile(95));
    }
    println!();
    Ok(())
}

pub(crate) fn scale(rig: &Rig) -> Result {
    let (small, large) = (rig.workspace("small")?, rig.large_workspace()?);
    let with_rules = |count: usize| {
        let paths =
            |first: usize| (first..count).step_by(2).map(|it| format!("files/{}/{}", it % 200, it / 200));
        let rules =
            json!({ "filesystem": { "read": Vec::from_iter(paths(0)), "deny": Vec::from_iter(paths(1)) } });
        let profile = large.with_file_name(format!("{count}.jsonc"));
        fs::write(&profile, rules.to_string())?;
        Result::Ok(rig.maia(&large, &["exec", "-x", &profile.to_string_lossy(), "--", "true"]))
    };
    let names = ["an empty workspace", "20,000 files", "40 rules", "400 rules", "4,000 rules"];
    let launches = [
        rig.maia(&small, TRUE),
        rig.maia(&large, TRUE),
        with_rules(40)?,
        with_rules(400)?,
        with_rules(4000)?,
    ];
    println!("| `true`, 20 ms apart, with | Median, ms |\n|---|---|");
    for (name, samples) in names.iter().zip(take_turns(launches, (5, 15), APART)?) {
        println!("| {name} | {:.1} |", samples.median());
    }
    println!();
    Ok(())
}

/// Each launch passes a variable that has changed, so no plan and no furnished sandbox can be used again.
pub(crate) fn first_of_a_policy(rig: &Rig) -> Result {
    let workspace = rig.workspace("small")?;
    let (mut maia, mut peer) =
        (rig.maia(&workspace, &["exec", "--env", "N", "--", "true"]), bubblewrap(rig, &workspace, |_| true)?);
    let mut samples = [Samples::default(), Samples::default()];
    for number in 0..200 {
        for (command, samples) in [&mut maia, &mut peer].into_iter().zip(&mut samples) {
            samples.0.push(time(command.env("N", number.to_string()))?);
            std::thread::sleep(APART);
        }
    }
    let [maia, peer] = samples.map(|samples| samples.median());
    chart::note("Launch, first of a policy: bubblewrap, the same mounts", peer / maia);
    println!(
        "| `true`, 20 ms apart | Maia, ms | bubblewrap, the same mounts, ms | Ratio |\n|---|---|---|---|"
    );
    println!("| with another policy each time | {maia:.2} | {peer:.2} | {:.2} |\n", maia / peer);
    Ok(())
}
