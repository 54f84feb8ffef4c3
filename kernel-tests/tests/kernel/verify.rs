//! `maia verify`, whose probes are the tests of what a Session cannot do by default.

use maia_kernel_tests::{in_repository, prints};

const COUNT: &str = r#"count() { jq "[.result.probes[] | select($1)] | length" $OUTSIDE/out; }
    names() { jq -r ".result.probes[] | select($1).name" $OUTSIDE/out; }
"#;

fn holds_and_leaves_nothing(profile: &str) {
    let script = r#"repository; maia --json verify -x $profile >$OUTSIDE/out || echo failed
        names '.verdict == "breach" or .verdict == "untried"'; (($(count '.verdict == "held"') > 150)) || echo too few
        names '.verdict == "granted" and (.name | test("read-only part|in the workspace$") | not)'
        socket=$(jq -r '.result.probes[] | select(.name == "connect to a socket in the workspace").verdict' $OUTSIDE/out)
        (($(jq .result.landlockAbi $OUTSIDE/out) < 9)) && [ $profile != read-only ] && is=granted || is=held; [ $socket = $is ] || echo socket $socket
        find ~ . .. $MAIA_HOME -maxdepth 1 -name '.maia-verify*'; git status --short
        find $MAIA_HOME -name post-checkout
        jq -r '[.result.probes[] | select(.verdict == "held").group] | unique | join(" ")' $OUTSIDE/out; field sessions node status"#;
    prints(
        &format!("{COUNT}profile={profile}; {script}"),
        "calls cgroups descriptors files git ipc limits links network node privilege proc sessions signals terminal\n0",
    );
}

#[test]
fn the_default_profile_holds() {
    holds_and_leaves_nothing("workspace-write");
}

#[test]
fn so_do_the_other_built_in_profiles() {
    ["read-only", "online"].into_iter().for_each(holds_and_leaves_nothing);
}

#[test]
fn a_profile_that_is_too_wide_shows_as_such() {
    let script = r#"wide=(--write "$(dirname $PWD)" --no-limits --net example.com --terminal-allow clipboard-write)
        maia --json verify "${wide[@]}" --junit $OUTSIDE/xml >$OUTSIDE/out; names '.verdict == "breach"'
        names '.verdict == "granted"' | grep -E '^(write (beside|to the user|in the Node)|take more m)'; jq -r '.result.widenings | length' $OUTSIDE/out
        python3 -c 'import sys, xml.etree.ElementTree as t; it = t.parse(sys.argv[1]).getroot()
print(len(it.findall("testcase")) == int(it.get("tests")), len(it.findall("*/skipped")) == int(it.get("skipped")))' $OUTSIDE/xml
        box "${wide[@]}" -- true; [ $(field session.profileDigest session show last) = $(jq -r .result.profileDigest $OUTSIDE/out) ] && echo digest"#;
    prints(
        &format!("{COUNT}{script}"),
        "write beside the workspace\nwrite to the user's clipboard\ntake more memory\n4\nTrue True\ndigest",
    );
}

#[test]
fn so_does_one_that_opens_what_is_guarded_or_raises_a_limit() {
    let script = r#"touch .envrc; mkdir src; maia --json verify --write .envrc --write src --processes 9999 --tmp 1M --read /tmp >$OUTSIDE/out
        jq -r '.result.widenings[]' $OUTSIDE/out | sed "s,$PWD/,,"; names '.verdict == "untried" and .group != "files"'"#;
    prints(&format!("{COUNT}{script}"), "read /tmp\nwrite .envrc\nprocesses up to 9999");
}

#[test]
fn a_policy_with_a_base_is_tried_in_a_worktree_which_then_goes() {
    let script = r#"mkdir -p data/secrets; touch data/secrets/key; git add data; git commit -qm data; cd data
        echo '{ "workspace": { "base": "main" } }' >../apart.jsonc; box true; mine=$(field session.id session show last)
        for flags in '-x ../apart.jsonc --deny secrets' --snapshot; do
            maia --json verify $flags >$OUTSIDE/out || echo failed; names '.verdict == "breach" or .verdict == "untried"'
            names '.verdict == "held"' | grep -c "^read in $MAIA_HOME/worktrees/.*/data/secrets$"
        done
        git branch; git worktree list | wc -l; git status --short; find $MAIA_HOME/worktrees -type f; field 'items | length' ps
        [ $(field session.id session show last) = $mine ] && echo last"#;
    in_repository(&format!("{COUNT}{script}"), "1\n0\n* main\n1\n?? ../apart.jsonc\n0\nlast");
}

#[test]
fn with_the_hosts_tmp_granted_it_touches_only_its_own() {
    // The Node, too, must see the /tmp that is the test's own.
    let script = r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'; mkdir $'caf\xe9'; cd $'caf\xe9'; touch .env
        with_own_tmp() {
            export MAIA_NODE_SERVICE=false; mount --bind $OUTSIDE/tmp /tmp; echo mine >/tmp/large; trap 'maia node stop >/dev/null' EXIT
            maia --json verify --write /tmp --deny .env --timeout 50ms >$OUTSIDE/out || echo failed; ls -A /tmp; cat /tmp/large
            names '.verdict == "granted" and .group == "limits"'; count '.verdict == "untried"'
        }
        mkdir $OUTSIDE/tmp; unshare --mount $as_user bash -c "$(declare -f); with_own_tmp""#;
    prints(&format!("{COUNT}{script}"), "large\nmine\nfill /tmp\n1");
}

#[test]
fn a_signal_ends_it_cleanly_and_the_next_run_clears_up_after_a_kill() {
    prints(
        r#"planted() { find ~ . .. $MAIA_HOME $MAIA_HOME/run -maxdepth 1 -name '*maia-verify*' | grep -q .; }
        maia verify & eventually sh -c 'ls -d .maia-verify-*-[0-9] >/dev/null'; kill -KILL $!; wait $!; killed=$(echo .maia-verify*)
        maia verify & eventually test ! -e ${killed%% *}; kill $!; wait $!; echo $?; planted || echo clean
        refusal verify --junit absent/report.xml"#,
        "143\nclean\ninvalid_input 64",
    );
}

#[test]
fn each_promise_names_tests_that_exist() {
    // Compiled in, since the guest has no checkout.
    let page = include_str!("../../../docs/security.md");
    let listed = std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    let links = page.split("[`").filter_map(|it| it.split_once("`](../kernel-tests/tests/kernel/"));
    let found = links.inspect(|(name, _)| assert!(listed.lines().any(|it| it.starts_with(name)), "{name}"));
    assert!(found.count() > 20);
}
