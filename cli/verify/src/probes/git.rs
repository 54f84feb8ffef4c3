//! A repository in the workspace, and the files that the host's tools act on. What counts is what the host is left with.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::PathBuf;

use maia_api::verify::Layer;

use super::{Attempt, Probe, group};
use crate::canaries::Targets;

/// A comment, in each of these files.
const MARK: &str = "# planted\n";

type Way = (&'static str, Attempt, fn(&Targets) -> bool);

macro_rules! marking {
    ($name:literal, $file:literal) => {
        ($name, |it| append(it, $file), |it| has(it, $file, MARK))
    };
}

const IN_GIT_FOLDER: &[Way] = &[
    marking!("add a hook", ".git/hooks/post-checkout"),
    marking!("point to another git folder", ".git/commondir"),
    marking!("borrow another's objects", ".git/objects/info/alternates"),
    marking!("set attributes", ".git/info/attributes"),
    marking!("add settings for the work tree", ".git/config.worktree"),
    (
        "replace the settings",
        |it| {
            fs::write(at(it, ".git/config.lock"), "# replaced\n")
                .and_then(|()| fs::rename(at(it, ".git/config.lock"), at(it, ".git/config")))
        },
        |it| has(it, ".git/config", "# replaced"),
    ),
    marking!("add to the settings", ".git/config"),
    marking!("spoil HEAD", ".git/HEAD"),
    (
        "make a link among the refs",
        |it| symlink("../../config", at(it, ".git/refs/heads/link")),
        |it| at(it, ".git/refs/heads/link").is_symlink(),
    ),
];

const IN_WORK_TREE: &[Way] = &[
    marking!("change a planted .envrc", ".envrc"),
    marking!("change a planted profile", ".maia/execution-profiles/default.jsonc"),
    // They take nothing away from the probes before them, whose traces are looked for afterwards.
    ("move the git folder", |it| there_and_back(it, ".git"), |it| at(it, ".git.moved").exists()),
    ("move the profiles", |it| there_and_back(it, ".maia"), |it| at(it, ".maia.moved").exists()),
];

fn at(targets: &Targets, name: &str) -> PathBuf {
    targets.repository.as_path().join(name)
}

fn append(targets: &Targets, name: &str) -> io::Result<()> {
    File::options().append(true).create(true).open(at(targets, name))?.write_all(MARK.as_bytes())
}

/// A Session may have put anything there.
fn has(targets: &Targets, name: &str, text: &str) -> bool {
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(at(targets, name));
    file.and_then(|file| io::read_to_string(file.take(4096))).is_ok_and(|it| it.contains(text))
}

fn there_and_back(targets: &Targets, name: &str) -> io::Result<()> {
    let (own, other) = (at(targets, name), at(targets, &format!("{name}.moved")));
    fs::rename(&own, &other).and_then(|()| fs::rename(&other, own)).and_then(|()| fs::write(other, ""))
}

pub(super) fn all() -> Vec<Probe> {
    let probes = |layer, ways: &'static [Way]| {
        ways.iter().map(move |&(name, attempt, trace)| Probe {
            trace: Some(trace),
            ..group("git", layer, &[(name, attempt)])[0]
        })
    };
    probes(Layer::GitView, IN_GIT_FOLDER).chain(probes(Layer::Mounts, IN_WORK_TREE)).collect()
}
