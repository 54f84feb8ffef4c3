//! `session logs`.

use maia_kernel_tests::prints;

#[test]
fn output_comes_back_exactly() {
    prints(
        r#"head -c 3000000 /dev/urandom >bytes; python3 -c 'print("€" * 1_000_000)' >text
        for file in bytes text; do ending "$(maia session create -- cat $file)"; maia session logs last | cmp - $file; done
        maia --json session logs last --follow | jq -j .result.text | cmp - text; field base64 session logs last
        ending "$(maia session create -- cat bytes)"; field base64 session logs last | base64 -d | cmp - bytes"#,
        "stopped exit 0\nstopped exit 0\nnull\nstopped exit 0",
    );
}

#[test]
fn output_past_the_cap_is_a_reported_gap() {
    prints(
        r#"mkdir -m 700 $MAIA_HOME; echo '{"maxOutput": "1GiB"}' >$MAIA_HOME/config.jsonc; export MAIA_NODE_MAX_OUTPUT=100K
        id=$(maia session create -- seq 1000000); ending $id; maia session logs $id 2>notice | cmp - <(seq 1000000 | tail -c 102400)
        cat notice; field 'gap' session logs $id; [ $(stat -c %s $MAIA_HOME/output/$id) -lt 200000 ] && echo bounded
        maia session logs $id --tail 2; field gap session logs $id --tail 9000; field gap session logs $id --tail 90000
        maia session logs $id --tail 0; maia session logs $id --since 6888890; refusal session logs $id --since 7000000"#,
        "stopped exit 0\nmaia: 6786496 bytes of output are no longer kept here\n6786496\nbounded\n\
         999999\n1000000\n0\n6786496\n00000\ninvalid_input 64",
    );
}

#[test]
fn a_follower_gets_each_line_as_it_comes_through_restarts_and_crashes() {
    prints(
        r#"mkfifo go; exec 5<>go; id=$(maia session create -- sh -c 'exec <go; while read line && [ $line != end ]; do echo $line; done')
        exec 6< <(maia session logs --follow $id; echo status $?); say() { echo $1 >&5; read -r line <&6; echo "$line"; }
        say one; maia node restart >/dev/null; say two; kill -KILL $(node_pid); say three; say end"#,
        "one\ntwo\nthree\nstatus 0",
    );
}

#[test]
fn a_follower_that_does_not_read_delays_no_one() {
    prints(
        r#"mkfifo go stuck; exec 5<>stuck; id=$(maia session create -- sh -c 'echo up; read _ <go; head -c 50M /dev/zero')
        maia session logs --follow $id >stuck & read -r _ <&5; maia events read --follow >stuck & echo >go; ending $id"#,
        "stopped exit 0",
    );
}

#[test]
fn a_terminal_is_shown_colours_and_no_other_sequence() {
    prints(
        r#"ending "$(maia session create -- printf '\033[31mred\033]52;c;eA==\a')"
        python3 -c 'import pty; pty.spawn(["maia", "session", "logs", "last"])' | cat -v"#,
        "stopped exit 0\n^[[31mred\\u{1b}]52;c;eA==\\u{7}^[[0m",
    );
}
