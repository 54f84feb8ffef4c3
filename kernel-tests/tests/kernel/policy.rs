//! The policy commands and flags, through the whole chain. The compiler's own tests have the detail.

use maia_kernel_tests::prints;

#[test]
fn a_wrong_profile_gives_every_error_and_starts_nothing() {
    prints(
        r#"printf '{\n"filesytem": {},\n"limits": {"memory": "lots"},\n"connection": {}\n}' >"$OUTSIDE/p.jsonc"
        box -x "$OUTSIDE/p.jsonc" -- touch ran 2>"$OUTSIDE/err"; echo $?; ls
        grep -o -e 'p.jsonc:[0-9]' -e 'did you mean.*' "$OUTSIDE/err"
        maia --json policy check "$OUTSIDE/p.jsonc" 2>&1 | json 'len(it["error"]["diagnostics"])'; echo ${PIPESTATUS[0]}"#,
        "125\np.jsonc:2\ndid you mean \"filesystem\"?\np.jsonc:3\np.jsonc:4\n3\n64",
    );
}

#[test]
fn a_profiles_text_cannot_drive_the_terminal() {
    prints(
        r#"printf '{"\\u001b]0;x\\u0007": "\x1b[2J"}' >$'\e.jsonc'; maia policy check ./*.jsonc 2>&1 | grep -c $'\e'"#,
        "0",
    );
}

#[test]
fn init_writes_profiles_that_are_listed_valid_and_never_overwritten() {
    prints(
        r#"maia policy init >/dev/null; maia policy init mine >/dev/null; maia policy init mine; echo $?
        maia policy list | awk '{print $1}' | xargs; maia policy check mine
        box -x mine -- grep -c extends .maia/execution-profiles/default.jsonc"#,
        "64\nNAME workspace-write read-only online mine default\nNo errors in mine\n1",
    );
}

#[test]
fn explain_names_the_rule_and_its_line() {
    prints(
        r#"mkdir -p .maia/execution-profiles; printf '{"filesystem": {\n"deny": ["key"]}}' >.maia/execution-profiles/default.jsonc
        maia policy explain read key/a | sed "s|$PWD/||"; maia policy show | grep -c 'deny .*/key'; ls"#,
        "denied: read key/a\n  rule: deny key\n  from: .maia/execution-profiles/default.jsonc:2\n1",
    );
}

#[test]
fn a_change_on_the_host_applies_to_the_very_next_launch() {
    prints(
        r#"echo shown >file; profile=$OUTSIDE/p.jsonc; echo '{"environment": {"pass": ["V"]}}' >$profile
        try() { box -x $profile -- sh -c 'echo $V $(cat file) $(ls ~/.nvm)' 2>/dev/null; }
        V=1 try; V=1 try; V=2 try; mkdir -p ~/.nvm/new; V=2 try
        echo '{"filesystem": {"deny": ["file"]}}' >$profile; V=2 try"#,
        "1 shown\n1 shown\n2 shown\n2 shown new\nnew",
    );
}

#[test]
fn the_ceiling_bounds_flags() {
    prints(
        r#"mkdir "$MAIA_HOME"; echo '{"ceiling": {"extends": "read-only", "limits": {"memory": "1g"}}}' >"$MAIA_HOME/config.jsonc"
        for flags in "--read $OUTSIDE" '--memory 2g' --no-limits; do
            maia --json exec $flags -- true 2>&1 | json 'it["error"]["code"]'
        done
        box sh -c 'touch file || echo read-only'
        echo '{"celing": 1}' >"$MAIA_HOME/config.jsonc"; maia --json node restart 2>&1 | json 'it["error"]["code"]'"#,
        "ceiling_exceeded\nceiling_exceeded\nceiling_exceeded\nread-only\nconfiguration_invalid",
    );
}

#[test]
fn folders_that_hold_too_much_are_refused_as_a_workspace() {
    prints(
        "box true; for folder in ~ / .. /tmp $MAIA_HOME; do (cd $folder; box echo started; echo $?); done | uniq",
        "125",
    );
}

#[test]
fn the_whole_host_can_be_granted_for_reading() {
    prints(
        r#"box --read / -- sh -c 'ls -d /var/lib; touch /var/tmp/made-by-maia-test || echo read-only'"#,
        "/var/lib\nread-only",
    );
}

#[test]
fn usage_errors_have_their_own_statuses() {
    prints(
        r#"maia | grep -c '^  maia'; maia nonsense; echo $?; maia exec --nonsense -- true; echo $?; maia exec; echo $?
        maia --json nonsense 2>&1 | json 'it["ok"], it["error"]["code"]'; box --net example.com/ -- true; echo $?"#,
        "5\n64\n125\n125\nFalse invalid_input\n125",
    );
}
