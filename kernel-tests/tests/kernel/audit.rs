//! Receipts and events.

use maia_kernel_tests::prints;

#[test]
fn a_receipt_has_who_what_and_the_outcome_and_no_input() {
    prints(
        r#"maia session create --title canary --env KEY=canary -- true canary >id & wait $!; refusal session archive nonesuch-canary
        field 'items[] | "\(.method) \(.outcome) \(.target | type)"' receipt list
        [ "$(field 'receipt | "\(.actor.uid) \(.actor.pid) \(.target)"' receipt show 1)" = "$(id -u) $! $(cat id)" ] && echo actor
        { maia --json receipt list; maia --json events read; cat $MAIA_HOME/run/node.log; } | grep -c canary
        [ "$(maia --json receipt show last | jq -cj '.result.receipt | del(.hash)' | sha256sum | cut -c-64)" = "$(field head receipt verify)" ] && echo head"#,
        "not_found 66\nsession.archive not_found null\nsession.create ok string\nactor\n0\nhead",
    );
}

#[test]
fn verify_finds_an_edited_removed_or_reordered_receipt() {
    prints(
        r#"for n in 1 2 3 4; do box true; done; head=$(field head receipt verify); box true; field count receipt verify --head $head
        sql 'CREATE TABLE good AS SELECT seq, record FROM receipts; CREATE TABLE good_node AS SELECT * FROM node'
        try() {
            sql "$1"; maia --json receipt verify "${@:2}" 2>&1 | jq -r '.error.message // "intact"'
            sql 'DELETE FROM receipts; INSERT INTO receipts (seq, record) SELECT * FROM good; DELETE FROM node; INSERT INTO node SELECT * FROM good_node'
        }
        try "UPDATE receipts SET record = json_set(record, '$.actor.uid', 7) WHERE seq = 2"
        try 'DELETE FROM receipts WHERE seq = 1'; try 'DELETE FROM receipts WHERE seq = 5'; try 'UPDATE receipts SET seq = 9 WHERE seq = 3'
        body=$(sql "SELECT json_remove(json_set(record, '$.method', 'other'), '$.hash') FROM receipts WHERE seq = 2")
        try "UPDATE receipts SET record = json_set('$body', '$.hash', '$(printf %s "$body" | sha256sum | cut -c-64)') WHERE seq = 2"
        cut="DELETE FROM receipts WHERE seq > 3; UPDATE node SET receipt_count = 3, receipt_head = (SELECT record ->> 'hash' FROM receipts WHERE seq = 3)"
        try "$cut"; try "$cut" --head $head
        sql 'DELETE FROM receipts WHERE seq = 5'; box true; refusal receipt verify"#,
        "5\nreceipt 2 was edited\nreceipt 1 was removed or moved: receipt 2 is in its place\n\
         5 receipts were issued, and 4 are there\nreceipt 3 was removed or moved: receipt 4 is in its place\n\
         receipt 3 does not follow the one before it: one of them was replaced\nintact\n\
         that head is not in the chain: it was cut short or rewritten\nreceipts_broken 70",
    );
}

#[test]
fn a_follower_gets_every_event_once_and_in_order_across_a_restart() {
    prints(
        r#"box true; exec 6< <(maia --json events read --since now --follow | jq --unbuffered -r '.result | "at \(.cursor)", (.items[] | "\(.cursor) \(.code)")')
        read -r first <&6; echo $first; begin 'echo up; sleep 99'; maia node restart >/dev/null; maia session stop $id >/dev/null
        grep -v -m6 ^at <&6; field 'items[0].reason' events read --since 10; refusal events read --since 99"#,
        "at 5\n6 session.created\n7 session.running\n8 node.stopped\n9 node.started\n10 session.stopping\n\
         11 session.stopped\nstopped\ninvalid_input 64",
    );
}

#[test]
fn retention_is_bounded_by_count_and_age_and_a_reader_is_told_its_gap() {
    prints(
        r#"export MAIA_NODE_MAX_EVENTS=6 MAIA_NODE_EVENT_RETENTION=1h; for n in 1 2 3; do box true; done
        page() { maia --json events read "$@" | jq -c '.result | [.gap, (.items | map(.cursor) | join(" ")), .cursor]'; }
        page --since 2; page --since 9; sql 'SELECT count(*) FROM events'; maia events read --since 2 2>&1 >/dev/null
        sql 'UPDATE events SET time = time - 3700000'; page --since 9; box true; page --since 9; sql 'SELECT count(*) FROM events'"#,
        "[3,\"6 7 8 9 10 11\",\"11\"]\n[0,\"10 11\",\"11\"]\n6\nmaia: 3 earlier events are no longer kept\n\
         [2,\"\",\"11\"]\n[2,\"12 13 14\",\"14\"]\n3",
    );
}

#[test]
fn an_audit_has_all_that_a_session_was_given_and_did() {
    prints(
        r#"repository; serve AF_INET SOCK_STREAM "('127.0.0.1', 0)"; port=$(tr -dc 0-9 <<<${address##* }); mkdir -p .maia/execution-profiles
        echo '{"environment": {"pass": ["X"]}}' >.maia/execution-profiles/default.jsonc; maia policy admit default --yes >/dev/null
        maia session create --title a --snapshot --net db.example.com:$port=127.0.0.1 -- bash -c "
            for host in db db other; do : </dev/tcp/\$host.example.com/$port; done; unshare -U true; echo b >>a" >/dev/null
        maia session wait a >/dev/null; maia session rename a --label k=v >/dev/null; maia project grant revoke last --yes >/dev/null
        maia session audit a | sed "s/$port/P/" | grep -oE '^(db.*x2|other.example.com|unshare +x1|1 file changed|grant_)|session\.(create|rename)|^[A-Z]+( [A-Z]+)*$'
        field 'usage.usage.memoryPeakBytes > 0' session audit a; rm -r .maia; box true; maia session audit last | grep -c 'Not known:.*no snapshot'"#,
        "GRANTS\ngrant_\nHOSTS REACHED\ndb.example.com:P  x2\nREFUSED\nother.example.com\nSYSTEM CALLS DENIED\nunshare  x1\n\
         FILES CHANGED\n1 file changed\nUSAGE\nRECEIPTS\nsession.rename\nsession.create\ntrue\n1",
    );
}
