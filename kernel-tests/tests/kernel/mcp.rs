//! The official SDK's client drives `maia mcp`, outside a Session and in one.

use maia_kernel_tests::with_agents;

/// `inside [FLAG...]` runs the client in a Session, with the calls on standard input.
const INSIDE: &str = r#"cp "$OUTSIDE"/{client.mjs,puppet.py} .
    inside() { box --env SDK "$@" -- node client.mjs maia mcp --worker; }
    codes() { jq -r '.error.code // "ok"' | xargs; }
"#;

fn in_session(script: &str, expected: &str) {
    with_agents(&format!("{INSIDE}{script}"), expected);
}

#[test]
fn a_coordinator_creates_messages_waits_reads_diffs_and_stops() {
    with_agents(
        r#"gateway; mcp maia mcp >results <<'END'
session_create {"executor": "claude-code", "title": "a", "message": "EDIT<<new>>", "policy": {"base": "HEAD"}}
session_turn_wait {"session": "a"}
session_turn_send {"session": "a", "message": "SEEN<<x>>"}
session_turn_wait {"session": "a"}
session_transcript {"session": "a"}
session_diff {"session": "a"}
node_resources
session_stop {"session": "a"}
END
        jq -rs '.[1].turn.state, .[3].reply, (.[4].items[] | select(.type == "file_change").path), (.[5].patch | test("edited")),
            (.[6] | has("host")), .[7].session.state, .[7].receipt.actor.agent' results; ls new 2>/dev/null"#,
        "completed\nseen\nnew\ntrue\ntrue\nstopped\nmcp",
    );
}

#[test]
fn no_tool_confirms_approves_or_widens() {
    in_session(
        r#"mcp maia mcp <<<list | jq -r '.tools[].name' >tools; grep -c . tools
        maia --json help | jq -r '.result.commands[] | select(.kind == "confirmed" or .kind == "stream").method' | tr . _ | grep -cxFf tools
        create() { for policy; do echo "session_create {\"arguments\": [\"true\"], \"policy\": {$policy}}"; done; }
        { create '"read": ["/"]' '"net": ["*"]' '"executionProfile": "online"' '"env": ["KEY"]' '"noLimits": true' '"memory": "2G"' '"permission": "allow"'
          echo 'session_approval_approve {"approval": "last"}'; echo 'project_guard_set {"maxDepth": 4}'; echo node_stop
        } | mcp maia mcp --memory 1G --permission ask | codes | tr ' ' '\n' | uniq -c | xargs
        create '"memory": "512M", "deny": ["a"], "executionProfile": "read-only"' '"nonsense": 1' | mcp maia mcp --memory 1G --net example.com | codes
        field 'policy.network.allow[].rule' session show last; field 'items[] | select(.method == "node.stop").outcome' receipt list"#,
        "21\n0\n10 role_denied\nok invalid_input\nexample.com\nrole_denied",
    );
}

#[test]
fn a_hundred_requests_against_a_guard_of_eight_give_eight_children() {
    in_session(
        r#"child='session_create {"arguments": ["sleep", "999"]}'; inside --role orchestrator <<<"$child" | codes
        maia project guard set --max-depth 2 --yes >/dev/null; field guard.maxLiveChildren project guard show
        yes "$child &" | head -100 | inside --role orchestrator | codes | tr ' ' '\n' | sort | uniq -c | xargs
        field '[.items[] | select(.parentId)] | length' ps"#,
        "guard_depth_exceeded\n8\n92 guard_live_children_exceeded 8 ok\n8",
    );
}

#[test]
fn an_orchestrator_steers_only_its_own_children_and_a_worker_none() {
    in_session(
        r#"gateway; puppet; send 'ask it'; asked; maia project guard set --max-depth 2 --yes >/dev/null
        inside --role orchestrator >results <<END
session_create {"executor": "acp", "arguments": ["python3", "puppet.py"], "title": "a", "message": "echo made >file"}
session_create {"arguments": ["sh", "-c", "echo 'session_create {\"arguments\": [\"true\"]}' | node client.mjs maia mcp"], "title": "b", "policy": {"role": "orchestrator"}}
session_wait {"session": "b"}
session_logs {"session": "b"}
session_list
session_approval_list
session_stop {"session": "$(field session.id session show a)"}
session_turn_interrupt {"turn": "$turn"}
session_approval_show {"approval": "$approval"}
session_show {"session": "absent"}
node_resources
END
        codes <results; jq -rs '(.[3].text | fromjson.error.code), (.[4].items | map(.title) | join(" ")), (.[5].items | length)' results
        printf '%s\n' list project_guard_show 'session_create {"arguments": ["true"]}' | inside --role worker | jq -r '.error.code // .guard.maxDepth // .tools[].name' | xargs
        box maia mcp --worker 2>&1 | grep -o role_denied"#,
        "role_denied ok ok ok ok ok role_denied role_denied role_denied role_denied role_denied\nguard_depth_exceeded\nb\n0\n\
         session_show session_denials project_guard_show 2 role_denied\nrole_denied",
    );
}

#[test]
fn a_child_is_never_wider_than_its_parent_even_after_a_restart() {
    in_session(
        r#"maia project guard set --max-depth 2 --yes >/dev/null; echo hidden >secret; echo '{"filesystem": {"deny": ["secret"]}}' >"$OUTSIDE/p.jsonc"
        GIVEN=kept maia session create --title o --role orchestrator -x "$OUTSIDE/p.jsonc" --env SDK --env GIVEN --net example.com --memory 1G -- sleep 999 >/dev/null
        maia node restart >/dev/null; call() { maia session exec o -- env HOME="$OUTSIDE" PATH="$PATH:$OUTSIDE" node client.mjs maia mcp --worker; }
        create() { echo "session_create {\"title\": \"$1\", \"arguments\": [\"sh\", \"-c\", \"cat secret $CANARY 2>&-; echo \$GIVEN\"], \"policy\": {$2}}"; }
        { create c; create d '"executionProfile": "read-only"'; create d '"memory": "2G"'; create d '"write": ["/var"]'; } | call | codes
        maia session wait c >/dev/null; maia session logs c
        maia session revoke o --net example.com --yes >/dev/null; create e | call | jq -c '.session.enforcement.network'
        echo '{}' >"$OUTSIDE/p.jsonc"; create f | call | codes"#,
        "ok role_denied role_denied role_denied\nkept\n[]\nrole_denied",
    );
}

#[test]
fn real_agents_orchestrate_through_their_tools() {
    with_agents(
        r#"gateway; maia project guard set --max-depth 2 --yes >/dev/null
        for kind in claude codex; do
            agent $kind --role orchestrator; send "TOOL<<mcp__maia__session_create {\"title\": \"c\", \"arguments\": [\"touch\", \"$kind\"]}>>"
            asked; maia session approval approve $approval --yes >/dev/null; outcome; maia session wait last >/dev/null; ls $kind
            maia session stop a >/dev/null; maia session archive a >/dev/null
        done"#,
        "completed\nclaude\ncompleted\ncodex",
    );
}

#[test]
fn neither_a_diff_nor_a_worktree_shows_an_agent_what_it_is_denied() {
    in_session(
        r#"echo old-secret >secret; git add secret; git commit -qm secret; create() { echo "session_create {\"title\": \"$1\", \"arguments\": [$2], \"policy\": {$3}}"; }
        create a '"sleep", "99"' '"snapshot": true' | mcp maia mcp --deny secret | codes; echo new-secret >secret; echo shown >plain
        mcp maia mcp --deny secret <<<'session_diff {"session": "a"}' | jq -r '.files[].path, (.patch | test("secret"))'
        { create b '"cat", "secret"' '"base": "HEAD"'; echo 'session_wait {"session": "b"}'; echo 'session_logs {"session": "b"}'; } |
            mcp maia mcp --deny $PWD/secret | jq -r '.text // empty' | grep -o 'old-secret\|denied'
        for flag in --deny=.git -xread-only; do create c '"true"' '"base": "HEAD"' | mcp maia mcp $flag | codes; done"#,
        "ok\nplain\nfalse\ndenied\nrole_denied\nrole_denied",
    );
}

#[test]
fn a_coordinator_cannot_borrow_a_wider_session_a_sign_in_or_a_vendors_flags() {
    in_session(
        r#"gateway; puppet --permission allow; puppet --title wide --write $OUTSIDE; signed_in codex --project .
        message() { echo "session_turn_send {\"session\": \"$1\", \"message\": \"true\"}"; }
        { message a; message wide; echo 'session_logs {"session": "wide"}'; echo 'session_show {"session": "wide"}'; } | mcp maia mcp --env BASH_ENV=./words | codes
        for flag in -xread-only --deny=words --permission=ask; do message a | mcp maia mcp --env BASH_ENV=./words $flag | codes; done | xargs
        mcp maia mcp <<'END' | codes
session_create {"arguments": ["true"], "policy": {"connection": "codex"}}
session_create {"executor": "claude-code", "arguments": ["--allowedTools=Bash"]}
END
        mkdir ../other; cd ../other; git init -q; printf '%s\n' 'session_show {"session": "a"}' 'session_list {"all": true}' | mcp maia mcp | jq -c '.error.code // .items'"#,
        "ok role_denied role_denied ok\nrole_denied role_denied role_denied\nrole_denied role_denied\n\"role_denied\"\n[]",
    );
}

#[test]
fn a_worker_cannot_fill_the_store_with_refusals() {
    in_session(
        r#"yes node_stop | head -300 | inside --role worker | codes | tr ' ' '\n' | uniq -c | xargs
        sql "SELECT count(*) FROM receipts WHERE record LIKE '%node.stop%'""#,
        "300 role_denied\n200",
    );
}
