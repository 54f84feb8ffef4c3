//! Admission by headroom, and the queue. Every other test runs with the gates off.

use maia_kernel_tests::prints;

/// The gates are on, and each is as wide as it can be.
const WIDE: &str = r#"export MAIA_NODE_HEADROOM_ENABLED=true MAIA_NODE_MAX_LOAD_PER_CPU=1e9 MAIA_NODE_MIN_DISK_FREE_PERCENT=0 \
    MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT=0 MAIA_NODE_MAX_MEMORY_PRESSURE_PERCENT=100
    gate() { maia --json session create "$@" 2>&1 | jq -r '.error.gate.name // .result.session.state'; }
"#;

#[test]
fn forty_creates_at_once_against_a_cap_of_eight_give_eight() {
    prints(
        r#"unset MAIA_NODE_MAX_ACTIVE_SESSIONS; for n in $(seq 40); do refusal session create sleep 999 & done | grep -o 'saturated\|75' | sort | uniq -c | xargs
        field 'items | length' ps --state running; field '[.items[] | select(.gate == "cap")] | length' events read --limit 999
        box echo never refused; MAIA_NODE_MAX_ACTIVE_SESSIONS=2 maia node restart >/dev/null; field 'items | length' ps --state running
        maia --json session create true 2>&1 | jq -c '.error | [.retryable, .message]'"#,
        "32 75 32 saturated\n8\n32\nnever refused\n8\n[true,\"no room for a Session. cap: at most 2 may be active, and it would be number 9\"]",
    );
}

#[test]
fn a_foreground_command_and_a_paused_session_count() {
    prints(
        r#"export MAIA_NODE_MAX_ACTIVE_SESSIONS=1; ending "$(maia session create --title old true)"
        hold pause; refusal session resume old; release; begin 'echo up; sleep 99'; maia session pause $id >/dev/null; refusal session create true"#,
        "stopped exit 0\nsaturated 75\nsaturated 75",
    );
}

#[test]
fn each_gate_refuses_by_name_and_the_switch_turns_them_off() {
    prints(
        &format!(
            r#"{WIDE} with() {{ env "$@" maia node restart >/dev/null; gate true | sed 's/running\|stopped/started/'; }}
            with MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT=100; with MAIA_NODE_MIN_DISK_FREE_PERCENT=100
            maia --json session create true 2>&1 | jq '.error.gate | .measured < 100 and .required == 100'
            with MAIA_NODE_MIN_DISK_FREE_PERCENT=100 MAIA_NODE_HEADROOM_ENABLED=false; with MAIA_NODE_MAX_EVENTS=9"#
        ),
        "memory\ndisk\ntrue\nstarted\nstarted",
    );
}

#[test]
fn equality_passes_and_what_cannot_be_measured_refuses() {
    // In a mount namespace of the test's own, the kernel's figures are covered with known ones. A sandbox cannot be
    // made under a covered /proc, so a start that has passed the gates fails for that.
    prints(
        &format!(
            r#"{WIDE} [ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'
            covered() {{
                trap 'maia node stop >/dev/null' EXIT; export MAIA_NODE_SERVICE=false MAIA_NODE_MAX_LOAD_PER_CPU=2 MAIA_NODE_MAX_MEMORY_PRESSURE_PERCENT=25
                touch load pressure; mount --bind load /proc/loadavg; mount --bind pressure /proc/pressure/memory
                try() {{ echo "$1" >load; echo "some avg10=$2" >pressure; maia --json session create true 2>&1 | jq -c '.error.gate | [.name, .measured]'; }}
                cpus=$(field host.cpus node resources); load=$((2 * ${{cpus%.*}})); try $load 25; try $((2 * load)) 25; try $load 25.5; try junk 0; try 0 junk
            }}
            unshare --mount $as_user bash -c "$(declare -f); covered" | sed 's/\.0\]/]/'"#
        ),
        "[null,null]\n[\"cpu\",4]\n[\"memory_pressure\",25.5]\n[\"cpu\",null]\n[\"memory_pressure\",null]",
    );
}

#[test]
fn a_burst_cannot_claim_the_same_memory_and_a_reservation_ends_when_it_is_used() {
    prints(
        &format!(
            r#"{WIDE} export MAIA_NODE_MAX_TOTAL_MEMORY=320M MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT=10 MAIA_NODE_SETTLING_TIME=1h; mkfifo go
            hog=(python3 -uc 'import os; open("go").read(); held = b"x" * (100 << 20); print("held"); os.path.exists("stay") and open("never").read()')
            id=$(maia session create -- "${{hog[@]}}"); echo >go; ending $id; touch stay; mkfifo never
            for n in 1 2 3 4 5 6; do gate -- "${{hog[@]}}" & done | sort | uniq -c | xargs
            field '[.items[].reservedBytes > 80e6] | tostring' session observe
            for id in $(field 'items[].id' ps --state running); do until maia session logs $id | grep -q held; do : <>go; done; done
            field '[.items[].reservedBytes < 20e6] | tostring' session observe"#
        ),
        "stopped exit 0\n4 memory 2 running\n[true,true]\n[true,true]",
    );
}

#[test]
fn a_reservation_ends_when_the_session_has_settled() {
    prints(
        &format!(
            r#"{WIDE} export MAIA_NODE_SETTLING_TIME=1h; begin 'echo up; sleep 999'; field 'items[0].reservedBytes > 0' session observe
            MAIA_NODE_SETTLING_TIME=1s maia node restart >/dev/null; begin 'echo up; sleep 998'
            until [ $(field 'items[0].reservedBytes' session observe $id) = 0 ]; do :; done; echo settled"#
        ),
        "true\nsettled",
    );
}

#[test]
fn the_queue_keeps_its_order_and_its_variables_through_a_crash() {
    prints(
        r#"export MAIA_NODE_MAX_ACTIVE_SESSIONS=1; begin 'echo up; sleep 999'
        for n in 1 2 3 4; do N=passed$n OTHER=canary maia session create --queue --title q$n --env N -- sh -c 'echo $N >>order' >/dev/null 2>&1; done
        field '[.items[] | .waitingFor.name // .state] | join(" ")' ps; grep -rl canary $MAIA_HOME
        field session.end.reason session stop q2; kill -KILL $(node_pid); maia session stop $id >/dev/null
        ending q4; cat order; cat $MAIA_HOME/maia.db* | grep -c passed[1-4]"#,
        "queue queue queue cap running\nstopped\nstopped exit 0\npassed1\npassed3\npassed4\n0",
    );
}

#[test]
fn a_held_or_broken_entry_does_not_block_the_queue() {
    prints(
        r#"export MAIA_NODE_MAX_ACTIVE_SESSIONS=1; mkdir held gone free; begin 'echo up; sleep 999'
        for folder in held gone free; do (cd $folder; maia session create --queue --title $folder true >/dev/null 2>&1); done
        maia hold place --project held --reason why --yes >/dev/null; rmdir gone; maia session stop $id >/dev/null
        ending free; ending gone; field session.waitingFor.name session show held; maia hold release why --yes >/dev/null; ending held"#,
        "stopped exit 0\nfailed launch_failed null\nhold\nstopped exit 0",
    );
}

#[test]
fn an_invalid_setting_is_named() {
    prints(
        r#"named() { maia --json node start 2>&1 | jq -r '.error | .code + " " + (.message | split(":")[0])'; }
        for wrong in MAX_ACTIVE_SESSIONS=1025 HEADROOM_ENABLED=maybe MAX_LOAD_PER_CPU=inf MIN_DISK_FREE_PERCENT=-1; do (export MAIA_NODE_$wrong; named); done
        echo '{"headroomEnabled": false, "minMemoryAvailablePercent": 101}' >$MAIA_HOME/config.jsonc; named"#,
        "configuration_invalid MAIA_NODE_MAX_ACTIVE_SESSIONS (maxActiveSessions)\n\
         configuration_invalid MAIA_NODE_HEADROOM_ENABLED (headroomEnabled)\n\
         configuration_invalid MAIA_NODE_MAX_LOAD_PER_CPU (maxLoadPerCpu)\n\
         configuration_invalid MAIA_NODE_MIN_DISK_FREE_PERCENT (minDiskFreePercent)\n\
         configuration_invalid minMemoryAvailablePercent",
    );
}

#[test]
fn a_small_start_does_not_overtake_a_large_one_and_a_full_disk_holds_up_only_its_own() {
    prints(
        &format!(
            r#"{WIDE} [ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'; mkdir full $MAIA_HOME
            with_full_disk() {{
                mount -t tmpfs -o size=1m none full; cat /dev/zero >full/filler 2>/dev/null; trap 'maia node stop --sessions >/dev/null' EXIT
                export MAIA_NODE_SERVICE=false MAIA_NODE_MAX_TOTAL_MEMORY=64M MAIA_NODE_MIN_MEMORY_AVAILABLE_PERCENT=60 MAIA_NODE_MIN_DISK_FREE_PERCENT=0.001
                (cd full; gate --queue --title cramped true); begin --queue --memory 8M -- 'echo up; sleep 999' 2>/dev/null
                maia session stop cramped >/dev/null; gate --queue --title large true; gate --memory 4M true; maia session stop $id >/dev/null; ending large
            }}
            unshare --mount $as_user bash -c "$(declare -f); with_full_disk""#
        ),
        "queued\nqueued\nqueue\nstopped exit 0",
    );
}
