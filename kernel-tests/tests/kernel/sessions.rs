//! A background Session from its creation to its archive.

use maia_kernel_tests::{denied, prints};

#[test]
fn a_session_outlives_its_caller_and_keeps_its_end() {
    prints(
        r#"mkfifo go; id=$(setsid maia session create -- sh -c 'read _ <go; echo $MAIA_SESSION; echo err >/dev/stderr; exit 3')
        field session.state session show $id; echo >go; ending $id
        maia session logs $id | sed s/$id/ID/; maia session wait $id --exit-status >/dev/null; echo $?"#,
        "running\nstopped exit 3\nID\nerr\n3",
    );
}

#[test]
fn a_background_session_is_as_confined_as_a_foreground_one() {
    denied(
        r#"if grep -q maia "$(command -v box)"; then
            maia session logs -f "$(maia session create -- sh -c "echo launched; cat $CANARY")"
        else cat $CANARY; fi"#,
    );
}

#[test]
fn a_time_limit_that_passes_during_the_launch_still_asks_first() {
    prints(
        r#"for kind in {session,terminal}{,,,,,,,,,}; do ending "$(maia $kind create --timeout 1ms -- sleep 99)"; done | cut -d' ' -f2- | sort -u"#,
        "time_limit 15",
    );
}

#[test]
fn each_way_of_ending_is_told_apart() {
    prints(
        r#"end() { ending "$(maia session create "$@")"; }
        end -- sh -c 'kill -KILL $$'; end --timeout 100ms -- sleep 99; end -- sh -c 'exit 137'
        end --memory 32M -- python3 -c 'bytes(b"x" * 200_000_000)'
        end --memory 32M -- sh -c 'python3 -c "b\"x\" * 200_000_000"; exit 1'; field session.end.usage.memoryKills session show last
        begin 'echo up; exec sleep 99'; maia session stop $id >/dev/null & wait $!; ending $id
        [ "$(field 'session.stop.by | "\(.uid) \(.pid)"' session show $id)" = "$(id -u) $!" ] && echo by the caller
        hold 'pause; sleep 99'; kill -KILL $held; ending last"#,
        "stopped signal 9\nstopped time_limit 15\nstopped exit 137\nstopped memory 9\nstopped exit 1\n1\n\
         stopped stopped 15\nby the caller\nstopped caller_gone 9",
    );
}

#[test]
fn a_command_that_cannot_start_fails_and_a_bad_policy_makes_no_session() {
    prints(
        r#"refusal session create --read missing -- true; field 'items | length' ps
        refusal session create -- nonesuch; ending last; refusal session wait last --until running"#,
        "policy_invalid 64\n0\ncommand_not_found 66\nfailed launch_failed null\nfailed 70",
    );
}

#[test]
fn show_has_the_policy_that_the_session_read() {
    prints(
        r#"echo '{"limits": {"processes": 77}}' >$OUTSIDE/p.jsonc; begin -x $OUTSIDE/p.jsonc -- 'sha256sum /.maia/policy.json; sleep 99'
        [ "$(field session.profileDigest session show $id)" = "$(maia session logs $id | cut -c-64)" ] && echo same
        [ "$(field 'policy.sources[0].digest' session show $id)" = "$(sha256sum <$OUTSIDE/p.jsonc | cut -c-64)" ] && echo same
        for group in $(groups_of $id); do cat $group/pids.max; done 2>/dev/null"#,
        "same\nsame\n77",
    );
}

#[test]
fn stop_lets_every_process_finish_and_then_kills() {
    prints(
        r#"mkfifo go; begin '(trap "read _ <go; echo tidied; exit" TERM; echo up; sleep 99 & wait) & wait'
        maia session stop $id --grace 1m >/dev/null & maia session wait $id --until stopping >/dev/null
        echo >go; wait $!; maia session logs $id
        begin 'trap "" TERM; exec 6>lock; flock 6; setsid sleep 99 & echo up; wait'; groups=$(groups_of $id)
        maia session stop $id --grace 1h >/dev/null & maia session wait $id --until stopping >/dev/null
        maia session stop $id --grace 0s >/dev/null; flock -n lock echo gone; wait $!; ending $id
        for group in $groups; do eventually test ! -e $group; done; field session.state session stop $id"#,
        "up\ntidied\ngone\nstopped stopped 9\nstopped",
    );
}

#[test]
fn stop_works_at_the_process_limit() {
    prints(
        r#"id=$(maia session create --processes 24 -- python3 -uc '
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN); is_told = False
while True:
    try: os.fork() or signal.pause()
    except OSError: is_told = is_told or not print("full")')
        heard full $id; refusal session exec $id -- true; groups=$(groups_of $id)
        maia session stop $id --grace 100ms >/dev/null; ending $id; for group in $groups; do eventually test ! -e $group; done
        ending "$(maia session create --processes 1 -- true)""#,
        "saturated 125\nstopped stopped 9\nstopped exit 0",
    );
}

#[test]
fn resume_runs_again_in_the_same_place_with_the_resumers_variables() {
    prints(
        r#"mkdir deep; cd deep; id=$(TOKEN=one-canary maia session create --env TOKEN -- sh -c 'echo ${TOKEN%-*} ${PWD##*/} >>~/runs; cat ~/runs')
        ending $id; cd /; refusal session resume $id; TOKEN=two-canary maia session resume $id >/dev/null; ending $id
        maia session logs $id; field session.run session show $id; grep -rl canary "$MAIA_HOME"
        cd - >/dev/null; begin 'echo up; sleep 99'; field session.run session start $id
        box true; refusal session resume last; refusal session logs last"#,
        "stopped exit 0\ninvalid_input 64\nstopped exit 0\none deep\none deep\ntwo deep\n2\n1\nwrong_state 64\nwrong_state 64",
    );
}

#[test]
fn a_session_cannot_move_its_next_run_by_a_link() {
    prints(
        r#"git init -q; mkdir deep; cd deep; ending "$(maia session create -- sh -c "cd ..; rmdir deep; ln -s $OUTSIDE deep")"
        cd ..; refusal session resume last"#,
        "stopped exit 0\nworkspace_refused 77",
    );
}

#[test]
fn lists_are_of_this_project_and_can_be_filtered() {
    prints(
        r#"titles() { field 'items | map(.title // "-") | join(" ")' session list "$@"; }
        mkdir one two; cd two; begin --title far -- 'echo up; sleep 99'; cd ../one; box true
        for n in 1 2 3; do ending "$(maia session create --title t$n --label odd=$((n % 2)) --label n=$n -- true)" >/dev/null; done
        titles; field activeElsewhere ps; titles --all; titles --project two; titles --project ../two
        titles --label odd=1; titles --label odd=1 --label n=3; titles --all --state running; titles --state stopped --label n=2
        maia session rename t1 first --label odd=no --remove-label n >/dev/null; titles --label odd=no; titles --label odd=1; titles --label n=1
        refusal session archive far; maia session archive t2 >/dev/null; titles; refusal session start t2
        maia session logs t2 && maia session archive t2 --discard-output >/dev/null; refusal session logs t2"#,
        "t3 t2 t1\n1\nt3 t2 t1 - far\nfar\nfar\nt3 t1\nt3\nfar\nt2\nfirst\nt3\n\n\
         wrong_state 64\nt3 first\nwrong_state 64\nnot_found 66",
    );
}

#[test]
fn a_project_is_registered_once_with_its_linked_worktrees() {
    prints(
        r#"refusal project show; git init -q main; cd main; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m m
        git worktree add -q ../linked; mkdir deep; (cd deep; box true); (cd ../linked; box true)
        field 'items | map(.name) | join(" ")' project list; field 'items | length' session list --all --project main
        field project.revision project register --name app; cd /; field project.root project show app | sed 's|.*/||'
        field project.name project register $OUTSIDE; refusal project register"#,
        "not_found 66\nmain\n2\n2\nmain\noutside\nworkspace_refused 77",
    );
}

#[test]
fn users_text_stays_text() {
    prints(
        r#"title=$'a\e]0;x\a\n\'; DROP TABLE sessions; --\xe2\x80\xae'
        id=$(maia session create --title "$title" --label "$title=$title" -- echo "$title" $'\xff')
        [ "$(field session.title session show "$title")" = "$title" ] && field 'items | length' ps --label "$title=$title"
        maia hold place --this-node --reason "$title" --yes >/dev/null
        { maia ps; maia session show $id; maia session stop $id; maia hold list; maia session create true; maia session show "x$title"
          maia hold release last --dry-run; } >shown 2>&1
        grep -c DROP shown; grep -cP '[\x00-\x09\x0b-\x1f\x{202e}]|^.; DROP' shown
        refusal session rename $id "$(printf 'x%.0s' $(seq 257))"; refusal session rename $id last; refusal session rename $id --label =v"#,
        "1\n9\n0\ninvalid_input 64\ninvalid_input 64\ninvalid_input 64",
    );
}

#[test]
fn a_new_repository_does_not_stand_for_another_project() {
    prints(
        r#"git init -q one; git init -q two; box true; cd one; begin --title api -- 'echo up; sleep 99'; cd ../two
        refusal session stop last; refusal hold place --project . --reason why --stop --yes; field 'items | length' ps
        begin --title api -- 'echo up; sleep 99'; [ $(field session.id session show api) = $id ] && echo nearer; cd /; refusal session show api"#,
        "not_found 66\nnot_found 66\n0\nnearer\nambiguous_reference 64",
    );
}
