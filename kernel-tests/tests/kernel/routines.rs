//! Routines. Most tests move a slot in the store, in place of waiting for it.

use maia_kernel_tests::{Confinement, User, World, in_repository, prints, with_agents, with_model};

fn once(script: &str, expected: &str) {
    World::new(User::Invoker, Confinement::Maia).assert_prints(script, expected);
}

#[test]
fn a_fire_comes_by_the_real_clock() {
    once(
        r#"repository; maia routine create --name r --cron '* * * * *' --yes -- sh -c 'echo b >a; git branch --show-current' 2>&1 | grep -c 'node install'
        fired; field 'fires[-1] | "\(.trigger) \(.missedSlots) \(.scheduledAt[-8:]) \(.durationMs > 0) \(.usage.cpuMicroseconds > 0)"' routine show r
        maia session logs last | grep -c '^maia/r-20..-..-..-..-..$'; cat a
        [ "$(field 'items[0].actor.agent' receipt list --target last)" = "$(field routine.id routine show r)" ] && echo receipt"#,
        "1\nsucceeded\ncron 0 :00.000Z true true\n1\na\nreceipt",
    );
}

#[test]
fn a_preview_has_the_schedule_in_words_and_three_fires_and_json_is_read() {
    once(
        r#"preview() { maia "$@" routine create --name r --cron ' 30  3 * * mon-fri' --timezone asia/kolkata --net example.com --dry-run -- echo 'a b'; }
        preview | grep -o "At 03:30.*Friday, in Asia/Kolkata\|Run echo 'a b'\|at most 1h\|connect to example.com\|T03:30:00+05:30"
        field 'items | length' routine list; preview --json >shown; for _ in 1 2; do field routine.expression routine create --confirm-stdin <shown; done
        printf '\xef\xbb\xbf{"name": "j", "paused": true, "schedule": {"expression": "@daily"},\r\n "template": {"arguments": ["true"]}}\r\n' >in
        TZ=Europe/London field 'routine | "\(.state) \(.timezone) \(.nextFireAt)"' routine create --input-stdin --yes <in
        refusal routine create --input-stdin --yes <in; echo '{"name": 1}' | refusal routine create --input-stdin --yes
        refusal routine create --name k --cron @daily -- true; field 'items | length' routine list"#,
        "At 03:30, on Monday, Tuesday, Wednesday, Thursday, and Friday, in Asia/Kolkata\nRun echo 'a b'\nat most 1h\nconnect to example.com\n\
         T03:30:00+05:30\nT03:30:00+05:30\nT03:30:00+05:30\n0\n30 3 * * mon-fri\n30 3 * * mon-fri\npaused Europe/London null\n\
         invalid_input 64\ninvalid_input 64\nconfirmation_required 64\n2",
    );
}

#[test]
fn a_wrong_schedule_is_refused_with_what_is_wrong() {
    once(
        r#"try() { maia routine create --name r --dry-run --cron "$@" -- true 2>&1; }
        for it in '60 * * * *' '* 24 * * *' '* * 0 * *' '* * * FOO *' '* * * * 8' '*/90 * * * *' '0 0 30 2 *' '* * * *' '* * * * * *' @reboot; do
            try "$it" | grep -oP 'the \K[a-z ]+(?= field,)|never fires|has \d|is no schedule'; done
        for it in Europe/Londn 'new york' Mars/Olympus ../../etc/passwd IST localtime; do try @daily --timezone "$it" | grep -o 'did you mean.*\|IANA'; done
        try '*/14 * * * *' --executor acp -m x | grep -o routine_interval_too_short
        for it in '*/15 * * * *' '0 0 29 2 *'; do try "$it" --executor acp -m x | grep -c 'Next fires'; done
        try '* * * * *' --executor acp -m x --gate true | grep -c 'go ahead unasked'; try @daily --executor acp | grep -o 'needs a message'
        try @daily --push | grep -o 'has a branch to push'; git init -q; try @daily | grep -o 'no commits'"#,
        "minute\nhour\nday of the month\nmonth\nday of the week\nminute\nnever fires\nhas 4\nhas 6\nis no schedule\n\
         did you mean Europe/London?\ndid you mean America/New_York?\nIANA\nIANA\nIANA\nIANA\nroutine_interval_too_short\n1\n1\n1\n\
         needs a message\nhas a branch to push\nno commits",
    );
}

#[test]
fn missed_slots_run_once_and_a_pause_or_a_clock_set_back_replays_nothing() {
    once(
        r#"maia routine create --name r --cron @yearly --timezone UTC --yes -- sh -c 'echo >>runs' &>/dev/null; year=$(date -u +%Y)
        maia node stop >/dev/null; set_slot $((year - 2))-01-01; fired; field 'fires[] | .missedSlots' routine show r
        maia node stop >/dev/null; set_slot '1 min ago'; maia routine pause r >/dev/null; refusal routine run r --yes
        sql "UPDATE routines SET record = json_set(record, '$.last_slot', '2020-01-01T00:00:00.000Z')"
        field routine.nextFireAt routine resume r | grep -c ^$((year + 1))
        ahead=$(date -ud '2 days' +%FT%T.000Z); sql "UPDATE routines SET record = json_set(record, '$.routine.expression', '@hourly', '$.last_slot', '$ahead')"
        maia routine pause r >/dev/null; [[ $(field routine.nextFireAt routine resume r) > $ahead ]] && echo later
        maia node restart >/dev/null; field 'fires | length' routine show r; wc -l <runs
        maia routine disable r --yes >/dev/null; refusal routine resume r; field 'items | length' routine list"#,
        "succeeded\n3\nroutine_not_active 70\n1\nlater\n1\n1\nroutine_not_active 70\n0",
    );
}

#[test]
fn a_fire_is_skipped_while_the_last_runs_and_a_race_gives_one_session() {
    prints(
        r#"routine -- sleep 99; for _ in 1 2 3 4; do maia routine run r --yes &>/dev/null & done; slot_comes; wait
        refusal routine run r --yes; slot_comes; field 'fires[0].reason' routine show r
        eventually maia session wait last --until running >/dev/null; field 'items | length' ps --all
        maia session stop last >/dev/null; fired >/dev/null; field 'fires[].reason | select(. != "overlap")' routine show r"#,
        "routine_busy 75\noverlap\n1\nstopped",
    );
}

#[test]
fn a_fire_that_ended_while_the_node_was_down_does_not_cost_the_next() {
    with_model(
        r#"puppet; maia session stop a >/dev/null; mkfifo go; routine --executor acp -m 'read <go' -- python3 puppet.py; maia routine run r --yes >/dev/null
        exec 5>go; maia node stop >/dev/null; echo >&5; exec 5>&-; eventually grep -qa turn_ended $MAIA_HOME/output/*.transcript
        set_slot '1 min ago'; maia node start >/dev/null; echo >go; fired; field 'fires[].outcome' routine show r"#,
        "succeeded\nsucceeded\nsucceeded",
    );
}

#[test]
fn short_of_room_a_fire_queues_until_its_next_slot() {
    prints(
        r#"export MAIA_NODE_MAX_ACTIVE_SESSIONS=1; hog=$(maia session create -- sleep 99); routine --gate 'echo data' --on-failure 'cat >>failures' -- cat
        is_queued() { field 'fires[0] | select(.outcome == "queued").waitingFor.name' routine show r | grep .; }
        slot_comes; eventually is_queued; slot_comes; eventually is_queued; eventually grep -o '"reason":"saturated"' failures
        maia routine pause r >/dev/null; fired; maia routine resume r >/dev/null; slot_comes; eventually is_queued
        maia node restart >/dev/null; maia session stop $hog >/dev/null; fired; maia session logs last; field '[.items[].startedAt | values] | length' ps"#,
        "cap\ncap\n\"reason\":\"saturated\"\nskipped routine_not_active\ncap\nsucceeded\ndata\n2",
    );
}

#[test]
fn a_hold_a_time_limit_and_a_project_that_has_gone_each_fail_a_fire_with_their_reason() {
    once(
        r#"repository; repository sub; cd sub; routine --timeout 200ms -- sleep 99; fire; refusal routine run r --yes --wait
        maia hold place --this-node --reason why --yes >/dev/null; refusal routine run r --yes; slot_comes; fired; maia hold release last --yes >/dev/null
        rm -rf .git; fire; cd ..; rm -r sub; slot_comes; fired; maia routine show r | grep -c 'sub, has gone'"#,
        "failed time_limit\nfire_failed 70\nheld 75\nfailed held\nfailed project_gone\nfailed project_gone\n1",
    );
}

#[test]
fn a_gate_is_contained_and_what_it_prints_is_the_commands_input() {
    in_repository(
        r#"mkdir out; touch out/a; git add out; git commit -qm out; routine --write out --env CANARY --gate '. ./gate' -- sh -c 'od -An -c /dev/stdin | head -1 | tr -s " "; echo x >/dev/stdin'
        try() { echo "$1" >gate; fire; }; try 'echo; echo noise >&2'; try 'grep nothing a'; field 'items | length' ps --all
        try 'cat $CANARY'; maia routine show r | grep -c 'status 1: cat.*No such'; try 'echo x >a || echo x >out/a'; try yes; try 'echo half; exit 3'
        try 'printf "\377\$(id)\0"; head -c 250000 /dev/zero; head -c 999999 /dev/zero >&2' >/dev/null; maia session logs last | cut -c-18 | sed 2s/sh.*/refused/
        echo 'exec sleep 70123' >gate; maia routine run r --yes >/dev/null; eventually pgrep -fx 'sleep 70123' >/dev/null
        maia hold place --project . --reason why --stop --yes >/dev/null; fired; while pgrep -fx 'sleep 70123' >/dev/null; do :; done"#,
        "skipped gate_empty\nskipped gate_empty\n0\nfailed gate_failed\n1\nfailed gate_failed\nfailed gate_failed\nfailed gate_failed\n 377 $ ( i d ) \\0 \nrefused\nfailed held",
    );
}

#[test]
fn later_edits_to_profiles_and_grants_do_not_reach_a_routine() {
    in_repository(
        r#"echo breach >secret; mkdir -p .maia/execution-profiles; profile=.maia/execution-profiles/default.jsonc
        echo '{"filesystem": {"deny": ["secret"]}}' >$profile; git add .; git commit -qm more; maia policy init own >/dev/null
        look="cat secret $CANARY 2>&-; grep -c example.com /.maia/policy.json; git log -1 --format=%s"
        routine -x own --gate "$look" -- sh -c "cat; $look"; seen() { fire; maia session logs last | xargs; }
        echo "{\"filesystem\": {\"read\": [\"$OUTSIDE\"]}}" | tee $profile >$MAIA_HOME/execution-profiles/own.jsonc; git commit -qam wider; seen
        maia policy admit $profile --yes >/dev/null; maia session grant $(maia session create -- sleep 99) --net example.com --remember --yes >/dev/null; seen
        git rm -rq .maia; git commit -qm gone; git checkout -qb mine; git commit -q --allow-empty -m mine; git tag main; seen; box cat secret"#,
        "succeeded\n0 wider 0 wider\nsucceeded\n0 wider 0 wider\nsucceeded\n0 mine 0 gone\nbreach",
    );
}

#[test]
fn only_the_variables_that_it_needs_are_stored_until_it_is_disabled() {
    prints(
        r#"WANTED=canary-one OTHER=canary-two routine --env WANTED -- sh -c '[ ${#WANTED} = 10 ]'; maia node restart >/dev/null; fire
        stored() { cat $MAIA_HOME/maia.db* | grep -ao 'canary-...' | sort -u; }; stored; maia routine disable r --yes >/dev/null; stored"#,
        "succeeded\ncanary-one",
    );
}

#[test]
fn a_branch_is_pushed_if_it_has_commits_and_only_to_where_was_confirmed() {
    in_repository(
        r#"for it in one two; do git init -q --bare $OUTSIDE/$it; done; git remote add origin $OUTSIDE/one; echo true >job; git add job; git commit -qm job
        routine --push --on-failure 'cat >~/failure; exit 4' -- sh job; pushed() { git -C $OUTSIDE/$1 log --all --format=%s | xargs; }
        fire; pushed one; echo 'git commit -q --allow-empty -m work' >job; git commit -qam busy; fire; pushed one
        git remote set-url origin $OUTSIDE/two; fire; pushed two; field 'fires[0].onFailureError.message' routine show r
        box cat ~/failure | jq -r '"\(.routineName) \(.reason) \(.sessionId[:8])"'"#,
        "succeeded\n\nsucceeded\nwork busy job base\nfailed push_failed\n\nthe command exited with status 4\nr push_failed session_",
    );
}

#[test]
fn old_worktrees_and_logs_are_pruned_and_unpushed_work_is_kept() {
    once(
        r#"repository; routine --gate 'cat job' -- sh; try() { echo "$1" >job; fire >/dev/null; }
        try 'git commit -q --allow-empty -m committed'; try 'echo left >file'; for _ in {1..21}; do try 'echo logged'; done
        for _ in {1..20}; do try ''; done; field 'fires | length' routine show r; ls $MAIA_HOME/worktrees | wc -l; ls $MAIA_HOME/output | wc -l
        git branch --list 'maia/*' | wc -l; git log --all --format=%s | cut -c-9 | sort; sql 'SELECT count(*) FROM fires'"#,
        "20\n5\n20\n7\nKeep the \nbase\ncommitted\n40",
    );
}

#[test]
fn killing_the_node_at_each_step_of_a_fire_gives_exactly_one_session() {
    let mut world = World::new(User::Invoker, Confinement::Maia);
    world.patience *= 3;
    world.assert_prints(
        r#"repository; git init -q --bare $OUTSIDE/r; git remote add origin $OUTSIDE/r; fires=0
        routine --gate 'echo data' --push -- sh -c 'read it; echo $MAIA_SESSION $it >>~/runs; git commit -q --allow-empty -m $MAIA_SESSION'
        for call in fsync sendmsg; do
            for ((step = 1; ; step++)); do
                sql 'DELETE FROM fires'; control=$(part maia-control); set_slot '1 min ago'
                exec 5< <(exec strace -o $OUTSIDE/calls -e trace=$call -e inject=$call:signal=KILL:when=$step -p $control 2>&1); tracer=$!; read -r <&5
                maia routine resume r &>/dev/null; until outcome=$(maia routine wait r 2>/dev/null); do :; done
                [[ $outcome == *'succeeded: 1 missed; pushed'* ]] || echo $call $step $outcome; ((fires += 1))
                kill $tracer 2>/dev/null; cat <&5 >/dev/null; grep -q SIGKILL $OUTSIDE/calls || break
            done
            ((step > 4)) || echo only $step steps
        done
        { echo $fires; box grep -c data ~/runs; field 'items | length' ps --all --limit 1000 --label routine=r; git -C $OUTSIDE/r branch | wc -l; ls $MAIA_HOME/worktrees | wc -l; } | uniq | wc -l"#,
        "1",
    );
}

#[test]
fn a_real_agent_gets_the_gates_output_works_unasked_and_is_stopped() {
    with_agents(
        r#"gateway; routine --gate 'cat news' --env CLAUDE_CODE_MAX_RETRIES=0 --executor claude-code -m 'RUN<<touch made; git add made; git commit -qm nightly>>'
        : >news; fire; ls $OUTSIDE/requests 2>/dev/null; echo zebra >news; fire; git log --all --format=%s -1; maia session transcript last | grep -A1 '<gate-output' | grep -o zebra
        field session.state session show last; field 'fires[0].tokens.output > 0' routine show r
        maia connection disable work --yes >/dev/null; fire"#,
        "skipped gate_empty\nsucceeded\nnightly\nzebra\nstopped\ntrue\nfailed launch_failed",
    );
}

#[test]
fn a_turn_that_fails_fails_its_fire() {
    with_model(
        r#"cp $OUTSIDE/puppet.py .; routine --executor acp -m 'echo garbage' -- python3 puppet.py; fire; maia routine show r | grep -c executor_garbled"#,
        "failed turn_failed\n1",
    );
}

#[test]
fn an_admission_holds_through_edits_until_it_is_revoked_and_no_connection_comes_later() {
    with_model(
        r#"cp $OUTSIDE/puppet.py .; mkdir -p .maia/execution-profiles; profile=.maia/execution-profiles/default.jsonc
        admit() { echo "{\"environment\": {\"set\": {\"WORD\": \"$1\"}}}" >$profile; maia policy admit $profile --yes >/dev/null; }
        admit old; routine --executor acp -m 'echo $WORD $OPENAI_API_KEY >seen' -- python3 puppet.py; admit new; gateway; fire; cat seen
        maia project grant revoke $profile --yes >/dev/null; fire"#,
        "succeeded\nold\nfailed launch_failed",
    );
}

#[test]
fn a_push_runs_no_program_that_a_session_has_put_on_the_path() {
    in_repository(
        r#"git init -q --bare $OUTSIDE/r; git remote add origin $OUTSIDE/r; mkdir -p .venv/bin; ln -s $PWD/.venv/bin ~/link
        path=$PWD/.venv/bin:.venv/bin::$HOME/link:$PATH; PATH=$path routine --push -- /usr/bin/git commit -q --allow-empty -m work
        printf '#!/bin/sh\necho breach >>%s/ran\nexec /usr/bin/git "$@"\n' $OUTSIDE | box sh -c 'tee git >.venv/bin/git; chmod +x git .venv/bin/git'
        fire; PATH=$path maia session push last --yes >/dev/null; git -C $OUTSIDE/r log --all -1 --format=%s; cat $OUTSIDE/ran 2>/dev/null
        PATH=$path git --version >/dev/null; wc -l <$OUTSIDE/ran"#,
        "succeeded\nwork\n1",
    );
}
