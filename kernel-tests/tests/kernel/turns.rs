//! Turns and approvals, with an executor that does just what each message says.

use maia_kernel_tests::with_model;

#[test]
fn at_most_eight_are_pending_and_they_run_in_order() {
    with_model(
        r#"mkfifo go; puppet --message 'read <go'
        for n in 2 3 4 5 6 7 8; do send "echo $n >>order"; turns[n]=$turn; done; refusal session turn send --session a more
        field turn.state session turn cancel ${turns[4]}; field 'items | length' session turn queue a
        echo >go; outcome; xargs <order; refusal session turn cancel $turn; refusal session turn interrupt $turn
        for _ in 1 2; do maia session turn send --session a --command-id once --wait 'echo x >>once; tell hello'; done; wc -l <once
        field turn.tokens session turn show last; refusal session turn send --session a ' '
        head -c 1048577 /dev/zero | tr '\0' x | refusal session turn send --session a --prompt-stdin"#,
        "turn_queue_full 70\ncancelled\n7\ncompleted\n2 3 5 6 7 8\nturn_not_queued 64\nwrong_state 64\nhello\nhello\n1\nnull\ninvalid_input 64\nrequest_too_large 64",
    );
}

#[test]
fn a_turn_survives_the_node() {
    with_model(
        r#"mkfifo go; puppet; crash() { local pid=$(node_pid); kill -9 $(part maia-control) $pid; }
        send 'echo x >>ran; read <go; tell first'; first=$turn; send 'tell second'; eventually test -s ran
        maia node restart >/dev/null; crash; field turn.state session turn show $first
        maia node stop >/dev/null; echo >go; maia session turn wait $first; maia session turn wait $turn; wc -l <ran
        send 'ask it'; asked; crash; maia session approval approve $approval --digest $digest >/dev/null; maia session turn wait $turn"#,
        "running\nfirst\nsecond\n1\nyes",
    );
}

#[test]
fn a_turn_whose_fate_is_unknown_says_so_and_is_not_sent_again() {
    with_model(
        r#"mkfifo go; puppet; send 'echo x >>ran; sleep 999'; first=$turn; send 'echo y >>ran'; eventually test -s ran
        kill -9 $(keeper_of a); outcome $first; refusal session turn wait $first; outcome
        maia session resume a >/dev/null; say 'tell again'; cat ran
        send 'echo >began; read <go; tell whole'; eventually test -s began; keeper=$(keeper_of a); maia node stop >/dev/null; echo >go
        eventually grep -aq 'reply":"whole' $MAIA_HOME/output/*.transcript; kill -9 $keeper; maia session turn wait $turn"#,
        "unknown session_lost\noutcome_unknown 76\nfailed session_ended\nagain\nx\nwhole",
    );
}

#[test]
fn a_broken_executor_fails_its_turn_and_harms_nothing_else() {
    with_model(
        r#"export MAIA_NODE_AGENT_PATIENCE=3s; puppet --title other; puppet
        for fault in 'echo garbage' 'head -c 99999 /dev/urandom' 'tr "\0" x </dev/zero' 'sleep 999' 'kill -9 $PPID' \
            'echo "{\"a\": [$(yes 0, | head -300000 | tr -d "\n")0]}"'; do
            send "$fault"; echo "$(outcome), $(ending a | cut -d' ' -f1,2)"; maia session resume a &>/dev/null
        done
        maia session turn send --session other --wait 'tell unharmed'"#,
        "failed executor_garbled, failed executor_failed\nfailed executor_garbled, failed executor_failed\n\
         failed executor_line_too_long, failed executor_failed\nfailed executor_silent, failed executor_failed\n\
         failed executor_exited, stopped signal\nfailed executor_line_too_long, failed executor_failed\nunharmed",
    );
}

#[test]
fn one_that_is_broken_from_its_start_fails_its_first_turn() {
    with_model(
        r#"export MAIA_NODE_AGENT_PATIENCE=3s
        for code in 'exit 3' 'echo hello; sleep 999' 'exec <&- >&-; sleep 999'; do
            maia session create --executor acp --message hi -- sh -c "$code" >/dev/null 2>&1; outcome last
        done
        refusal session create --executor acp -- absent; refusal session create --message hi -- true
        refusal session turn send --session "$(maia session create -- true 2>/dev/null)" hi"#,
        "failed executor_exited\nfailed executor_garbled\nfailed executor_silent\ncommand_not_found 66\ninvalid_input 64\nnot_an_executor 64",
    );
}

#[test]
fn unknown_kinds_are_counted_and_a_pause_is_no_silence() {
    with_model(
        r#"export MAIA_NODE_AGENT_PATIENCE=3s; mkfifo go; puppet
        say 'echo "{\"method\": \"new/kind\"}"; echo; update "{\"sessionUpdate\": \"novel\"}"; echo "{\"id\": 1, \"method\": \"fs/x\"}"; tell fine'
        field session.agent.unknownMessages session show a; eventually grep -q 32601 answers
        send 'echo >began; read <go'; eventually test -s began; maia session pause a >/dev/null
        refusal session turn wait $turn --timeout 4s; maia session unpause a >/dev/null; echo >go; outcome"#,
        "fine\n3\ntimed_out 74\ncompleted",
    );
}

#[test]
fn an_approval_is_bound_to_what_was_shown_and_no_time_out_decides_it() {
    with_model(
        r#"export MAIA_NODE_AGENT_PATIENCE=3s; puppet; send 'ask one; ask two'; asked
        refusal session turn wait $turn --timeout 4s; field approval.state session approval show $approval
        refusal session approval approve $approval; refusal session approval approve $approval --digest 0$digest
        refusal session approval approve last --yes; maia --json session approval approve last --dry-run >preview
        maia session approval deny $approval --yes >/dev/null; refusal session approval approve $approval --digest $digest
        asked; refusal session approval approve --confirm-stdin <preview
        maia --json session approval approve last --dry-run | maia session approval approve --confirm-stdin >/dev/null
        outcome; grep -o 'yes\|no\|always' answers | xargs
        send 'ask three'; asked; maia session stop a >/dev/null; outcome; field approval.state session approval show $approval
        puppet --title b --permission allow; maia session turn send --session b --wait 'ask four'"#,
        "timed_out 74\npending\nconfirmation_required 64\napproval_request_changed 64\ninvalid_input 64\napproval_closed 64\n\
         stale_preview 75\ncompleted\nno yes\nfailed session_ended\nwithdrawn\nyes",
    );
}

#[test]
fn an_interrupt_ends_the_command_and_spares_what_was_there() {
    with_model(
        r#"puppet; say 'sleep 901 >/dev/null & tell started'; say 'sleep 0.05'
        send 'update "{\"sessionUpdate\": \"tool_call\", \"kind\": \"execute\", \"toolCallId\": \"1\"}"; setsid sleep 902 & sleep 903'
        sleeping() { maia session exec a -- pgrep -a sleep | grep -o '90.$' | sort | xargs; }; are() { [[ $(sleeping) == "$1" ]]; }
        maia session exec a -- sleep 904 & eventually are '901 902 903 904'
        field turn.state session turn interrupt $turn; eventually are '901 904'; say 'tell next'"#,
        "started\ninterrupted\nnext",
    );
}

#[test]
fn attach_streams_and_an_executors_words_stay_text() {
    with_model(
        r#"mkfifo go; puppet; exec 5< <(maia attach a); send 'tell "a\\u001b]52;c;eA==\\n## b\\n"; read <go'
        for _ in 1 2 3 4; do read -r line <&5; lines+=("$line"); done; echo "${lines[2]}"; maia session transcript a | tail -1
        echo >go; outcome; maia session stop a >/dev/null; sed 's/turn_[0-9a-f]*/TURN/' <&5
        maia session archive a --discard-output >/dev/null; grep -rl 'read <go' $MAIA_HOME"#,
        "a\\u{1b}]52;c;eA==\n  ## b\ncompleted\n## TURN completed",
    );
}

#[test]
fn a_hold_keeps_queued_turns_waiting_and_a_message_must_be_text() {
    with_model(
        r#"mkfifo go; puppet --message 'read <go'; first=$(field turn.id session turn show --session a); send 'tell two'
        { maia hold place --project . --reason r --yes >/dev/null; echo; } >go; outcome $first; field turn.state session turn show $turn
        maia hold release last --yes >/dev/null; outcome; printf 'a\xff' | refusal session turn send --session a --prompt-stdin"#,
        "completed\nqueued\ncompleted\ninvalid_input 64",
    );
}

#[test]
fn a_padded_request_is_denied_and_discarded_output_takes_the_approvals_along() {
    with_model(
        r#"puppet; printf '{"id": 7, "method": "session/request_permission", "params": {"toolCall": {"title": "t"}, "_meta": "%02000000d"}}\n' 0 >padded
        send 'cat padded; until [ -s answers ]; do :; done'; outcome; field 'items | length' session approval list --all
        send 'ask canary-prompt'; asked; maia session approval deny $approval --reason canary-reason --yes >/dev/null; outcome
        maia session stop a >/dev/null; maia session archive a --discard-output >/dev/null; grep -rl 'canary-prompt\|canary-reason' $MAIA_HOME"#,
        "completed\n0\ncompleted",
    );
}
