//! A gateway's key stays outside, goes to its own URL alone, and serves only where it is granted.

use maia_kernel_tests::with_model;

const ASK: &str = r#"ask() { box --connection work -- sh -c 'curl -s --path-as-is -H "x-api-key: $ANTHROPIC_API_KEY" "$@"' _ "$@"; }
    status() { ask -o /dev/null -w '%{http_code}\n' "$@"; }; at=http://127.0.0.1:6242
"#;

fn asking(script: &str, expected: &str) {
    with_model(&format!("{ASK}{script}"), expected);
}

#[test]
fn the_key_is_added_on_the_way_out_and_struck_out_on_the_way_in() {
    asking(
        r#"gateway /base/v1/
        box --connection work -- sh -c 'curl -si -H "Authorization: Bearer $OPENAI_API_KEY" $OPENAI_BASE_URL/echo' >reply
        grep -c "$KEY" reply; grep -o 'Bearer \*\{21\}' reply; status $at/v1/echo; sed "s/$KEY/KEY/" "$OUTSIDE/requests"
        stat -c %a $MAIA_HOME/keys/*; grep -rl "$KEY" $MAIA_HOME | grep -vc /keys/
        maia --json login gateway --name x --base-url https://example.com --api-key-stdin --dry-run <<<"$KEY" | grep -c "$KEY""#,
        "0\nBearer *********************\n200\nGET /base/v1/echo None Bearer KEY\nGET /base/v1/echo KEY None\n600\n0\n0",
    );
}

#[test]
fn it_goes_only_beneath_its_url_and_only_with_this_sessions_token() {
    asking(
        r#"gateway /base
        for path in /../echo /%2E%2e/echo //x/echo '/a\..'; do status "$at$path"; done | uniq
        status --request-target "http://127.0.0.1:$port/echo" $at; status -X TRACE $at/echo
        old=$(box --connection work -- printenv OPENAI_API_KEY)
        box --connection work -- curl -s -o /dev/null -w '%{http_code}\n' -H "x-api-key: $old" $at/echo
        ls "$OUTSIDE/requests" 2>/dev/null; ask -H 'Host: example.com' $at/echo | jq -r .host | sed s/$port/PORT/
        box curl -s $at/echo; echo $?"#,
        "403\n403\n403\n401\n127.0.0.1:PORT\n7",
    );
}

#[test]
fn https_is_verified() {
    asking(
        r#"certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$OUTSIDE/$1.key" -out "$OUTSIDE/$1.pem" -subj /CN=$1 "${@:2}" 2>/dev/null; }
        certify ca; certify server -CA "$OUTSIDE/ca.pem" -CAkey "$OUTSIDE/ca.key" -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
        model "$OUTSIDE"/server.{pem,key}
        login work https://localhost:$port --project .; ask $at/echo | grep -o UnknownIssuer
        login work https://127.0.0.1:$port --ca-file "$OUTSIDE/ca.pem"; status $at/echo; ls "$OUTSIDE/requests" 2>/dev/null
        login work https://localhost:$port --ca-file "$OUTSIDE/ca.pem"; status $at/echo"#,
        "UnknownIssuer\n502\n200",
    );
}

#[test]
fn a_reply_streams() {
    asking(
        r#"gateway; read -r line < <(ask -N $at/v1/messages -d '{"stream": true, "messages": [{"role": "user", "content": "FAIL<<stall>>"}]}')
        echo "$line""#,
        "event: message_start",
    );
}

#[test]
fn it_serves_only_where_it_is_granted_and_enabled() {
    with_model(
        r#"model; login work http://127.0.0.1:$port; try() { refusal session create --connection "${1:-work}" -- true; }
        try; try wrok; maia connection grant set work --yes >/dev/null; try; (mkdir ../other; cd ../other; try)
        maia connection disable work --yes >/dev/null; try; maia connection enable work --yes >/dev/null
        maia hold place --connection work --reason r --yes >/dev/null; try; box true; echo $?; maia hold release r --yes >/dev/null
        maia node restart >/dev/null; try; field 'items[].connection' connection grant list
        maia connection grant set work --revoke --yes >/dev/null; try"#,
        "connection_denied 77\npolicy_invalid 64\n0\nconnection_denied 77\nconnection_denied 77\nheld 75\n0\n0\nwork\nconnection_denied 77",
    );
}

#[test]
fn its_cap_holds_for_every_kind_of_launch_at_once() {
    with_model(
        r#"gateway; field connection.maxSessions connection show work
        for n in 1 2 3 4 5 6; do
            box --connection work -- sh -c 'echo 0; exec sleep 999' 2>&1 | grep --line-buffered -o '^0\|saturated' >>began &
            refusal session create --connection work -- sleep 999 | cut -d' ' -f1 >>began &
        done
        has_all() { (($(wc -l <began) == 12)); }; eventually has_all; sort began | uniq -c | xargs
        id=$(maia session create --queue --connection work -- true 2>/dev/null); field session.waitingFor.name session show $id
        maia session create -- true >/dev/null 2>&1; echo $?; refusal connection remove work --yes
        maia connection capacity set work --max-sessions 9 --yes >/dev/null; ending $id"#,
        "8\n8 0 4 saturated\nconnection\n0\nwrong_state 64\nstopped exit 0",
    );
}

#[test]
fn a_repository_needs_an_admission_and_the_ceiling_binds() {
    with_model(
        r#"gateway; mkdir -p .maia/execution-profiles; profile=.maia/execution-profiles/default.jsonc
        for key in '"permission": "allow"' '"connection": "work"'; do echo "{$key}" >$profile; refusal policy show; done
        maia policy admit $profile --yes | tail -1; box printenv ANTHROPIC_BASE_URL
        for ceiling in '"network": {}' '"connection": "other"'; do echo "{\"ceiling\": {$ceiling}}" >$MAIA_HOME/config.jsonc; refusal policy show; done
        echo '{"ceiling": {"permission": "ask"}}' >$MAIA_HOME/config.jsonc; refusal policy show --permission allow"#,
        "policy_widens 77\npolicy_widens 77\n  may use the Connection work\nhttp://127.0.0.1:6242\nceiling_exceeded 77\nceiling_exceeded 77\nceiling_exceeded 77",
    );
}

#[test]
fn bad_input_is_refused_and_a_key_is_read_as_people_save_it() {
    asking(
        r#"try() { printf "${3-$KEY}" | refusal login gateway --name "$1" --base-url "$2" --api-key-stdin --yes; }
        { for url in http://example.com https://me:pw@example.com 'https://example.com?a' example.com https://example.com:99999; do try n "$url"; done
        for name in ../x '' last; do try "$name" https://example.com; done; for key in '' 'two words' 'a\nb'; do try n https://example.com "$key"; done
        } | uniq -c | xargs
        model; try work " http://localhost:$port/ " "\xef\xbb\xbf$KEY\r\n"; maia connection grant set work --yes >/dev/null; status $at/echo"#,
        "11 invalid_input 64\n0\n200",
    );
}
