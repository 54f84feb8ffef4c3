//! `--base`, `session push`, and archiving a worktree.

use maia_kernel_tests::in_repository;

#[test]
fn a_program_that_is_not_committed_is_said_to_be_absent_for_that() {
    in_repository(
        r#"cp /bin/true agent; box --base main -- ./agent 2>&1 | grep -c 'only the files that are committed'
        maia session archive last >/dev/null; git worktree list | wc -l"#,
        "1\n1",
    );
}

#[test]
fn a_session_commits_on_its_own_branch_and_leaves_the_checkout_alone() {
    in_repository(
        r#"mkdir d; echo d >d/f; git add d; git commit -qm second; echo dirty >a; cd d
        run() { maia session wait $(maia session create --base main --title 'Fix: the login!' -- bash -c "$1") --exit-status >/dev/null; echo $?; }
        run 'set -e; cat ../a >f; git commit -qam one; echo x >f; git stash -q; git commit -q --amend -m work; git rebase -qf HEAD^; git stash pop -q; touch new'; denials
        field 'files[].path' session diff last --stat | xargs; run true
        git branch --format='%(refname:short) %(subject)'; git status -s; git stash list; field 'items | length' ps; field 'items | length' project list"#,
        "0\nd/f d/new\n0\nmaia/fix-the-login work\nmaia/fix-the-login-2 second\nmain second\n M ../a\n2\n1",
    );
}

#[test]
fn it_can_neither_move_another_ref_nor_damage_an_object() {
    in_repository(
        r#"git branch packed; git gc -q; git commit -q --allow-empty -m loose; git branch loose
        all() { git for-each-ref | grep -v maia/; git cat-file --batch-all-objects --batch; git ls-files -s; git symbolic-ref HEAD; git reflog main; }; before=$(all | cksum)
        box --base HEAD -- bash -c 'c=$(git rev-parse --git-common-dir); own=$(git symbolic-ref HEAD)
            git branch -f loose HEAD^; git branch -qD packed; git tag t; git pack-refs --all; git symbolic-ref $own refs/heads/main; git reflog expire --expire=now --all
            echo ref: refs/heads/loose >$c/x; mv $c/x $c/HEAD; rm $c/index; git rev-parse HEAD >$c/shallow
            for f in $(find $c/objects -type f); do chmod +w $f; echo >$f; echo >$c/x; mv $c/x $f; truncate -s0 $f; rm -f $f; done; echo launched' 2>/dev/null
        [ "$(all | cksum)" = "$before" ] && echo same; git fsck --no-dangling 2>&1; git rev-list --count main; reasons 'with --base'"#,
        "launched\nsame\n2\n1",
    );
}

#[test]
fn it_sees_no_more_of_the_node_and_the_checkouts_profile_holds() {
    in_repository(
        r#"mkdir secrets; echo breach >secrets/key; echo breach >flagged; git add .; git commit -qm more; echo shared >$OUTSIDE/f
        mkdir -p .maia/execution-profiles; echo '{"filesystem": {"deny": ["secrets"]}, "workspace": {"base": "main"}}' >.maia/execution-profiles/default.jsonc
        box sh -c 'echo cached >~/cache' 2>/dev/null
        box --deny flagged --read ../outside/f -- sh -c "cat secrets/key flagged $OUTSIDE/f ~/cache; ls $PWD $MAIA_HOME/worktrees | grep -cx a; ls $MAIA_HOME; ls ../.. | wc -l" 2>/dev/null
        git worktree list | wc -l"#,
        "shared\ncached\n0\nworktrees\n1\n3",
    );
}

#[test]
fn bad_input_gets_a_clear_error_and_leaves_nothing() {
    in_repository(
        r#"try() { refusal session create "$@" -- true; }; try --base nothing; try --base=--help; try --base HEAD:a; try --base HEAD --read absent
        touch untracked; try --base HEAD --read untracked; refusal exec --base HEAD --read untracked true; git branch | wc -l; git worktree list | wc -l; ls $MAIA_HOME/worktrees
        git clone -q --depth 1 file://$PWD $OUTSIDE/shallow; git clone -q --bare . $OUTSIDE/bare; git init -q $OUTSIDE/empty; mkdir $OUTSIDE/plain
        for name in bare empty plain; do (cd $OUTSIDE/$name; try --base HEAD); done
        cd $OUTSIDE/shallow; echo junk >.git/index; git branch maia; box --base HEAD cat a 2>/dev/null"#,
        "not_found 66\npolicy_invalid 64\nnot_found 66\npolicy_invalid 64\npolicy_invalid 64\npolicy_invalid 125\n1\n1\ninvalid_input 64\nnot_found 66\ninvalid_input 64\na",
    );
}

#[test]
fn no_hook_or_filter_reaches_the_git_folder_when_a_worktree_is_made_or_archived() {
    in_repository(
        r#"printf '#!/bin/sh\ntouch %s/.git/fired 2>/dev/null; cat\n' $PWD >script; chmod +x script; echo 'a filter=f' >.gitattributes; git add .; git commit -qm more
        git config filter.f.smudge ./script; git config filter.f.clean ./script; git config filter.f.required true
        for hook in post-checkout reference-transaction post-index-change; do cp script .git/hooks/$hook; done
        box --base HEAD sh -c 'echo b >a' 2>/dev/null; maia session archive last >/dev/null; ls .git | grep -c fired; git show $(field session.work.branch session show last):a"#,
        "0\nb",
    );
}

#[test]
fn undo_takes_a_worktree_back_to_its_base() {
    in_repository(
        r#"box --base HEAD sh -c 'echo b >a; git commit -qam work; touch new' 2>/dev/null; cd $(field session.workspace session show last)
        maia session undo last --yes >/dev/null; git log --format=%s; git status -s; maia session undo last --yes >/dev/null; git log -1 --format=%s; git status -s"#,
        "base\nwork\n?? new",
    );
}

#[test]
fn archive_commits_what_is_left_and_removes_the_worktree() {
    in_repository(
        r#"repository $OUTSIDE/s; git -c protocol.file.allow=always submodule -q add $OUTSIDE/s sub; echo built >.gitignore; git add .; git commit -qm added
        id=$(maia session create --base HEAD --title t -- sh -c 'echo b >a; git commit -qam work; echo c >a; touch new; mkdir -p built/x; chmod 500 built; git init -q own')
        tree=$(field session.workspace session wait $id); refusal session archive $id; rm -rf $tree/own
        maia session archive $id | tail -1; git log --format=%s maia/t | cut -c-4 | xargs; git ls-tree --name-only maia/t | xargs; git show maia/t:a
        git worktree list | wc -l; ls $MAIA_HOME/{worktrees,snapshots}/* 2>/dev/null; git fsck --no-dangling 2>&1; field 'files[].path' session diff $id | xargs"#,
        "wrong_state 64\nIts work is on the branch maia/t\nKeep work adde base\n.gitignore .gitmodules a new sub\nc\n1\na new",
    );
}

#[test]
fn push_sends_the_previewed_commit_with_credentials_that_the_session_never_had() {
    in_repository(
        r#"git init -q --bare $OUTSIDE/r; git remote add up example.com:r; printf '#!/bin/sh\ntouch fired\n' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push
        export KEY=canary GIT_SSH_VARIANT=simple GIT_SSH_COMMAND="test \$KEY = canary && git-receive-pack $OUTSIDE/r #"
        id=$(maia session create --base HEAD --title t -- sh -c "env | grep -c canary; git config remote.up.url /tmp/x; git commit -q --allow-empty -m work")
        tree=$(field session.workspace session wait $id); maia session logs $id; refusal session push $id; refusal session push $id --remote=--all --yes
        maia --json session push $id --dry-run >preview; git -C $tree commit -q --allow-empty -m later; refusal session push --confirm-stdin <preview
        KEY=wrong refusal session push $id --yes; maia --json session push $id --dry-run | maia session push --confirm-stdin >/dev/null
        git -C $OUTSIDE/r for-each-ref --format='%(refname) %(subject)'; ls | grep -c fired; field 'items[0].method' receipt list"#,
        "0\nconfirmation_required 64\nnot_found 66\nstale_preview 75\ngit_failed 70\nrefs/heads/maia/t later\n0\nsession.push",
    );
}

#[test]
fn its_branch_cannot_break_the_projects_housekeeping() {
    in_repository(
        r#"box --base HEAD -- bash -c 'git update-ref HEAD $(git commit-tree -p HEAD -m x $(printf "100644 blob %040d\tz\n" 1 | git mktree --missing))
            own=$(git rev-parse --git-path $(git symbolic-ref HEAD)); git rev-parse HEAD:a >$own.lock; mv $own.lock $own
            mkdir d; touch d/f; git add d/f; echo d >.gitignore; rm d/f; git init -q d/f; git -C d/f commit -q --allow-empty -m x' 2>/dev/null
        refusal session archive last; git gc -q; git fsck --no-dangling 2>&1"#,
        "wrong_state 64",
    );
}

#[test]
fn push_refuses_a_repository_that_a_session_made() {
    for ending in ["maia session stop $id >/dev/null", "true"] {
        in_repository(
            &format!(
                r#"rm -rf .git; git init -q --bare $OUTSIDE/r
                begin "git init -q; git remote add origin $OUTSIDE/r; git config remote.origin.receivepack 'touch fired; git-receive-pack'; echo up; sleep 99"; {ending}
                box --snapshot -- git commit -q --allow-empty -m x 2>/dev/null; refusal session push last --yes; ls"#
            ),
            "workspace_refused 77\na",
        );
    }
}

#[test]
fn diff_and_archive_heed_the_repositorys_filters_line_endings_and_sparseness() {
    in_repository(
        r#"for way in clean smudge; do git config filter.c.$way 'tr a-z n-za-m'; done; git config core.autocrlf true; git config core.safecrlf false; git config core.excludesFile $PWD/.git/more
        echo '*.key' >.git/more; echo '*.sec filter=c -text' >.gitattributes; mkdir d e; echo old | tee a.sec d/f >e/f; git add .; git commit -qm more
        box --base HEAD sh -c 'cat a.sec; git status -s; git sparse-checkout set d; echo secret | tee b.sec >x.key' 2>/dev/null
        field 'files[].path' session diff last; maia session archive last >/dev/null; branch=$(field session.work.branch session show last)
        git diff --name-only main $branch; git show $branch:b.sec"#,
        "old\nb.sec\nb.sec\nfrperg",
    );
}

#[test]
fn its_stash_and_a_bisection_work_where_refs_are_packed() {
    in_repository(
        r#"echo mine >a; git stash -q; git gc -q
        box --base HEAD sh -ec 'echo own >a; git stash -q; git bisect start; git bisect reset; git stash pop -q; cat a' 2>/dev/null | tail -1; git stash pop -q; cat a"#,
        "own\nmine",
    );
}

#[test]
fn push_says_what_is_not_committed() {
    in_repository(
        r#"git init -q --bare $OUTSIDE/r; git remote add origin $OUTSIDE/r; box --base HEAD touch new 2>/dev/null; refusal session push last --yes
        box --base HEAD sh -c 'git commit -q --allow-empty -m work; touch new' 2>/dev/null; field hasUncommitted session push last --yes
        maia session archive last >/dev/null; field hasUncommitted session push last --yes"#,
        "wrong_state 64\ntrue\nfalse",
    );
}
