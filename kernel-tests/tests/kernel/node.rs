//! The Node's life, and what is left when something dies.

use maia_kernel_tests::prints;

#[test]
fn twenty_first_commands_start_one_node() {
    prints(
        r#"for n in $(seq 20); do (box true && node_pid) & done | sort | uniq -c | awk '{print $1}'
        stat -c %a "$MAIA_HOME""#,
        "20\n700",
    );
}

#[test]
fn status_and_stop_do_not_start_a_node() {
    prints(
        r#"running() { maia --json node status | json 'it["result"]["running"]'; }
        running; maia node stop; [ -e "$MAIA_HOME" ] || echo untouched
        maia node start >/dev/null; running; first=$(node_pid)
        maia node restart >/dev/null; [ $(node_pid) != $first ] && echo new; maia node stop; running"#,
        "False\nThe Node was not running\nuntouched\nTrue\nnew\nStopped the Node\nFalse",
    );
}

#[test]
fn the_node_keeps_nothing_of_its_first_caller() {
    prints(
        r#"exec 9>lock; flock 9; TOKEN=secret maia node start >/dev/null; exec 9>&-; pid=$(node_pid)
        flock -n lock echo unlocked; grep -c secret /proc/$pid/environ; readlink /proc/$pid/cwd"#,
        "unlocked\n0\n/",
    );
}

#[test]
fn a_session_outlives_a_restart_and_a_crash() {
    prints(
        r#"hold 'pause; echo alive'; maia node restart >/dev/null
        pid=$(node_pid); kill -KILL $pid; flock $MAIA_HOME/run/node.lock true; maia node start >/dev/null
        maia --json node status | json 'it["result"]["sessions"]'; release"#,
        "1\nalive",
    );
}

#[test]
fn stopping_with_sessions_ends_them_and_leaves_no_group() {
    prints(
        r#"hold 'trap "" TERM; pause'; groups=$(parent_groups); maia node stop
        maia node stop --sessions; wait $held; echo $?
        for group in $groups; do eventually test ! -e $group; done"#,
        "Stopped the Node; Sessions still running: 1\nStopped the Node; Sessions ended: 1\n137",
    );
}

#[test]
fn a_stopped_node_has_left_no_group() {
    prints(
        "box true; groups=$(parent_groups); maia node stop; ls -d $groups 2>/dev/null",
        "Stopped the Node",
    );
}

#[test]
fn nothing_is_left_whichever_process_is_killed() {
    let init = r#"$(awk '/^PPid/ {print $2}' /proc/$(sort -n $group/cgroup.procs | head -1)/status)"#;
    let keepers = "$(pgrep -x -P $(pgrep -x -P $(node_pid) maia-spawner) maia-keeper)";
    for (victim, status) in [("$held", 137), (init, 125), (keepers, 125)] {
        prints(
            &format!(
                r#"hold 'exec 6>lock; flock 6; setsid tail -f /dev/null & pause'
                group=$(groups_of last | head -1); ls -d $group >/dev/null && kill -KILL {victim}
                wait $held; echo $?; flock lock true; eventually test ! -e $group; box echo next"#
            ),
            &format!("{status}\nnext"),
        );
    }
}

#[test]
fn the_node_ends_when_its_home_is_removed() {
    prints(
        r#"groups=$(maia node start >/dev/null; parent_groups); eventually rm -rf "$MAIA_HOME"
        for group in $groups; do eventually test ! -e $group; done; echo gone"#,
        "gone",
    );
}

#[test]
fn a_long_home_path_works_and_a_shared_one_is_refused() {
    prints(
        r#"export MAIA_HOME=$OUTSIDE/$(printf 'long %.0s' $(seq 40)); box echo works; maia node stop
        MAIA_HOME=$HOME maia node start; echo $?"#,
        "works\nStopped the Node\n64",
    );
}

#[test]
fn doctor_launches() {
    prints(
        r#"cd; maia --json doctor | json 'it["result"]["healthy"], it["result"]["checks"][-1]["name"]'"#,
        "True launch",
    );
}

/// Runs `script` where `call` fails with `error`, as on a host that lacks what the call is for.
fn on_lacking_host(call: libc::c_long, error: i32, script: &str) -> String {
    let (load, jump_if_equal, give, errno, allow) = (0x20, 0x15, 0x06, 0x5_0000 | error, 0x7fff_0000);
    format!(
        r#"MAIA_NODE_SERVICE=false python3 -c '
import ctypes, os, struct, sys
program = ctypes.create_string_buffer(struct.pack("HBBI" * 4, {load}, 0, 0, 0, {jump_if_equal}, 0, 1, {call}, {give}, 0, 0, {errno}, {give}, 0, 0, {allow}))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(program)), 0, 0) == 0
os.execvp("maia", ["maia", "node", "start"])' >/dev/null
        {script}"#
    )
}

#[test]
fn a_host_that_cannot_enforce_the_plan_gets_a_code_and_no_launch() {
    let script = r#"maia --json exec -- touch ran 2>&1 | json 'it["error"]["code"], bool(it["error"]["nextStep"])'
        maia doctor | grep -m1 -c fix:; echo ${PIPESTATUS[0]}; ls"#;
    let lacks = [
        (libc::SYS_landlock_create_ruleset, libc::EOPNOTSUPP, "landlock_unavailable"),
        (libc::SYS_pivot_root, libc::EPERM, "host_user_namespaces_restricted"),
        (libc::SYS_seccomp, libc::EINVAL, "seccomp_unavailable"),
    ];
    for (call, error, code) in lacks {
        prints(&on_lacking_host(call, error, script), &format!("{code} True\n1\n70"));
    }
}

#[test]
fn without_control_groups_only_no_limits_launches() {
    // In a mount namespace of the test's own, the hierarchies are covered.
    prints(
        r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'
        unshare --mount $as_user sh -c 'mount -t tmpfs none /sys/fs/cgroup; exec maia node start' >/dev/null
        maia --json exec -- true 2>&1 | json 'it["error"]["code"]'; box --no-limits -- echo ran
        maia --json doctor | json '[check["name"] for check in it["result"]["checks"] if not check["ok"]]'"#,
        "cgroup_delegation_unavailable\nran\n['cgroups']",
    );
}

#[test]
fn a_command_whose_caller_has_given_up_is_not_started() {
    prints(
        r#"maia node start >/dev/null; pid=$(node_pid); kill -STOP $pid
        box touch late & eventually grep -q poll /proc/$!/wchan; kill -KILL $!; wait $!
        kill -CONT $pid; box true; box true; ls; echo ."#,
        ".",
    );
}

#[test]
fn a_slip_in_a_settings_variable_stops_the_start() {
    prints(
        "MAIA_NODE_MAX_ACTIVE_SESSION=2 maia --json node start 2>&1 | jq -r '.error | .code, .nextStep'",
        "configuration_invalid\ndid you mean MAIA_NODE_MAX_ACTIVE_SESSIONS?",
    );
}
