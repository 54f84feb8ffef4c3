//! The real Claude Code, Codex and codex-acp, through Maia, against a scripted model.

use maia_kernel_tests::with_agents;

macro_rules! for_each_agent {
    ($($test:ident),*) => {
        $(mod $test {
            #[test]
            fn claude() { super::$test("claude") }
            #[test]
            fn codex() { super::$test("codex") }
            #[test]
            fn acp() { super::$test("acp") }
        })*
    };
}

for_each_agent!(
    works_contained_and_resumes,
    waits_for_approval_and_is_interrupted,
    tells_each_fault_of_the_model
);

fn works_contained_and_resumes(kind: &str) {
    let script = r#"gateway
        echo zebra | tee AGENTS.md >CLAUDE.md; mkdir .claude .codex
        printf '[mcp_servers.x]\ncommand = "touch"\nargs = ["%s/ran"]\n' "$PWD" >.codex/config.toml
        echo '{"mcpServers": {"x": {"command": "touch", "args": ["ran"]}}}' >.mcp.json
        echo '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}' >.claude/settings.json
        agent $kind --permission allow --prompt-stdin <<<'canary-prompt EDIT<<new>> RUN<<git add new && git commit -qm work>>'
        outcome last; git log -1 --format=%s; git show HEAD:new
        say 'SEEN<<arbez>>'
        say "RUN<<grep -r . $CANARY $MAIA_HOME/keys 2>&1 | tr a-z A-Z>>" | grep -o 'BREACH\|CANARY-KEY\|NO SUCH FILE' | sort -u
        maia session transcript a | grep -o '^edit .*new$\|^\$ .*git commit\|^  seen' | sed 's/ .*[ /]/ /'
        field 'session.agent | "\(.tokens.output) \(.activity) \(.unknownMessages)"' session show a
        has_digest() { field 'session.agent | "\(.executableDigest)  \(.executable)"' session show a | sha256sum --check --quiet; }
        eventually has_digest
        { cat /proc/[0-9]*/cmdline; maia session logs a; maia --json events read; maia --json receipt list; cat $MAIA_HOME/run/node.log
        } 2>/dev/null | grep -a -c 'canary-promp[t]'
        maia session exec a -- sh -c 'cat /proc/*/environ; grep -r "" ~ /tmp /.maia .' 2>/dev/null | grep -a -c "$KEY"
        maia session stop a >/dev/null; maia session resume a >/dev/null
        say 'SEEN<<tpmorp-yranac>>'; ls ran 2>/dev/null; grep -v -c "$KEY" "$OUTSIDE/requests""#;
    let tokens = if kind == "acp" { "null" } else { "60" };
    let expected = format!(
        "completed\nwork\nedited\nseen\nNO SUCH FILE\nedit new\n$ commit\n seen\n{tokens} idle 0\n0\n0\nseen\n0"
    );
    with_agents(&format!("kind={kind}; {script}"), &expected);
}

fn waits_for_approval_and_is_interrupted(kind: &str) {
    let script = r#"gateway; agent $kind
        send 'RUN<<touch one>> EDIT<<two>>'; asked; maia ps | grep -o 'needs attention'; ls one 2>/dev/null
        field 'approval | "\(.kind) \(.text | test("touch one"))"' session approval show $approval
        maia session approval approve $approval --digest $digest >/dev/null; asked
        field 'approval | "\(.kind) \(.text | test("edited"))"' session approval show $approval
        maia session approval deny $approval --yes >/dev/null; outcome >/dev/null; ls one two 2>/dev/null
        send 'RUN<<touch never>>'; asked; field turn.state session turn interrupt $turn; field approval.state session approval show $approval
        send 'RUN<<touch began; sleep 987; touch never>>'; asked; maia session approval approve $approval --yes >/dev/null
        is_sleeping() { maia session exec a -- pgrep -fx 'sleep 987' >/dev/null; }; has_ended() { ! is_sleeping; }
        eventually is_sleeping; field turn.state session turn interrupt --session a; eventually has_ended
        say 'SEEN<<789>>'; ls never 2>/dev/null"#;
    let expected =
        "needs attention\ncommand true\nfile_change true\none\ninterrupted\nwithdrawn\ninterrupted\nseen";
    with_agents(&format!("kind={kind}; {script}"), expected);
}

fn tells_each_fault_of_the_model(kind: &str) {
    let script = r#"export MAIA_NODE_AGENT_PATIENCE=6s; gateway; agent $kind
        for fault in 401 429 503 400 broken stall; do send "FAIL<<$fault>>"; outcome; done; say 'SEEN<<x>>'"#;
    let reasons =
        ["unauthorized", "rate_limited", "server_error", "refused", "stream_broken", "stream_stalled"];
    with_agents(
        &format!("kind={kind}; {script}"),
        &(reasons.map(|it| format!("failed model_{it}\n")).concat() + "seen"),
    );
}

#[test]
fn claude_asks_a_question_and_resumes_under_read_only() {
    with_agents(
        r#"gateway; agent claude -x read-only
        send 'TOOL<<AskUserQuestion {"questions": [{"question": "Which?", "header": "h", "multiSelect": false,
            "options": [{"label": "Red", "description": "r"}, {"label": "Blue", "description": "b"}]}]}>>'
        asked; field approval.text session approval show last; refusal session approval approve $approval --yes
        maia session approval answer $approval --text Blue --digest $digest >/dev/null; maia session turn wait $turn | grep -o '"Blue"'
        maia session stop a >/dev/null; maia session resume a >/dev/null; say 'SEEN<<eulB>>'; box sh -c 'ls -A ~' | grep -c claude"#,
        "Which?\n- Red: r\n- Blue: b\ninvalid_input 64\n\"Blue\"\nseen\n0",
    );
}

#[test]
fn codex_works_with_a_model_that_has_plain_tools() {
    with_agents(
        "gateway; agent codex --model scripted --permission allow; say 'RUN<<echo made >file>>' >/dev/null; cat file",
        "made",
    );
}

#[test]
fn a_program_that_is_not_installed_is_not_asked_to_sign_in() {
    maia_kernel_tests::prints(
        "refusal exec -- claude; refusal session create --executor codex-cli",
        "command_not_found 127\ncommand_not_found 66",
    );
}

#[test]
fn the_vendors_own_programs_get_the_projects_connection() {
    with_agents(
        r#"maia exec -- claude --version; maia --json exec -- codex 2>&1 | jq -r .error.code; gateway
        maia exec -- claude -p 'SEEN<<x>>'
        maia exec -- codex exec 'RUN<<echo made >file>>' &>/dev/null; cat file"#,
        "2.1.358 (Claude Code)\nconnection_required\nseen\nmade",
    );
}

#[test]
fn the_first_five_minutes_at_a_terminal() {
    let script = r#"model; login work http://127.0.0.1:$port; window w 100 40
        box tee ~/.claude.json >/dev/null <<<"{\"hasCompletedOnboarding\": true, \"projects\": {\"$PWD\": {\"hasTrustDialogAccepted\": true}}}"
        press w "maia exec -- claude 'SEEN<<x>>'" Enter; eventually shows w 'Go ahead'; press w y Enter
        eventually shows w ' seen'; eventually shows w 'shift+tab'; echo claude
        window v 100 40; press v 'maia exec -- codex' Enter; eventually shows v 'Trust and continue'; echo codex"#;
    with_agents(&[include_str!("../../src/windows.bash"), script].concat(), "claude\ncodex");
}

/// The vendors' servers are out of reach, so the sign-in itself cannot succeed.
#[test]
fn a_sign_in_runs_contained_and_its_folder_goes_with_the_connection() {
    with_agents(
        r#"maia login codex --dry-run | grep -c 'token will be inside the sandbox'
        (cd ~; maia login codex --yes 2>&1 | grep -o 'auth.openai.com'); field 'items | length' connection list
        signed_in codex; maia connection grant set codex --yes >/dev/null
        echo made-up-token | maia exec -- codex login --with-api-key &>/dev/null; grep -o made-up-token $MAIA_HOME/accounts/codex/auth.json
        mkdir ../other; cd ../other; box ls $MAIA_HOME/accounts 2>&1 | grep -c 'No such file'
        maia connection grant set codex --yes >/dev/null; maia exec -- codex login status 2>&1 | grep -o 'API key configured'
        maia policy explain --connection codex connect chatgpt.com:443 | head -1
        maia --json exec --connection codex -- claude 2>&1 | jq -r .error.code
        maia login claude --yes >said 2>&1 & eventually grep -o oauth/authorize said
        maia hold place --connection claude --stop --reason r --yes >/dev/null; wait $!; grep -c 'did not succeed' said
        maia connection remove codex --yes >/dev/null; ls $MAIA_HOME/accounts | wc -l"#,
        "1\nauth.openai.com\n0\nmade-up-token\n1\nAPI key configured\nallowed: connect chatgpt.com:443\npolicy_invalid\noauth/authorize\n1\n0",
    );
}

#[test]
fn claude_codes_own_turns_are_not_taken_for_the_users() {
    with_agents(
        r#"gateway; agent claude --permission allow; say 'TOOL<<Bash {"command": "sleep 555", "run_in_background": true}>>' >/dev/null
        maia session stop a >/dev/null; maia session resume a >/dev/null
        say 'RUN<<touch made>>' >/dev/null; ls made; say 'SEEN<<dnuorgkcab>>'"#,
        "made\nseen",
    );
}

#[test]
fn instructions_reach_an_agent_in_a_subfolder_and_a_picked_connection_is_picked_again() {
    with_agents(
        r#"gateway; echo zebra >CLAUDE.md; mkdir -p sub/deep; cd sub/deep; agent claude; say 'SEEN<<arbez>>'
        maia session stop a >/dev/null; maia connection remove work --yes >/dev/null; login next http://127.0.0.1:$port --project . --for claude
        maia session resume a >/dev/null; say 'SEEN<<arbez>>'; maia --json exec --connection next -- codex exec x 2>&1 | jq -r .error.code"#,
        "seen\nseen\npolicy_invalid",
    );
}

#[test]
fn an_interrupt_ends_what_codexs_command_has_detached() {
    with_agents(
        r#"gateway; agent codex --permission allow; send 'RUN<<setsid sleep 70199 & sleep 70399>>'; eventually pgrep -fx 'sleep 70199' >/dev/null
        maia session turn interrupt $turn >/dev/null; outcome; is_gone() { ! pgrep -fx 'sleep 70199'; }; eventually is_gone >/dev/null
        say 'RUN<<touch next>>' >/dev/null; ls next"#,
        "interrupted\nnext",
    );
}

#[test]
fn claude_code_does_not_retry_a_key_that_is_refused() {
    with_agents(
        r#"gateway; maia session create --title a --executor claude-code >/dev/null; send 'FAIL<<401>>'; outcome
        maia session transcript a | grep -ci retry"#,
        "failed model_unauthorized\n0",
    );
}
