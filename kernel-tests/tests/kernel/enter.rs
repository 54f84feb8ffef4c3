//! `session exec`: another command in a running Session.

use maia_kernel_tests::prints;

#[test]
fn it_shares_the_sessions_files_processes_network_and_limits() {
    prints(
        r#"begin --env MODE=mine --processes 55 -- 'echo private >/tmp/f; trap "echo signalled" USR1; echo $$ >/tmp/pid
            python3 -um http.server -b 127.0.0.1 -d /tmp 8000 & while :; do wait; done'
        inside() { maia session exec $id -- "$@"; }
        inside python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:8000/f").read())'
        MODE=other inside sh -c 'echo $MODE; kill -USR1 $(cat /tmp/pid); cat $(find /sys/fs/cgroup/ -name pids.max)'; heard signalled $id
        echo in | inside cat; echo file >f; inside cat <f; inside sh -c 'exit 9'; echo $?; refusal session exec $id -- nonesuch
        inside sh -c 'echo ${#1}' _ "$(head -c 120000 /dev/zero | tr '\0' x)" $(seq 60000)"#,
        "b'private\\n'\nmine\n55\nin\nfile\n9\ncommand_not_found 127\n120000",
    );
}

#[test]
fn it_is_confined_exactly_as_the_first_command() {
    prints(
        r#"cat >probe <<'END'
grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|SigBlk)' /proc/self/status; readlink /proc/self/ns/*; cat /proc/self/cgroup
ls /proc/self/fd; cat "$1"; unshare -U true; ls /proc/$(pgrep -x maia-usher)/fd /proc/$PPID/fd >/dev/null 2>&1 && echo open; echo done
END
        begin "bash probe $CANARY; sleep 99"; heard done $id
        maia session exec $id -- bash probe $CANARY 2>&1 | diff - <(maia session logs $id) && maia session logs $id | grep -cE 'breach|open$'"#,
        "0",
    );
}

#[test]
fn it_gets_a_terminal_of_its_own() {
    prints(
        r#"begin 'echo up; sleep 99'
        python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' maia session exec $id -- sh -c 'test -t 0 && : </dev/tty && echo terminal' </dev/null"#,
        "terminal",
    );
}

#[test]
fn it_ends_with_its_caller_and_with_the_session_and_outlives_the_node() {
    prints(
        r#"begin 'echo up; sleep 999'; mkfifo up; exec 5<>up
        enter() { maia session exec $id -- bash -c "exec 6>lock; flock 6; $1" & read -r <&5; }
        enter 'echo >up; sleep 999'; kill -KILL $!; flock lock echo gone with its caller
        enter 'sleep 999 >/dev/null 2>&1 & echo $! >up'; wait $!; maia session exec $id -- kill $REPLY && echo left behind
        enter 'echo >up; exec sleep 999'; maia node restart >/dev/null; maia session exec $id -- echo still there
        maia session stop $id >/dev/null; wait $!; echo $?; refusal session exec $id -- true"#,
        "gone with its caller\nleft behind\nstill there\n143\nwrong_state 125",
    );
}

#[test]
fn a_session_that_stops_or_kills_its_usher_can_still_be_stopped() {
    prints(
        r#"begin 'trap "" TERM; kill -STOP -1; echo up; sleep 99'
        maia session exec $id -- true $(seq 60000) 2>/dev/null & maia events read --follow | grep -q entered
        maia session stop $id --grace 0s >/dev/null; wait $! || echo refused; ending $id
        begin 'kill -KILL -1; while pgrep -x maia-usher >/dev/null; do :; done; echo up; sleep 99'; refusal session exec $id -- true"#,
        "refused\nstopped stopped 9\nwrong_state 125",
    );
}
