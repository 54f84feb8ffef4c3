//! Which rule wins, and the mounts that result.

use maia_plan::{MountKind, SocketWall};

use crate::host::FakeHost;

#[test]
fn the_most_specific_path_wins_and_at_a_tie_the_least_access() {
    let host = FakeHost::with(&["/data/a/b/c/"]);
    let paths = ["/data", "/data/a", "/data/a/b", "/data/a/b/c"];
    assert_eq!(
        host.gives("--write /data/a/b/c --deny /data/a/b --write /data/a --read /data", &paths),
        "rw-w"
    );
    assert_eq!(host.gives("--read /data --write /data --write /data/a/b --deny /data/a/b", &paths), "rr--");
}

#[test]
fn toolchains_are_shown_without_what_lies_beside_them() {
    let mut host = FakeHost::with(&[
        "/home/me/.cargo/bin/cargo",
        "/home/me/.cargo/credentials.toml",
        "/home/me/.local/bin/tool -> /home/me/envs/tool/bin/tool",
        "/home/me/.local/share/keyrings/login",
        "/home/me/envs/tool/bin/tool",
        "/home/me/envs/tool/pyvenv.cfg",
        "/home/me/envs/tool/pip.conf",
    ]);
    host.variables.insert("PATH", "/home/me/.local/bin:/home/me:.");
    let shown = ["~/.cargo/bin/cargo", "~/.local/bin/tool", "~/envs/tool/pyvenv.cfg"];
    let hidden = ["~/.cargo/credentials.toml", "~/.local/share/keyrings/login", "~/envs/tool/pip.conf", "~"];
    assert_eq!((host.gives("", &shown), host.gives("", &hidden)), ("rrr".into(), "----".into()));
}

#[test]
fn a_rule_that_changes_nothing_costs_no_mount() {
    let host = FakeHost::with(&["/work/a/", "/usr/lib/", "/data/"]);
    let count = |line| host.compile(line).unwrap().plan.mounts.len();
    assert_eq!(count("--write a --read /usr/lib --deny /data"), count(""));
}

#[test]
fn the_folders_above_a_restriction_are_pinned() {
    let plan = FakeHost::with(&["/work/a/b/key"]).compile("--deny a/b/key").unwrap().plan;
    let workspace = plan.mounts.iter().find(|mount| mount.path == *"/work").unwrap();
    assert_eq!(workspace.kind, MountKind::Write { pinned: vec!["/work/a".into(), "/work/a/b".into()] });
}

#[test]
fn landlock_stands_alone_against_sockets_only_where_it_can() {
    for (abi, path, expected) in [
        (8, "/data", SocketWall::Mount),
        (9, "/data", SocketWall::Landlock),
        (9, "/work/a", SocketWall::Mount),
    ] {
        let mut host = FakeHost::with(&["/data/", "/work/a/"]);
        host.facts.landlock_abi = abi;
        let plan = host.compile(&format!("--read {path}")).unwrap().plan;
        let mount = plan.mounts.iter().find(|mount| mount.path == *path).unwrap();
        assert!(matches!(&mount.kind, MountKind::Read(view) if view.sockets == expected), "{abi} {mount:?}");
    }
}
