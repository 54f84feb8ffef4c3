//! What is done to Sessions while they run, and what is shown of them.

use maia_kernel_tests::prints;

#[test]
fn all_sessions_together_have_one_limit() {
    prints(
        r#"export MAIA_NODE_MAX_TOTAL_MEMORY=64M MAIA_NODE_MAX_TOTAL_PROCESSES=40
        box --memory 1G -- python3 -c 'b"x" * (150 << 20)' 2>&1 | grep -o 'all Sessions together'
        begin 'for n in $(seq 25); do sleep 99 & done; echo up; wait'
        box python3 -c '
import os, signal
try:
    for count in range(1, 50): os.fork() or signal.pause()
except BlockingIOError: print(count < 15)'; box cat /proc/self/oom_score_adj"#,
        "all Sessions together\nTrue\n1000",
    );
}

#[test]
fn a_kill_for_memory_is_told_in_words_and_the_usage_is_kept() {
    prints(
        r#"hog='import os; f = open("f", "wb"); f.write(bytes(3 << 20)); f.flush(); os.fsync(f.fileno()); b"x" * (150 << 20)'
        box --memory 48M -- python3 -c "$hog" 2>&1; id=$(maia session create --memory 48M -- python3 -c "$hog"); ending $id
        maia node restart >/dev/null; maia session show $id | grep -c 'limit of 48MiB; raise it with --memory'
        field 'session.end.usage | [.cpuMicroseconds > 0, .memoryPeakBytes > 45e6, .memoryKills, .writtenBytes >= 3e6] | tostring' session show $id
        maia events read | grep -c out_of_memory"#,
        "maia: out of memory: a process was killed at the Session's limit of 48MiB; raise it with --memory\n\
         stopped memory 9\n1\n[true,true,1,true]\n2",
    );
}

#[test]
fn a_paused_session_does_nothing_through_a_restart_and_can_be_stopped() {
    prints(
        r#"begin 'trap "echo asked; exit 3" TERM; echo up; while :; do :; done'; field session.state session pause $id
        events=$(for group in $(groups_of $id); do ls $group/cgroup.events 2>/dev/null; done); eventually grep -q 'frozen 1' $events
        used() { field 'items[0].usage.cpuMicroseconds' session observe $id; }; before=$(used); maia node restart >/dev/null
        refusal session exec $id true; [ $(used) = $before ] && field session.state session unpause $id; until [ $(used) != $before ]; do :; done
        maia session pause $id >/dev/null; maia session stop $id --grace 1m >/dev/null; ending $id; refusal session pause $id
        begin --no-limits -- 'echo up; sleep 99'; refusal session pause $id; refusal session update $id --memory 1G"#,
        "paused\nwrong_state 125\nrunning\nstopped stopped 3\nwrong_state 64\nwrong_state 64\nwrong_state 64",
    );
}

#[test]
fn update_changes_limits_at_once_and_for_the_next_run_within_the_ceiling() {
    prints(
        r#"mkdir -m 700 $MAIA_HOME; echo '{"ceiling": {"limits": {"memory": "512M"}}}' >$MAIA_HOME/config.jsonc
        begin --memory 48M -- 'head -c 20M /dev/zero >/tmp/f; echo up; sleep 999'
        hog() { maia session exec $id -- python3 -c 'b"x" * (80 << 20)'; echo $?; }
        hog; maia session update $id --memory 256M --processes 33 --cpus 0.9 | cut -d' ' -f2-; hog
        maia node restart >/dev/null; maia session observe | grep -c 'limit of 48MiB'; maia session show $id | grep -c 'limit of 48MiB'; maia events read | grep -c out_of_memory
        refusal session update $id --memory 1G; refusal session update $id --memory 8M; refusal session update $id --cpus lots
        maia session stop $id >/dev/null; field session.enforcement.limits.processes session resume $id
        maia session update $id --timeout 1ms >/dev/null; ending $id"#,
        "137\nnow has memory 256MiB, cpus 0.9, processes 33\n0\n1\n1\n1\nceiling_exceeded 77\ninvalid_input 64\n\
         policy_invalid 64\n33\nstopped time_limit 15",
    );
}

#[test]
fn resources_has_each_session_and_says_why_a_value_is_absent() {
    prints(
        r#"begin --title free --no-limits -- 'echo up; sleep 99'
        begin --title $'odd "\\\n' --cpus 0.2 -- 'head -c 40M /dev/zero >/tmp/f; head -c 2M /dev/zero >f; sync f; echo up; while :; do :; done'
        until [ $(field 'items[0].usage.throttledMicroseconds > 0' session observe $id) = true ]; do :; done
        maia --json node resources | jq -c '.result | (.sessions[0] | [.usage.memoryBytes > 30e6, .usage.processes, .usage.writtenBytes > 2e6, .cpuPercent > 0, .absent]),
            (.sessions[1] | [.usage.memoryBytes, .absent]), [.rest.memoryBytes > 0, .host.cpuPercent > 0, .disks[0].freeBytes > 0, .gates[0].measured == 3, .absent]'
        maia node resources | grep -c 'everything else\|not measured'; maia top | grep -c 'everything else'
        maia node metrics >metrics; promtool check metrics <metrics && grep -c '^maia_session_memory_bytes' metrics"#,
        "[true,2,true,true,[]]\n[null,[\"everything: it has no control group (--no-limits)\"]]\n[true,true,true,true,[]]\n2\n1\n1",
    );
}

#[test]
fn only_the_sessions_that_write_to_a_filling_volume_are_paused() {
    prints(
        r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'; mkdir $MAIA_HOME
        on_small_disk() {
            mount -t tmpfs -o size=32m,mode=700 none $MAIA_HOME; trap 'maia node stop --sessions >/dev/null' EXIT
            export MAIA_NODE_SERVICE=false MAIA_NODE_PAUSE_BELOW_DISK_FREE=31M; begin --title quiet -- 'echo up; while :; do printf %99999s >/dev/null; read -t 0.02 <>/dev/ptmx; done'
            begin 'echo up; while printf %16000s >>~/big; do read -t 0.02 <>/dev/ptmx; done'
            maia session wait $id --until paused | cut -d' ' -f2-; field session.state session show quiet
            maia events read | grep -c 'disk.low\|session.paused'; maia session exec quiet -- sh -c 'rm ~/big'; field session.state session unpause $id
        }
        unshare --mount $as_user bash -c "$(declare -f); on_small_disk""#,
        "is paused (disk)\nrunning\n2\nrunning",
    );
}

#[test]
fn top_fits_a_small_terminal_and_its_keys_work() {
    prints(
        r#"begin --title zebra -- $'echo "\e[31mmarked\e]0;x\a"; sleep 999'; first=$id; begin --title ant -- 'echo up; sleep 999'
        screen() { tmux -S $OUTSIDE/tmux -u "$@"; }; trap 'screen kill-server' EXIT
        shows() { until screen capture-pane -p | grep -q "$1"; do :; done; }
        screen new-session -d -x 80 -y 24 'maia top; echo left $?; sleep 99'; shows 'everything else'; shows 'q quit'
        screen send-keys s s s s; shows 'NAME▼'; screen capture-pane -p | grep -o 'ant$\|zebra$' | xargs
        screen send-keys Down Down p; maia session wait $first --until paused >/dev/null; shows 'paused.*zebra'
        screen send-keys Enter; shows '^marked\\u{1b}'; screen send-keys q x n x; shows "Stop $first"; field session.state session show $first
        screen send-keys y; ending $first; screen send-keys q; shows 'left 0'; field session.state session show ant"#,
        "ant zebra\npaused\nstopped stopped 15\nrunning",
    );
}
