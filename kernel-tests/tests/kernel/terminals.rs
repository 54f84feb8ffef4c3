//! Terminals as a script uses them.

use maia_kernel_tests::{Confinement, User, World, prints};

#[test]
fn a_script_drives_a_shell() {
    prints(
        r#"SHELL=/bin/bash maia terminal create --title t --columns 100 --rows 30 >/dev/null
        enter t 'PS1="> "; echo $0 $TERM $(stty size) $(cat $CANARY '$CANARY' 2>&1 | grep -c breach)'
        maia terminal wait t --match '/bin/bash xterm.*\n> $' | head -1 | grep -o '/bin/bash.*'
        at=$(field cursor terminal input write t --text 'printf "\e[31m%s\e[0m\n" ' --keys 'a b Backspace c' --text d --keys Enter)
        maia terminal wait t --after $at --match '^acd\n> ' >/dev/null; maia terminal read t --after $at | tail -2; echo
        maia terminal resize t --rows 5 | cut -d' ' -f2-; enter t 'clear; stty size; sleep 999'; await t '^5 100'
        maia terminal read t --screen
        is_sleeping() { maia session exec t -- pgrep -x sleep >/dev/null; }; eventually is_sleeping
        maia terminal signal t interrupt; enter t 'exit $?'
        field session.end.exitCode terminal wait t --exit; maia terminal read t --tail 1; maia session logs t -n 1"#,
        "/bin/bash xterm-256color 30 100 0\nacd\n> \nis now 100x5\n5 100\n130\nexit\nexit",
    );
}

#[test]
fn keys_respect_application_cursor_mode_and_a_retry_types_nothing() {
    prints(
        r#"maia terminal create -- sh -c 'stty raw -echo; echo up; head -c 3 | cat -v; printf "\033[?1h|"; cat -v' >/dev/null; await last up
        maia terminal input write last --keys Up; await last '\|'
        for _ in 1 2; do maia terminal input write last --keys Up --command-id once; done
        sql "UPDATE commands SET reply = NULL"; maia terminal input write last --keys Up --command-id once
        printf '\377.' | maia terminal input write last --input-stdin; maia terminal wait last --match '\.'"#,
        "^[[A|^[OAM-^?.",
    );
}

#[test]
fn a_wait_ends_with_a_match_the_time_or_the_program() {
    prints(
        r#"maia terminal create -- sh -c 'echo early; seq 100; clear; read x; echo late; read x' >/dev/null; await last 100
        maia terminal wait last --match ear --timeout 0s; refusal terminal wait last --match late --timeout 50ms
        maia terminal wait last --match '^late$' & maia node restart >/dev/null; enter last ''; wait $!
        refusal terminal wait last --match never & enter last ''; wait $!
        maia terminal wait last --match '^early'"#,
        "early\ntimed_out 74\nlate\nfailed 70\nearly",
    );
}

#[test]
fn history_outlasts_the_node_and_the_program_and_goes_with_a_close() {
    prints(
        r#"maia terminal create --title t -- cat >/dev/null; maia terminal close t >/dev/null; mkfifo gate
        maia terminal create --title t -- sh -c 'echo before; cat gate; echo during' >/dev/null; await t before
        keeper=$(keeper_of $(field sessionId terminal read t)); kill -KILL $(part maia-control) $(node_pid); : >gate
        for _ in 1 2; do maia terminal wait t --exit | cut -d' ' -f3-; maia terminal read t; maia node stop >/dev/null; done
        grep -rl before\$ $MAIA_HOME; at=$(field cursor terminal read t); id=$(field sessionId terminal read t)
        maia session resume $id >/dev/null; await t before; eventually test ! -e /proc/$keeper
        field '"\(.gap.oldestAvailableCursor) \(.text)"' terminal read t --after $at
        keeper=$(keeper_of $id); maia terminal close t | cut -d' ' -f3-; refusal terminal read $id; eventually test ! -e /proc/$keeper"#,
        "is stopped (exit 0)\nbefore\nduring\nis stopped (exit 0)\nbefore\nduring\n2-0 before\n\nis stopped (on request)\nnot_found 66",
    );
}

#[test]
fn a_cursor_that_fell_off_gets_a_gap_and_all_share_one_cap() {
    prints(
        r#"export MAIA_NODE_MAX_TERMINAL_HISTORY=1MiB
        maia terminal create --title a -- sh -c 'read x; seq -f %019g 60000; cat' >/dev/null
        at=$(field cursor terminal input write a --keys Enter); await a 60000
        field '"\(.gap.oldestAvailableCursor) \(.text | split("\n") | .[0], length)"' terminal read a --after $at
        maia terminal create -- cat >/dev/null 2>&1
        has_half() { (($(maia terminal read a | wc -c) / 1000 == 524)); }; eventually has_half; echo halved"#,
        "1-200001 0000000000000010001\n1-200001 50001\nhalved",
    );
}

#[test]
fn ended_terminals_count_only_for_what_they_hold() {
    prints(
        r#"export MAIA_NODE_MAX_TERMINAL_HISTORY=1MiB
        maia terminal create --title a -- sh -c 'seq -f %019g 20000; cat' >/dev/null; await a 20000
        for n in 1 2 3 4; do maia terminal wait "$(maia terminal create -- echo $n 2>/dev/null)" --exit >/dev/null; done
        maia terminal read a | wc -l"#,
        "20000",
    );
}

#[test]
fn a_string_that_lost_its_end_does_not_swallow_all_that_follows() {
    let script = r#"maia terminal create -- sh -c 'printf "\033]0;x"; while sleep 0.1; do echo tick; done' >/dev/null
        maia terminal wait last --match '^tick'"#;
    World::new(User::Invoker, Confinement::Maia).assert_prints(script, "tick");
}

#[test]
fn only_so_many_ended_terminals_stay_and_a_stop_of_all_ends_them() {
    prints(
        r#"for n in $(seq 34); do maia terminal create --title t$n -- echo $n >/dev/null; maia terminal wait t$n --exit >/dev/null; done
        is_gone() { ! maia terminal read t1 >/dev/null; }; eventually is_gone; maia terminal read t3
        maia node stop --sessions >/dev/null; ls $MAIA_HOME/run/keepers | wc -l"#,
        "3\n0",
    );
}

#[test]
fn session_verbs_work_on_it() {
    prints(
        r#"maia session create --title plain -- true >/dev/null; maia terminal create --title t -- bash --norc >/dev/null 2>&1
        field 'items[].title' terminal list; field 'items | length' ps; refusal terminal read plain
        enter t 'echo heard$((1 + 1))'; heard heard2 t
        maia session pause t >/dev/null; enter t 'echo on$((1 + 1))'; maia session unpause t >/dev/null; await t on2
        field session.end.signal session stop t --grace 60s; maia session archive t >/dev/null; refusal terminal read t
        maia terminal create -- cat >/dev/null; maia terminal input write last --keys C-z; enter last awake; await last 'awake\nawake'"#,
        "t\n2\nnot_a_terminal 64\n1\nnot_found 66",
    );
}

#[test]
fn bad_requests_are_refused_and_type_nothing() {
    prints(
        r#"maia terminal create --title t -- cat >/dev/null
        { refusal terminal create --columns 0; refusal terminal create --rows 301; refusal terminal resize t
          refusal terminal input write t --text a --keys 'Enter enter'; refusal terminal input write t
          refusal terminal wait t --match '('; refusal terminal wait t; refusal terminal signal t nothing
          refusal terminal read t --after x; refusal terminal read t --after 1-99; refusal attach t; } | uniq -c | xargs
        yes | refusal terminal input write t --input-stdin; refusal terminal create -- missing
        refusal terminal create --terminal-allow all; maia terminal read t | wc -c"#,
        "11 invalid_input 64\nrequest_too_large 64\ncommand_not_found 66\npolicy_invalid 64\n0",
    );
}

#[test]
fn what_is_typed_is_in_no_file_and_no_digest_confirms_a_guess() {
    prints(
        r#"digest() { maia terminal create --title t -- cat >/dev/null; field receipt.inputDigest terminal input write t --text hunter2; }
        first=$(digest); await t hunter2; grep -rl hunter2 $MAIA_HOME; maia node stop --sessions >/dev/null
        rm -r $MAIA_HOME/maia.db*; [[ $first != null && $(digest) != "$first" ]] && echo sealed"#,
        "sealed",
    );
}

#[test]
fn hostile_output_neither_ends_nor_grows_the_keeper() {
    prints(
        r#"cat >hostile.py <<'END'
import os, random, sys, tty
tty.setraw(0); random.seed(1); write = sys.stdout.buffer.write
for start, filler in [(b"", random.randbytes(1 << 20)), (b"", b"\xe6\xbc" * 500_000), (b"\x1b]52;", b"A" * 1_000_000),
        (b"\x1bP", b"q" * 1_000_000), (b"\x1b[", b"1;" * 500_000), (b"\x18", "漢".encode() * 400_000),
        (b"e", "\u0301".encode() * 500_000), (b"", b"\x1b[6n" * 100_000), (b"", b"\x1b[>1u" * 100_000), (b"x", b"\x1b[65535b" * 10_000)]:
    write(start); [write(filler) for _ in range(12)]
write(b"\x1bcsurvived"); sys.stdout.flush(); os.read(os.pipe()[0], 1)
END
        maia terminal create --title t -- python3 hostile.py >/dev/null
        until maia terminal wait t --match survived --timeout 100ms >/dev/null 2>&1; do
            maia terminal resize t --columns $((RANDOM % 9 + 2)) --rows $((RANDOM % 9 + 2)) >/dev/null || break
        done
        field screen.faults terminal read t --screen; refusal terminal input write t --text x
        awk '/VmHWM/ { print ($2 < 48 * 1024 ? "bounded" : $2) }' /proc/$(keeper_of t)/status"#,
        "0\nsaturated 75\nbounded",
    );
}

#[test]
fn a_repository_cannot_allow_itself_the_clipboard_and_the_ceiling_bounds_it() {
    prints(
        r#"mkdir -p .maia/execution-profiles; file=.maia/execution-profiles/default.jsonc
        echo '{ "terminal": { "allow": ["clipboard-read"] } }' >$file; refusal policy show
        field 'effects[]' policy admit $file --dry-run | grep -c 'read your clipboard'; maia policy admit $file --yes >/dev/null
        field 'terminal[].rule' policy show --terminal-allow notifications
        echo '{ "ceiling": { "terminal": { "allow": ["clipboard-read"] } } }' >$MAIA_HOME/config.jsonc
        field 'terminal[].rule' policy show; refusal policy show --terminal-allow notifications"#,
        "policy_widens 77\n1\nnotifications\nclipboard-read\nclipboard-read\nceiling_exceeded 77",
    );
}
