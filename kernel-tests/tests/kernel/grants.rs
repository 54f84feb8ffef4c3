//! `policy admit`, and taking it back.

use maia_kernel_tests::prints;

const WIDE: &str = r#"git init -q; mkdir -p .maia/execution-profiles; file=.maia/execution-profiles/default.jsonc
    echo '{"filesystem": {"read": ["../outside"]}, "environment": {"pass": ["TOKEN"]}}' >$file; export TOKEN=passed
    use() { box sh -c 'cat "$0"; echo $TOKEN' $CANARY 2>/dev/null | xargs; echo ${PIPESTATUS[0]}; }
"#;

#[test]
fn the_refusal_names_the_command_that_admits_and_an_edit_needs_it_again() {
    prints(
        &format!(
            r#"mkdir "it's \$here"; cd "it's \$here"; ln -s $OUTSIDE ../outside; {WIDE} sed -i "s|../outside|$OUTSIDE|" $file
            step=$(maia --json session create true 2>&1 | jq -r .error.nextStep); refusal session create true
            cd /; eval "${{step#*: }} --dry-run" | tail -n +3 | sed s,$OUTSIDE,OUTSIDE,; eval "${{step#*: }} --yes" >/dev/null; cd - >/dev/null; use
            [ "$(field 'items[0].digest' project grant list)" = "$(sha256sum <$file | cut -c-64)" ] && echo digest
            maia node restart >/dev/null; use; echo >>$file; use
            maia policy admit $file --yes >/dev/null; use; field 'items | map(.revokedAt != null) | tostring' project grant list --all"#
        ),
        "policy_widens 77\n  read OUTSIDE\n  pass your variable TOKEN\nNothing has been changed.\nbreach passed\n0\ndigest\n\
         breach passed\n0\n\n125\nbreach passed\n0\n[false,true]",
    );
}

#[test]
fn a_revoked_grant_gives_nothing_even_to_a_prepared_launch_or_a_resume() {
    prints(
        &format!(
            r#"{WIDE} maia policy admit default --yes >/dev/null; ending "$(maia session create --title old true)"; use; use; use
            maia project grant revoke $file --yes >/dev/null; use; refusal session resume old; refusal project grant revoke $file --yes"#
        ),
        "stopped exit 0\nbreach passed\n0\nbreach passed\n0\nbreach passed\n0\n\n125\npolicy_widens 77\nwrong_state 64",
    );
}

#[test]
fn only_what_was_previewed_is_admitted_and_only_for_that_work_tree() {
    prints(
        &format!(
            r#"mkdir one; cd one; ln -s $OUTSIDE ../outside; {WIDE} sed -i "s|../outside|$OUTSIDE|" $file
            maia --json policy admit $file --dry-run >../preview; sed -i s/read/write/ $file; refusal policy admit --confirm-stdin <../preview
            maia policy admit $file --yes >/dev/null; cp -r . ../two; cd ../two; use"#
        ),
        "stale_preview 75\n\n125",
    );
}

#[test]
fn a_session_cannot_admit_or_redirect_a_grant() {
    prints(
        r#"git init -q; mkdir -p .maia/execution-profiles $OUTSIDE/shared/data; file=.maia/execution-profiles/default.jsonc
        echo '{"filesystem": {"write": ["../outside/shared"], "read": ["../outside/shared/data"]}}' >$file; cp $file wide.jsonc
        maia policy admit $file --yes >/dev/null
        box --env MAIA_HOME -- maia policy admit wide.jsonc --yes >/dev/null 2>&1; field 'items | length' project grant list
        rmdir $OUTSIDE/shared/data; ln -s $OUTSIDE $OUTSIDE/shared/data; refusal exec -- cat $CANARY"#,
        "1\npolicy_widens 125",
    );
}
