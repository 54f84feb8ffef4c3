//! What a Node makes of the time in which there was none.

use maia_kernel_tests::prints;

/// Each ends the Node, and starts no other.
const OUTAGES: [&str; 5] = [
    "maia node stop >/dev/null",
    "kill -KILL $(part maia-control)",
    "kill -KILL $(node_pid)",
    "kill -KILL $(node_pid) $(part maia-control) $(part maia-spawner)",
    "maia node stop >/dev/null; for program in $(command -v maia maia-node); do cp $program new; mv -f new $program; done",
];

#[test]
fn sessions_go_on_with_no_gap_and_keep_their_true_ends() {
    for outage in OUTAGES {
        prints(
            &format!(
                r#"mkfifo go done end; begin --title on -- 'seq 1000; read <go; seq 1001 200000; echo >done; read <end; exit 5'
                begin --title off -- 'echo up; read <go; kill -USR1 $$'; hold 'pause; exit 6'; groups=$(groups_of on; groups_of off)
                front=$(field session.id session show last); {outage}; flock $MAIA_HOME/run/node.lock true
                exec 5<>go; printf '\n\n' >&5; read <done; release
                ending off; ending $front; field session.state session show on; echo >end; ending on; maia session logs on | cmp - <(seq 200000)
                for group in $groups; do eventually test ! -e $group; done"#
            ),
            "stopped signal 10\nstopped exit 6\nrunning\nstopped exit 5",
        );
    }
}

#[test]
fn a_stop_and_a_time_limit_go_through_without_a_node() {
    prints(
        r#"mkfifo go; begin 'trap "read <go; exit 4" TERM; exec 6>lock; flock 6; echo up; sleep 99 & wait'
        maia session stop $id --grace 1h >answer & maia session wait $id --until stopping >/dev/null
        kill -KILL $(node_pid); echo >go; wait $!; echo $?; ending $id; field 'items | length' receipt list --target $id
        begin --timeout 1s -- 'exec 6>lock; flock 6; echo up; sleep 99'; maia node stop >/dev/null; flock lock true; ending $id"#,
        "0\nstopped stopped 4\n2\nstopped time_limit 15",
    );
}

#[test]
fn a_session_whose_keeper_died_is_lost_and_after_a_reboot_says_so() {
    prints(
        r#"lose() {
            begin 'exec 6>lock; flock 6; echo up; sleep 99'; spawner=$(part maia-spawner); $1
            pkill -KILL -x -P $spawner maia-keeper; flock lock true
        }
        down() { maia node stop >/dev/null; }
        lose true; ending $id; lose down; ending $id
        lose down; sql "UPDATE sessions SET record = json_set(record, '$.boot', 'an earlier one')"; ending $id
        field session.state session resume $id"#,
        "failed lost null\nfailed lost null\nfailed reboot null\nrunning",
    );
}

#[test]
fn a_foreground_session_that_was_never_recorded_is_found_and_can_be_stopped() {
    prints(
        r#"hold pause; maia node stop >/dev/null; sql 'DELETE FROM sessions'
        field 'items[0] | "\(.state) \(.mode) \(.arguments[0])"' ps; maia session stop last >/dev/null; wait $held; echo $?"#,
        "running foreground bash\n143",
    );
}

#[test]
fn a_second_node_exits_and_says_why() {
    prints(
        r#"maia node start >/dev/null; pid=$(node_pid); maia-node 2>&1 >/dev/null | grep -o 'another Node is running'
        echo ${PIPESTATUS[0]}; [ $(node_pid) = $pid ] && box echo unharmed"#,
        "another Node is running\n78\nunharmed",
    );
}

#[test]
fn a_retried_stop_of_all_sessions_spares_those_that_began_since() {
    prints(
        r#"begin 'trap "" TERM; echo up; sleep 99'; maia node stop --sessions --command-id all & asker=$!
        maia session wait $id --until stopping >/dev/null; kill -KILL $asker $(part maia-control)
        begin 'echo up; sleep 99'; maia node stop --sessions --command-id all >/dev/null; field session.state session show $id"#,
        "running",
    );
}
