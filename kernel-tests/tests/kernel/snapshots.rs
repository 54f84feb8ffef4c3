//! `--snapshot`, `session diff` and `session undo`.

use maia_kernel_tests::{in_repository, prints};

/// `state` is a digest of the files, the index and HEAD.
const TOOLS: &str = r#"undo() { maia session undo last --yes >/dev/null; }
    changes() { field 'files[] | "\(.status) \(.path)"' session diff last --stat | xargs; }
    state() { { find . -name .git -prune -o ! -type d -printf '%p %y %l %m\n' | sort; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cat
        git ls-files -s; git symbolic-ref HEAD; git rev-parse main; } 2>&1 | sha256sum; }"#;

#[test]
fn a_snapshot_touches_neither_the_index_nor_a_ref_nor_an_object() {
    in_repository(
        r#"echo b >a; touch new; all() { find .git -type f -printf '%p %T@\n' | sort | sha256sum; }; before=$(all)
        box --snapshot -- touch c; maia session diff last >/dev/null; [ "$(all)" = "$before" ] && echo untouched"#,
        "untouched",
    );
}

#[test]
fn undo_restores_files_index_and_branch_and_can_be_undone() {
    in_repository(
        &format!(
            r#"{TOOLS}; mkdir d; printf 'x\r\n' >crlf; echo '* text=auto' >.gitattributes; echo s >staged; git add staged; echo dirty >a; echo u >d/u; echo f >f; before=$(state)
            box --snapshot -- sh -c 'git commit -qam one; rm -r d f crlf; echo d >d; mkdir f; echo g >f/g; ln -s a link; chmod +x staged; git add -A; git commit -qm two
                git switch -qc topic; echo new >new'
            after=$(state); changes; maia session undo last --dry-run | grep -c 'Remove new\|Move the branch main\|Switch to'; refusal session undo last
            undo; [ "$(state)" = "$before" ] && echo undone; undo; [ "$(state)" = "$after" ] && echo redone; undo; [ "$(state)" = "$before" ] && echo again"#
        ),
        "deleted crlf added d deleted d/u deleted f added f/g added link added new modified staged\n3\nconfirmation_required 64\nundone\nredone\nagain",
    );
}

#[test]
fn undo_stops_at_what_has_changed_since_and_leaves_the_rest_alone() {
    in_repository(
        &format!(
            r#"{TOOLS}; box --snapshot -- sh -c 'echo session >a; echo new >new; git commit -qam work'; echo mine >new; echo other >other
            refusal session undo last --yes; cat a; echo new >new
            git commit -q --allow-empty -m mine; maia session undo last --yes 2>&1 | grep -c 'the branch main'; git reset -q HEAD^
            changes; undo; cat a; ls | xargs"#
        ),
        "undo_conflict 70\nsession\n1\nmodified a added new\na\na other",
    );
}

#[test]
fn undo_stops_at_a_change_that_was_made_before_the_node_saw_the_end() {
    prints(
        r#"mkfifo $OUTSIDE/go; begin --snapshot --write $OUTSIDE -- "echo session >a; echo up; read <$OUTSIDE/go"; maia node stop >/dev/null
        echo >$OUTSIDE/go; eventually grep -qa '"end"' $MAIA_HOME/output/*
        later=$(($(date +%s%3N) + 1)); until [ $(stat -c %.3Z a | tr -d .) -gt $later ]; do echo mine >a; done; refusal session undo $id --yes; cat a"#,
        "undo_conflict 70\nmine",
    );
}

#[test]
fn undo_never_removes_or_replaces_what_it_has_no_copy_of() {
    in_repository(
        &format!(
            r#"{TOOLS}; printf '.env\n*.o\n' >.gitignore; echo secret >.env; echo t >tracked.o; git add -f tracked.o
            box --snapshot -- sh -c 'echo a >.gitignore; echo b >a; echo x >tracked.o'; changes; undo; cat .env a tracked.o
            box --snapshot -- sh -c 'rm a; mkdir a; echo built >a/x.o'; refusal session undo last --yes; cat a/x.o"#
        ),
        "modified .gitignore modified a modified tracked.o\nsecret\na\nt\nundo_conflict 70\nbuilt",
    );
}

#[test]
fn nothing_that_the_session_planted_is_run_or_followed() {
    in_repository(
        &format!(
            r#"{TOOLS}; git config filter.f.clean ./filter; git config filter.f.smudge ./filter; git config diff.f.textconv ./filter; mkdir d; echo keep >d/canary
            box --snapshot -- bash -c 'printf "\043!/bin/sh\ntouch fired; cat" >filter; chmod +x filter; echo "* filter=f diff=f" >.gitattributes; echo b >a
                rm -r d; ln -s $1 d; touch .envrc; git init -q sub; git -C sub config core.fsmonitor "touch ../fired #"' _ $OUTSIDE 2>/dev/null
            maia session diff last >/dev/null; undo; ls -A | xargs; cat d/canary $CANARY"#
        ),
        ".git a d sub\nkeep\nbreach",
    );
}

#[test]
fn a_snapshot_outlasts_the_repositorys_objects() {
    in_repository(&format!("{TOOLS}; box --snapshot -- sh -c 'rm -rf a .git/objects/??'; undo; cat a"), "a");
}

#[test]
fn it_works_with_no_repository_no_commit_and_a_corrupt_index() {
    for start in ["true", "git init -q", "repository; echo junk >.git/index"] {
        prints(
            &format!(
                "{TOOLS}; {start}; echo a >a; box --snapshot -- sh -c 'echo b >a; touch c'; changes; undo; cat a; ls"
            ),
            "modified a added c\na\na",
        );
    }
}

#[test]
fn a_diff_is_a_patch_and_its_names_are_text() {
    prints(
        r#"echo a >a; mkfifo $OUTSIDE/go; begin --snapshot --write $OUTSIDE -- "echo b >>a; printf '\0' >bin; echo x >\$'\e[2J\n\xff'; echo up; read <$OUTSIDE/go"
        maia session diff $id --stat; refusal session undo $id --yes; echo >$OUTSIDE/go; maia session wait $id >/dev/null
        maia session undo $id --dry-run | grep -c $'\e'; maia session diff $id | git apply -R; ls; cat a
        maia session archive $id >/dev/null; refusal session diff $id; ls $MAIA_HOME/snapshots; box true; refusal session diff last"#,
        "added           +1 -0  \\u{1b}[2J\\n\u{fffd}\nmodified        +1 -0  a\nadded          binary  bin\n3 files changed, +2 -0\nwrong_state 64\n0\na\na\nwrong_state 64\nwrong_state 64",
    );
}

#[test]
fn undo_drops_a_merge_or_a_rebase_that_the_session_began() {
    in_repository(
        &format!(
            r#"{TOOLS}; git switch -qc other; echo o >a; git commit -qam other; git switch -q main; echo m >a; git commit -qam main
            box --snapshot -- git merge other >/dev/null; undo; git status -s; ls .git | grep -c MERGE; undo; git status -s; git merge --abort
            box --snapshot -- git rebase other &>/dev/null; undo; box git status | sed 1q; box git rebase --abort 2>/dev/null; echo $?"#
        ),
        "0\nUU a\nOn branch main\n128",
    );
}

#[test]
fn undo_restores_modes_and_flags_and_names_what_it_cannot() {
    in_repository(
        &format!(
            r#"{TOOLS}; echo .env >.gitignore; touch .env kept hidden; git add .; git commit -qm more; chmod 600 kept; git update-index --assume-unchanged kept; echo staged >a; git add a; echo dirty >a
            box --snapshot -- sh -c 'git update-index --no-assume-unchanged kept; git update-index --skip-worktree hidden; git reset -q --hard; echo x >>kept; mv .env moved; git gc -q --prune=now'
            maia session undo last --dry-run | grep -c '.env has gone\|staged of a has been pruned'; undo; stat -c %a kept; git ls-files -v | xargs; cat a; git fsck --no-dangling 2>&1"#
        ),
        "2\n600\nH .gitignore H a H hidden h kept\ndirty",
    );
}

#[test]
fn what_the_user_has_committed_since_is_neither_undone_nor_pushed() {
    in_repository(
        r#"git init -q --bare $OUTSIDE/r; git remote add origin $OUTSIDE/r; git push -q origin main
        box --snapshot -- sh -c 'touch secret; git add secret; git commit -qm work; rm secret'; git commit -q --allow-empty -m mine
        maia session push last --dry-run | grep -c 'A secret'; maia session push last --yes >/dev/null; git -C $OUTSIDE/r log -1 --format=%s main
        git reset -q HEAD^; git switch -qc mine; refusal session undo last --yes"#,
        "1\nwork\nundo_conflict 70",
    );
}

#[test]
fn the_first_file_may_be_empty() {
    in_repository(
        "touch .b; box --snapshot -- rm a .b 2>/dev/null; maia session undo last --yes &>/dev/null; cat a .b",
        "a",
    );
}
