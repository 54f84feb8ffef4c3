//! `session grant` and `session revoke`, and who else has a say in the network.

use maia_kernel_tests::{online, prints};

const RUNNING: &str = r#"get() { maia session exec $id -- curl -s "$1/page" 2>/dev/null || echo refused; }
    start() { begin "$@" -- 'echo up; exec sleep 999'; }
    # Returns once it has a connection. `cat <&6` then says how that ended.
    connect() { exec 6< <(maia session exec $id -- python3 -uc "$(talk $1 9); print(s.recv(9))
try: s.recv(9)
except ConnectionResetError: print('reset')"); read -r <&6; }
"#;

#[test]
fn a_grant_acts_at_once_and_a_revocation_closes_its_connections_only() {
    online(
        &format!(
            r#"{RUNNING} start; get a.test; refusal session grant $id --net a.test; get a.test
            maia session grant $id --net a.test --net a.test:9 --net b.test:9 --yes >/dev/null; get a.test
            maia session exec $id -- grep -x '  a.test:9' /.maia/summary.txt; connect b.test; exec 5<&6; connect a.test
            maia session revoke $id --net a.test --yes >/dev/null; cat <&6; get a.test; ss -Htn dport 9 | wc -l
            field '[.items[] | select(.outcome == "ok").method | select(test("grant|revoke"))] | tostring' receipt list"#
        ),
        "refused\nconfirmation_required 64\nrefused\npage\n  a.test:9\nreset\nrefused\n1\n[\"session.revoke\",\"session.grant\"]",
    );
}

#[test]
fn a_grant_expires_with_no_node_and_a_lasting_one_outlives_the_run() {
    online(
        &format!(
            r#"{RUNNING} start --net c.test; maia session grant $id --net b.test --yes >/dev/null; maia session revoke $id --net c.test --yes >/dev/null
            maia session grant $id --net a.test:9 --net a.test --for 15s --yes >/dev/null; connect a.test; maia node stop >/dev/null; cat <&6; get a.test
            maia session exec $id -- grep -c until /.maia/summary.txt; maia session stop $id >/dev/null; refusal session grant $id --net a.test --yes; maia session resume $id >/dev/null; get b.test; get c.test"#
        ),
        "reset\nrefused\n0\nwrong_state 64\npage\nrefused",
    );
}

#[test]
fn a_revocation_that_would_leave_the_host_reachable_is_refused() {
    online(
        &format!(
            r#"{RUNNING} start -x online; refusal session revoke $id --net a.test --yes; refusal session revoke $id --net a.test:22 --yes; get 11.0.0.2
            maia session revoke $id --net '*' --yes >/dev/null; get a.test; get 11.0.0.2; maia session grant $id --net '*' --yes >/dev/null; get a.test; get 11.0.0.2"#
        ),
        "invalid_input 64\nnot_found 66\npage\nrefused\nrefused\npage\npage",
    );
}

#[test]
fn a_remembered_host_is_the_projects_until_it_is_revoked() {
    online(
        &format!(
            r#"{RUNNING} git init -q one; git init -q two; cd one; box true; maia session grant last --net a.test --net a.test:9 --remember --yes >/dev/null
            maia node restart >/dev/null; for _ in 1 2 3; do box curl -s a.test/page; done; (cd ../two; box curl -s a.test/page 2>/dev/null; echo $?)
            start; connect a.test; maia project grant revoke a.test:9 --yes >/dev/null; cat <&6; get a.test
            maia project grant revoke a.test --yes >/dev/null; get a.test; box curl -s a.test/page 2>/dev/null; echo $?"#
        ),
        "page\npage\npage\n6\nreset\npage\nrefused\n6",
    );
}

#[test]
fn the_latest_pin_counts_in_later_runs_too_and_is_revoked_by_itself() {
    online(
        &format!(
            r#"{RUNNING} start --net a.test=10.0.0.2; maia session grant $id --net a.test=127.0.0.1 --yes >/dev/null; get a.test
            maia session revoke $id --net a.test=127.0.0.1 --yes >/dev/null; get a.test
            maia session grant $id --net a.test=127.0.0.1 --net b.test --yes >/dev/null; maia session grant $id --net a.test=10.0.0.2 --net b.test --remember --yes >/dev/null
            maia session stop $id >/dev/null; refusal session revoke $id --net b.test --yes; maia session resume $id >/dev/null; get a.test"#
        ),
        "refused\npage\ninvalid_input 64\npage",
    );
}

#[test]
fn no_grant_keeps_the_project_from_launching() {
    prints(
        r#"box true; for block in 1 2 3; do refusal session grant last --remember --yes --net=11.0.$block.{1..100}; done; box echo launched"#,
        "0\n0\ninvalid_input 64\nlaunched",
    );
}

#[test]
fn the_ceiling_bounds_flags_grants_and_what_was_remembered() {
    prints(
        &format!(
            r#"{RUNNING} start; maia session grant $id --net old.test --remember --yes >/dev/null
            echo '{{"ceiling": {{"network": {{"allow": ["*.example.com"]}}}}}}' >$MAIA_HOME/config.jsonc
            for flag in --net={{a.test,a.example.com:22,a.example.com=10.0.0.1}} -xonline --host-port=80 --publish=8080; do refusal exec $flag true; done | uniq
            refusal session grant $id --net a.test --yes; field 'network.allow[].rule' policy show --net a.example.com"#
        ),
        "ceiling_exceeded 125\nceiling_exceeded 77\na.example.com",
    );
}

#[test]
fn a_repository_gets_no_network_until_it_is_admitted() {
    online(
        r#"git init -q; mkdir -p .maia/execution-profiles; file=.maia/execution-profiles/default.jsonc
        for text in '"extends": "online"' '"network": {"hostPorts": [80]}' '"network": {"publish": ["8080"]}' '"network": {"allow": ["a.test"]}'; do
            echo "{$text}" >$file; refusal exec true; done | uniq
        box -x online -- echo within; maia policy admit $file --yes | tail -1; box curl -s a.test/page
        for host in a.test a.test:22 localhost:80; do field verdict policy explain connect $host; done"#,
        "policy_widens 125\nwithin\n  may connect to a.test\npage\nallowed\ndenied\nprivate",
    );
}
