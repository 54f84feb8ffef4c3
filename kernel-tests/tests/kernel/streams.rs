//! Pipes and files behave as they would for the bare command.

use maia_kernel_tests::{as_bare, prints};

#[test]
fn binary_data_passes_between_any_kinds_of_stream() {
    as_bare(
        r#"cd "$OUTSIDE"; head -c 5000000 /dev/urandom >in; cd - >/dev/null; in=$OUTSIDE/in out=$OUTSIDE/out
        box cat <$in | cmp - $in && cat $in | box cat | cmp - $in && cat $in | box cat >$out && cmp $in $out &&
        box cat <$in >>$out && cat $in $in | cmp - $out && box head -c 9 </dev/zero | wc -c"#,
        "9",
    );
}

#[test]
fn sockets_work_as_streams() {
    as_bare(
        r#"python3 -c '
import socket, subprocess
near, far = socket.socketpair()
near.sendall(b"one\ntwo\n"); near.shutdown(socket.SHUT_WR)
subprocess.run(["box", "sh", "-c", "read line; echo got $line"], stdin=far, stdout=far)
print(near.recv(99), far.recv(99))'"#,
        r"b'got one\n' b'two\n'",
    );
}

#[test]
fn input_that_the_command_does_not_read_is_left_for_the_next() {
    as_bare(
        r#"steps() { box true; box sh -c 'read line; echo "inside $line"'; cat; }
        printf '1\n2\n' | steps
        printf '3\n4\n' >"$OUTSIDE/in"; steps <"$OUTSIDE/in"
        { rm "$OUTSIDE/in"; steps; } <"$OUTSIDE/in""#,
        "inside 1\n2\ninside 3\n4\ninside 3\n4",
    );
}

#[test]
fn a_file_as_input_can_seek() {
    as_bare(
        r#"echo abcdef >"$OUTSIDE/in"; chmod 600 "$OUTSIDE/in"
        box python3 -c 'import os; os.lseek(0, 3, 0); print(os.read(0, 2), open("/dev/stdin").read(2))' <"$OUTSIDE/in""#,
        "b'de' ab",
    );
}

#[test]
fn the_streams_can_be_opened_by_name() {
    as_bare(
        r#"echo in | box bash -c 'cat /dev/stdin >/dev/stdout; cat <(echo sub) >>/dev/stderr' 2>&1 | cat"#,
        "in\nsub",
    );
}

#[test]
fn output_and_errors_stay_apart_or_stay_in_order() {
    as_bare(
        r#"both='for n in 1 2 3; do echo o$n; echo e$n >&2; done'
        box sh -c "$both" 2>/dev/null | xargs; box sh -c "$both" 2>&1 >/dev/null | xargs; box sh -c "$both" 2>&1 | xargs"#,
        "o1 o2 o3\ne1 e2 e3\no1 e1 o2 e2 o3 e3",
    );
}

#[test]
fn a_reader_that_leaves_ends_the_writer() {
    as_bare("box yes | head -1; echo ${PIPESTATUS[0]}", "y\n141");
}

#[test]
fn many_small_writes_fit_in_a_pipe_that_is_read_only_at_the_end() {
    as_bare(
        r#"python3 -c '
import subprocess
child = subprocess.Popen(["box", "sh", "-c", "for n in $(seq 200); do /bin/echo; done"], stdout=subprocess.PIPE)
print(child.wait(), len(child.stdout.read()))'"#,
        "0 200",
    );
}

#[test]
fn closing_the_output_is_seen_before_the_command_ends() {
    as_bare(
        r#"python3 -c '
import subprocess
child = subprocess.Popen(["box", "sh", "-c", "echo a; exec >&-; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
print(child.stdout.read(), child.poll()); child.stdin.close(); child.wait()'"#,
        r"b'a\n' None",
    );
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    prints("box echo lost >/dev/full; echo $?", "125");
}

#[test]
fn a_reader_that_leaves_is_noticed_while_the_command_is_silent() {
    as_bare("echo line >log; box tail -f log | head -1", "line");
}

#[test]
fn closing_the_input_ends_its_writer() {
    as_bare(r#"mkfifo gate; { yes; echo ended >gate; } | box sh -c 'exec <&-; cat gate'"#, "ended");
}
