//! The Node under systemd, on a host that it can run out of memory.

use maia_kernel_tests::{Confinement, User, World};

#[track_caller]
pub(crate) fn prints(script: &str, expected: &str) {
    assert!(
        std::env::var_os("MAIA_TEST_LANDLOCK_ABI").is_some(),
        "these would harm a real host: use kernel-tests/guest/run"
    );
    let manager = r#"[ $(id -u) = 0 ] || as_user=--user; ctl() { systemctl $as_user "$@"; }; "#;
    let mut world = World::new(User::Invoker, Confinement::Maia);
    // A host that is out of memory is slow, and this one is emulated.
    world.patience = std::time::Duration::from_secs(300);
    world.assert_prints(&format!("{manager}{script}"), expected);
}

#[test]
fn the_host_is_the_one_that_the_run_was_told_of() {
    // With a plus, any later ABI will do.
    let expected = std::env::var("MAIA_TEST_LANDLOCK_ABI").unwrap();
    let comparison =
        expected.strip_suffix('+').map_or(format!("== {expected}"), |least| format!(">= {least}"));
    prints(
        &format!(
            "field 'containment | [.landlockAbi {comparison}, .cgroupVersion, .canPause] | tostring' node resources"
        ),
        r#"[true,"v2",true]"#,
    );
}

#[test]
fn sessions_survive_systemctl_restart_and_kill_under_one_parent() {
    prints(
        r#"begin 'echo up; sleep 999'; unit=$(field unit node status); ctl show --value -p Delegate $unit; parent=$(parent_groups)
        for outage in "restart $unit" "kill --signal=KILL $unit" "stop $unit"; do
            pid=$(node_pid); ctl $outage; eventually test ! -e /proc/$pid; maia session exec $id -- echo alive
            [ "$(parent_groups)" = "$parent" ] && field 'items[0].usage.processes > 0' session observe $id
        done | xargs
        maia node stop --sessions; until [ -z "$(ctl list-units --no-legend "${unit%.*}*")" ]; do :; done"#,
        "yes\nalive true alive true alive true\nStopped the Node; Sessions ended: 1",
    );
}

#[test]
fn eight_memory_hogs_cannot_push_out_a_process_outside() {
    // It holds more than the reserve and more than any hog, so it is what the kernel would kill first.
    prints(
        r#"mkfifo done; exec 5< <(python3 -uc 'held = b"x" * (600 << 20); print(); open("done").read(); print("survived")'); read <&5
        ids=$(for n in $(seq 8); do maia session create -- python3 -c 'held = []
while True: held.append(b"x" * (16 << 20))'; done)
        for id in $ids; do ending $id; done | uniq -c | xargs; echo >done; cat <&5"#,
        "8 stopped memory 9\nsurvived",
    );
}

#[test]
fn by_default_the_parent_leaves_a_reserve() {
    prints(
        r#"most=$(cat $(maia node start >/dev/null; parent_groups)/pids.max); [ $most -lt $(cat /proc/sys/kernel/threads-max) ] && echo bounded
        [ $(cat $(parent_groups)/memory.max) -le $(($(field host.memoryTotalBytes node resources) - (256 << 20))) ] && echo bounded"#,
        "bounded\nbounded",
    );
}

#[test]
fn in_a_group_with_limits_those_are_the_hosts_size() {
    prints(
        r#"export MAIA_NODE_SERVICE=false; slice=limited$$.slice; ctl set-property --runtime $slice MemoryMax=300M CPUQuota=50%
        mkdir $MAIA_HOME; systemd-run $as_user --quiet --scope --slice=$slice -p Delegate=yes maia-node
        field 'host | [.memoryTotalBytes / 1048576, .cpus, .memoryAvailableBytes < 300 * 1048576] | tostring' node resources"#,
        "[300,0.5,true]",
    );
}

#[test]
fn install_makes_a_lasting_unit_and_uninstall_removes_it() {
    prints(
        r#"maia node stop >/dev/null; export MAIA_HOME="$OUTSIDE/a 100% \$odd home"; unset ${!MAIA_NODE_@}; trap 'maia node stop --sessions >/dev/null' EXIT
        hold 'pause; echo alive'; unit=$(field unit node status); refusal node install
        maia node install --dry-run >/dev/null; ctl show --value -p Transient $unit
        maia --json node install --dry-run | maia node install --confirm-stdin >/dev/null; ctl is-enabled $unit; ctl show --value -p Transient $unit
        field suggestion routine create --name r --cron @yearly --yes -- true
        pid=$(node_pid); kill -KILL $pid; until [ "$(field running node status)" = true ] && [ $(node_pid) != $pid ]; do :; done
        maia node stop >/dev/null; box true; ctl is-active $unit
        MAIA_NODE_MAX_ACTIVE_SESSIONS=3 maia node restart >/dev/null; field 'gates[0].required + 0' node resources
        maia node uninstall --yes >/dev/null; ctl show --value -p LoadState $unit; maia node uninstall; release"#,
        "confirmation_required 64\nyes\nenabled\nno\nnull\nactive\n3\nnot-found\nNothing was installed\nalive",
    );
}

#[test]
fn where_user_namespaces_are_restricted_install_offers_a_valid_apparmor_profile() {
    // Debian's kernels lack the setting, so it is made up in a mount namespace of the test's own.
    prints(
        r#"unshare --mount --map-current-user --keep-caps sh -c 'mount -t tmpfs none /proc/sys/kernel
            echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; maia node install --dry-run' >preview
        sed -n '/sudo tee/,/^    }/s/^    //p' preview >profile; grep -q userns profile && apparmor_parser --skip-kernel-load --skip-cache profile && echo valid"#,
        // Root is not restricted.
        if rustix::process::geteuid().is_root() { "" } else { "valid" },
    );
}
