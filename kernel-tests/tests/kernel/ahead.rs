//! A sandbox that was given its mounts ahead of a launch is not used once they are out of date.

use maia_kernel_tests::prints;

/// Launches `code` until a waiting sandbox has the workspace mounted, runs `change`, and launches it again.
fn after(setup: &str, flags: &str, change: &str, code: &str, expected: &str) {
    prints(
        &format!(
            r#"{setup}
            try() {{ box {flags} -- sh -c '{code}' 2>/dev/null; }}
            is_furnished() {{ for init in $(pgrep -x maia-init); do grep -qs " $PWD " /proc/$init/mountinfo && return; done; false; }}
            try >/dev/null; try >/dev/null; try >/dev/null; eventually is_furnished
            {change}
            try"#
        ),
        expected,
    );
}

#[test]
fn new_files_show_in_the_workspace_and_in_a_package_cache() {
    let (setup, change) = ("mkdir -p ~/.cargo/registry", "echo a >a; echo b >~/.cargo/registry/b");
    after(setup, "", change, "cat a ~/.cargo/registry/b", "a\nb");
}

#[test]
fn a_granted_file_or_folder_is_replaced() {
    after("", "--read $CANARY", "echo new >next; mv next $CANARY", "cat ../outside/canary", "new");
    after("", "", "mv $PWD $PWD.old; mkdir $PWD; cd $PWD; touch new", "ls", "new");
}

#[test]
fn a_hidden_file_is_replaced() {
    after("echo old >key", "--deny key", "echo new >next; mv next key", "cat key || echo hidden", "hidden");
}

#[test]
fn a_pinned_folder_is_replaced() {
    after("mkdir a", "--deny a/key", "rmdir a; mkdir a", "mv a b || echo pinned", "pinned");
}

#[test]
fn another_session_moves_a_mount_point_in_the_private_home() {
    after(
        "mkdir -p ~/.cargo/bin/tool",
        "",
        "box --env A=1 -- mv ~/.cargo ~/.moved",
        "ls ~/.cargo/bin",
        "tool",
    );
}

#[test]
fn the_host_mounts_something_in_the_workspace() {
    // The Node runs in a mount namespace of the test's own.
    prints(
        r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'
        mkdir a; echo mounted >"$OUTSIDE/file"; MAIA_NODE_SERVICE=false unshare --mount $as_user bash -c '
            mount --make-rshared /; box true; box true; box true
            until grep -qs " $PWD " $(pgrep -x maia-init | sed "s|.*|/proc/&/mountinfo|"); do :; done
            mount --bind "$OUTSIDE" a; box cat a/file'"#,
        "mounted",
    );
}

#[test]
fn a_waiting_sandbox_does_not_keep_a_disk_from_being_unmounted() {
    prints(
        r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'
        mkdir ../disk; MAIA_NODE_SERVICE=false unshare --mount $as_user bash -c '
            mount --make-rshared /; mount --bind "$OUTSIDE" ../disk
            for n in 1 2 3; do box --read ../disk -- true; done
            is_held() { grep -qs " ${PWD%/*}/disk " $(pgrep -x maia-init | sed "s|.*|/proc/&/mountinfo|"); }
            until is_held; do :; done; umount ../disk && while is_held; do :; done && echo free'"#,
        "free",
    );
}
