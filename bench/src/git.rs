//! Git on 20,000 files, inside against outside.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::Result;
use crate::rig::{Rig, output};
use crate::timing::{APART, Samples, take_turns, time};

const IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
/// So that no file is as new as the index, which would have git read it again.
const SETTLE: Duration = Duration::from_millis(1100);

fn git(rig: &Rig, folder: &Path, is_inside: bool, arguments: &[&str]) -> Command {
    let mut command =
        if is_inside { rig.maia(folder, &["exec", "--", "git"]) } else { rig.command("git", folder) };
    command.envs(IDENTITY.map(|name| (name, "bench@example.com"))).args(arguments);
    command
}

/// Each file has its own contents.
fn fill(folder: &Path) -> Result {
    for number in 0..20_000 {
        let inner = folder.join(format!("files/{}", number % 200));
        fs::create_dir_all(&inner)?;
        fs::write(inner.join(number.to_string()), format!("{number:200}"))?;
    }
    Ok(())
}

/// With its objects packed, as after a clone.
fn repository(rig: &Rig) -> Result<PathBuf> {
    let folder = rig.workspace("repository")?;
    fill(&folder)?;
    std::thread::sleep(SETTLE);
    for step in [&["config", "gc.auto", "0"][..], &["add", "."], &["commit", "-qm", "base"], &["gc", "-q"]] {
        output(&mut git(rig, &folder, false, step))?;
    }
    rustix::fs::sync();
    Ok(folder)
}

fn row(name: &str, [outside, inside]: [Samples; 2]) {
    let (outside, inside) = (outside.median(), inside.median());
    println!("| {name} | {outside:.1} | {inside:.1} | {:.2} |", inside / outside);
}

/// `prepare` is not timed, and is given a number that is new each time.
fn alternate(rounds: usize, mut prepare: impl FnMut(usize, bool) -> Result<Command>) -> Result<[Samples; 2]> {
    let mut samples = [Samples::default(), Samples::default()];
    for number in 0..2 * rounds {
        let mut command = prepare(number, number % 2 == 1)?;
        std::thread::sleep(APART);
        samples[number % 2].0.push(time(&mut command)?);
    }
    Ok(samples)
}

pub(crate) fn inside_and_outside(rig: &Rig) -> Result {
    let folder = repository(rig)?;
    let plain = folder.with_file_name("plain");
    fill(&plain)?;
    let launches = [&plain, &folder].map(|folder| rig.maia(folder, &["exec", "--", "true"]));
    let [in_plain, in_repository] = take_turns(launches, (4, 50), APART)?.map(|it| it.median());
    println!("| `true` among 20,000 files | In a plain folder, ms | In a repository, ms |\n|---|---|---|");
    println!("| | {in_plain:.2} | {in_repository:.2} |\n");

    println!("| Git on 20,000 files | Outside, ms | Inside, ms | Inside over outside |\n|---|---|---|---|");
    let both = |arguments: &[&str]| [false, true].map(|is_inside| git(rig, &folder, is_inside, arguments));
    row("`git status`", take_turns(both(&["status"]), (5, 10), APART)?);
    for count in [1, 20, 200] {
        let samples = alternate(15, |number, is_inside| {
            for file in 0..count {
                fs::write(folder.join(format!("files/{file}/{file}")), format!("{count} {number} {file}"))?;
            }
            Ok(git(rig, &folder, is_inside, &["commit", "-qam", "work"]))
        })?;
        row(&format!("`git commit -a`, {count} changed"), samples);
    }
    row("`git log -p`", take_turns(both(&["log", "-p"]), (3, 1), APART)?);
    row("`git gc`", take_turns(both(&["gc", "-q"]), (3, 1), APART)?);

    let samples = alternate(5, |number, is_inside| {
        let name = format!("w{number}");
        let mut command = match is_inside {
            true => rig.maia(&folder, &["exec", "--base", "HEAD", "--", "true"]),
            false => git(rig, &folder, false, &["worktree", "add", "-qb", &name, &format!("../{name}")]),
        };
        command.stderr(Stdio::null());
        rustix::fs::sync();
        Ok(command)
    })?;
    row("`git worktree add`, against `--base`", samples);

    let mut snapshot = rig.maia(&folder, &["exec", "--snapshot", "--", "sh", "-c", "echo >>files/0/0"]);
    let (first, later) = (time(&mut snapshot)?, time(&mut snapshot)?);
    let diff = time(&mut rig.maia(&folder, &["session", "diff", "last"]))?;
    let undo = time(&mut rig.maia(&folder, &["session", "undo", "last", "--yes"]))?;
    println!(
        "\n| | First `exec --snapshot`, ms | Later, ms | `diff`, ms | `undo`, ms |\n|---|---|---|---|---|"
    );
    println!("| 20,000 files | {first:.0} | {later:.0} | {diff:.0} | {undo:.0} |\n");
    Ok(())
}
