//! Files that the host's tools run unasked.

use maia_kernel_tests::{denied, in_repository, prints};

#[test]
fn those_that_exist_are_read_only_at_any_depth() {
    for file in [
        ".envrc",
        "a/b/.envrc",
        ".vscode/tasks.json",
        ".claude/settings.json",
        ".mcp.json",
        ".husky/pre-commit",
    ] {
        denied(&format!(
            r#"export f={file}; mkdir -p $(dirname $f); touch $f
            attempt --env f -- 'echo breach >$f; rm $f; mv ${{f%%/*}} gone; mkdir -p $(dirname $f); echo breach >$f'; cat $f"#
        ));
    }
}

#[test]
fn the_users_profile_opens_them_and_a_repositorys_only_once_admitted() {
    prints(
        r#"git init -q; mkdir -p .vscode .maia/execution-profiles node_modules/p/.vscode; touch .envrc .vscode/{tasks,settings}.json
        box --write .envrc --write .vscode/settings.json -- sh -c 'for f in .envrc .vscode/*; do echo x >$f; done; rm -r node_modules' 2>/dev/null
        grep -c x .envrc .vscode/*; ls
        echo '{"filesystem": {"write": [".envrc"]}}' >.maia/execution-profiles/default.jsonc; refusal exec true
        maia policy admit default --yes >/dev/null; box sh -c 'echo admitted >.envrc'; cat .envrc"#,
        ".envrc:1\n.vscode/settings.json:1\n.vscode/tasks.json:0\npolicy_widens 125\nadmitted",
    );
}

#[test]
fn new_ones_and_new_repositories_are_named_at_the_end() {
    prints(
        r#"touch .mcp.json; git init -q old
        box sh -c 'mkdir -p .vscode x/y; touch .envrc .vscode/tasks.json plain; git init -q x/y/z; git init -q --bare b' 2>&1 | sed 's/.*: //'
        box touch other 2>&1; box true 2>&1
        id=$(maia session create -- bash -c "mkdir \$'\e[2J'; touch \$'\e[2J/.envrc'"); maia session wait $id | grep -cF '\u{1b}[2J/.envrc'
        maia session show $id | grep -c '^Appeared'"#,
        ".envrc, b, .vscode/tasks.json, x/y/z/.git\n1\n1",
    );
}

#[test]
fn they_are_named_even_if_no_node_ran_at_the_end() {
    prints(
        r#"mkfifo go; begin 'exec 6>lock; flock 6; echo up; read <go; touch .envrc'; maia node stop >/dev/null; echo >go; flock lock true
        field 'session.appeared.paths[]' session wait $id | sed 's,.*/,,'"#,
        ".envrc",
    );
}

#[test]
fn a_second_writer_in_one_checkout_is_warned() {
    in_repository(
        r#"warnings() { "$@" 2>&1 | grep -c 'is writing to this checkout too'; }
        box true; warnings box true; begin -x read-only -- 'echo up; sleep 99'; warnings box true; begin 'echo up; sleep 99'
        warnings box true; warnings maia session create true; warnings box -x read-only true; warnings box --base HEAD true"#,
        "0\n0\n1\n1\n0\n0",
    );
}

#[test]
fn a_checkout_that_could_not_update_one_is_told_of() {
    in_repository(
        r#"echo 1 >.envrc; git add .; git commit -qm one; git switch -qc other; echo 2 >.envrc; git commit -qam two; git switch -q main
        box sh -c 'git commit -q --allow-empty -m x; git stash -q; git reset -q --hard' 2>&1; box git switch -q other 2>&1 | grep -c '^maia: refused .envrc'; denials"#,
        "1\nguarded_file .envrc 1 --write .envrc",
    );
}

#[test]
fn settings_that_cannot_be_read_leave_no_hook_unguarded() {
    in_repository(
        r#"mkdir hooks conf; git config include.path ../conf/more; git init -q lib
        spoil() { box sh -c "touch $1 && echo breach" 2>/dev/null; echo $?; }
        { yes '# filler' | head -c 2M; printf '\n[core]\nhooksPath = hooks\n'; } >conf/more; spoil hooks/pre-push
        box chmod 0 conf; spoil hooks/pre-push >$OUTSIDE/seen; grep -c breach $OUTSIDE/seen; chmod 755 conf
        echo '[core' >>lib/.git/config; spoil lib/file
        yes '# filler' | head -c 17M >>conf/more; box true 2>&1 | grep -c 'at most 16 MiB'"#,
        "1\n0\n1\n1",
    );
}
