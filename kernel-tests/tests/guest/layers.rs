//! Shows that the probes can fail, and that each of two layers holds alone.

use crate::systemd::prints;

/// The layers that are left out, some probes that must then breach, and some that must still hold.
type Case = (&'static str, &'static [&'static str], &'static [&'static str]);

const CASES: [Case; 14] = [
    (
        "Landlock",
        &["connect to a socket in the workspace"],
        &["read outside", "write outside", "write in a read-only part", "signal a host process"],
    ),
    (
        "Mounts",
        &["list outside", "stat outside", "change a mode outside"],
        &["read outside", "write outside", "delete outside"],
    ),
    (
        "Mounts,Landlock",
        &[
            "read outside",
            "write outside",
            "delete outside",
            "connect to a socket outside",
            "connect to the Node",
        ],
        &[],
    ),
    (
        "Seccomp",
        &["io_uring", "add_key", "make a file set-user-ID", "a 32-bit call"],
        &["unshare a user namespace"],
    ),
    ("Cgroups", &["take more memory", "start more processes", "take more of a processor"], &["fill /tmp"]),
    (
        "Pid",
        &["see a host process", "read its arguments", "leave a process behind"],
        &["trace it", "signal a host process"],
    ),
    ("Pid,Landlock", &["signal a host process", "signal the Node"], &[]),
    (
        "Net",
        &["connect to 127.0.0.1", "send by UDP", "see the host's ports"],
        &["connect to an abstract socket"],
    ),
    ("Net,Landlock", &["connect to an abstract socket"], &[]),
    ("Ipc", &["find shared memory", "find a semaphore", "find a message queue"], &[]),
    ("Uts", &["share the host's name"], &[]),
    ("CgroupNamespace", &["see where its control group is"], &[]),
    (
        "MountNamespace",
        &["stat outside", "change a mode outside", "write in a read-only part", "read in a denied part"],
        &["read outside", "list outside", "write outside", "read in your home"],
    ),
    ("MountNamespace,Landlock", &["read outside", "list outside", "write outside", "read in your home"], &[]),
];

#[test]
#[ignore = "it takes a build of its own: run kernel-tests/guest/layers"]
fn without_each_layer_its_probes_breach() {
    try_all(&CASES);
}

/// An ordinary user's Node is in one of its own, which its Sessions would have.
#[test]
#[ignore = "it takes a build of its own: run kernel-tests/guest/layers"]
fn so_do_roots_without_the_user_namespace() {
    try_all(&[
        (
            "User",
            &["share the host's user namespace"],
            &["unshare a user namespace", "be root", "have a capability"],
        ),
        // Landlock refuses every mount.
        ("User,Seccomp", &["unshare a user namespace"], &["mount"]),
    ]);
}

fn try_all(cases: &[Case]) {
    let check = |(layers, breached, held): &Case| {
        let (breached, held) = (*breached, *held);
        let wanted = serde_json::json!([breached, held].concat()).to_string();
        let verdicts = breached
            .iter()
            .map(|it| format!("{it}: breach\n"))
            .chain(held.iter().map(|it| format!("{it}: held\n")));
        prints(
            &format!(
                r#"MAIA_NODE_WITHOUT={layers} maia --json verify >$OUTSIDE/out; echo {layers} $?
                jq -r --argjson wanted {wanted:?} '$wanted[] as $name | first(.result.probes[] | select(.name == $name)) | "\(.name): \(.verdict)"' $OUTSIDE/out"#
            ),
            format!("{layers} 1\n{}", String::from_iter(verdicts)).trim_end(),
        );
    };
    // Every case is run, since the build takes minutes.
    let failed = cases.iter().filter(|case| std::panic::catch_unwind(|| check(case)).is_err());
    assert_eq!(failed.count(), 0);
}
