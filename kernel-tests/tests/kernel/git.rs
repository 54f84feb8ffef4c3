//! Git in the user's own checkout.

use maia_kernel_tests::{Confinement, User, World, in_repository};

const ORDINARY_WORK: &str = r#"set -e; exec 2>&1
    git switch -qc topic; echo 1 >f; git add f; git commit -qm one; echo 2 >>f; git commit -qam two; git tag -am note v1
    echo 3 >f; echo u >u; git stash -qu; git switch -q main; echo m >m; git add m; git commit -qm moved
    git switch -q topic; GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -qi main; git stash pop -q; git commit -qm three f
    git switch -q main; git merge -q --no-ff -m merged topic; git revert --no-edit HEAD^2 >/dev/null; git branch -qm topic a/b
    git commit -q --amend -m undone; git notes add -m n; git gc -q; git tag -d v1 >/dev/null; git branch -qD a/b
    git clone -q . /tmp/c; git -C /tmp/c commit -q --allow-empty -m far; git -C /tmp/c push -q origin HEAD:refs/heads/far
    git pull -q /tmp/c; git gc -q --prune=now; git fsck --no-dangling"#;

#[track_caller]
fn works_after(preparation: &str) {
    in_repository(
        &format!(
            r#"{preparation}; box bash -c '{ORDINARY_WORK}'; denials
            git log --first-parent --format=%s | xargs; git status --porcelain; git branch --format='%(refname:short)' | xargs
            git fsck --no-dangling 2>&1; find .git -name '*.lock' -o -name 'tmp_*'"#
        ),
        "far undone merged moved base\n?? u\nfar main",
    );
}

#[test]
fn ordinary_work_is_refused_nothing_and_leaves_a_sound_repository() {
    works_after("true");
}

#[test]
fn every_kind_of_index_works() {
    works_after("git update-index --index-version 4");
    works_after("git config core.splitIndex true");
    works_after("git config core.untrackedCache true; git config index.threads 2");
    works_after(
        "mkdir far; touch far/f; git add far; git commit -q --amend -m base; git sparse-checkout set --sparse-index near",
    );
}

#[test]
fn a_sha256_repository_works() {
    in_repository(
        r#"cd $OUTSIDE; git init -q --object-format=sha256; box sh -c 'git add .; git commit -qm one; git gc -q'; git log --format=%s"#,
        "one",
    );
}

#[test]
fn each_side_sees_the_others_commits_and_gc_at_once() {
    in_repository(
        r#"hold 'git log -1 --format=%s >/dev/null; echo b >a; git commit -qam inside; git gc -q; pause; git log --format=%s | xargs; git status -s'
        git log -1 --format=%s; echo c >a; git commit -qam outside; git gc -q --prune=now; release"#,
        "inside\noutside inside base",
    );
}

#[test]
fn two_hundred_racing_commits_lose_none() {
    in_repository(
        r#"race='for n in $(seq 100); do echo $n >$1; until git add $1 && git commit -qm "$1 $n" $1; do :; done; done 2>/dev/null'
        box bash -c "$race" _ inside & bash -c "$race" _ outside; wait
        git log --format=%s | sort -u | wc -l; git rev-list --count HEAD; git fsck --no-dangling 2>&1; find .git -name '*.lock'"#,
        "201\n201",
    );
}

#[test]
fn no_change_is_missed_and_neither_side_reads_a_file_again_for_the_other() {
    in_repository(
        r#"echo 1 >b; echo 2 >c; touch -d @9 a b c; git add .; git commit -qm more
        stale='git diff-files --name-only'
        box bash -c "$stale"'; git commit -q --allow-empty -m inside; git fsck --no-dangling; mv c b; git status --short'
        git fsck --no-dangling; git update-index --index-version 4; $stale; box $stale"#,
        "M b\n D c\nb\nc\nb\nc",
    );
}

#[test]
fn a_conflict_can_be_finished_on_either_side() {
    in_repository(
        r#"git switch -qc topic; echo t >a; git commit -qam topic; git switch -q main; echo m >a; git commit -qam main
        box git merge topic >/dev/null; echo both >a; git commit -qa --no-edit; git log -1 --format=%p | wc -w
        git reset -q --hard HEAD^; git rebase topic &>/dev/null; echo both >a
        box sh -c 'git add a; GIT_EDITOR=true git rebase --continue' &>/dev/null; git status | head -1; git log --format=%s | xargs"#,
        "2\nOn branch main\nmain topic base",
    );
}

#[test]
fn settings_are_kept_for_the_workspace_and_follow_the_hosts() {
    in_repository(
        r#"git config a.old 1; box sh -c 'git init -q --bare /tmp/r; git remote add r /tmp/r; git push -qu r HEAD; git config --unset a.old'
        git config a.new 2; box sh -c 'git rev-parse --abbrev-ref @{u}; git config --get-regexp ^a\\.'
        git remote; git config a.old; git rev-parse --symbolic --remotes"#,
        "r/main\na.new 2\n1\nr/main",
    );
}

#[test]
fn the_hosts_hooks_run_inside_and_a_sessions_own_only_there() {
    in_repository(
        r#"hook() { printf '#!/bin/sh\necho %s\n' $2 >.git/hooks/$1; chmod +x .git/hooks/$1; }; hook pre-commit hosts
        box bash -c "$(declare -f hook); hook post-commit own; git commit -q --allow-empty -m x" 2>&1; git commit -q --allow-empty -m y 2>&1"#,
        "hosts\nown\nhosts",
    );
}

#[test]
fn linked_worktrees_submodules_and_nested_repositories_are_live() {
    in_repository(
        r#"repository $OUTSIDE/s; git -c protocol.file.allow=always submodule -q add $OUTSIDE/s deep/s; git commit -qm added; repository nested
        git worktree add -q $OUTSIDE/w; commit='git commit -q --allow-empty -m'
        box sh -c "(cd deep/s; $commit sub); (cd nested; $commit nested); git commit -qam bumped; git worktree prune; git gc -q"
        (cd $OUTSIDE/w; box sh -c "$commit linked; git switch -qc other"); (cd deep/s; box $commit alone)
        for folder in . deep/s nested $OUTSIDE/w; do git -C $folder log -2 --format=%s | xargs; done"#,
        "bumped added\nalone sub\nnested base\nlinked added",
    );
}

#[test]
fn a_session_that_is_killed_in_mid_commit_leaves_no_lock() {
    for kill in
        ["pkill -KILL -x -P $(part maia-spawner) maia-keeper", "maia session stop --grace 0s $id >/dev/null"]
    {
        in_repository(
            &format!(
                r#"printf '#!/bin/sh\ntrap "" TERM; [ $1 = prepared ] && echo up && sleep 99\n' >hook
                begin 'install hook .git/hooks/reference-transaction; trap "" TERM; echo b >a; git commit -qam inside'
                locks() {{ find .git -name '*.lock' | grep -c .; }}; locks; {kill}; eventually test ! -e .git/index.lock -a ! -e .git/HEAD.lock -a ! -e .git/refs/heads/main.lock
                git fsck --no-dangling 2>&1; git commit -qam outside; git log --format=%s | xargs; locks"#
            ),
            "3\noutside base\n0",
        );
    }
}

#[test]
fn a_lock_that_a_command_leaves_is_gone_when_it_returns() {
    in_repository(
        "box touch .git/index.lock .git/config.lock && echo made; ls .git | grep -c lock; box git config a.b c; echo $?",
        "made\n0\n0",
    );
}

#[test]
fn odd_repositories_work_or_say_why_not() {
    in_repository(
        r#"git commit -q --allow-empty -m second; commit='git commit -q --allow-empty -m inside'
        git clone -q --depth 1 file://$PWD $OUTSIDE/shallow; git clone -q --bare . $OUTSIDE/bare; git init -q $OUTSIDE/empty
        for name in shallow empty; do (cd $OUTSIDE/$name; box $commit; git rev-list --count HEAD); done
        (cd $OUTSIDE/bare; box sh -c 'git tag v1; git config a.b c'; git tag; git config a.b)
        box --write $OUTSIDE/bare git push -q $OUTSIDE/bare HEAD:refs/heads/pushed; git -C $OUTSIDE/bare rev-list --count pushed
        echo junk >.git/index; box sh -c 'git status 2>/dev/null; echo $?; rm .git/index; git reset -q'; git status -s"#,
        "2\n1\nv1\n2\n128",
    );
}

#[test]
fn a_git_folder_is_read_only_where_the_policy_says_so() {
    in_repository(
        r#"git worktree add -q $OUTSIDE/w; try() { box "$@" -- git tag t 2>/dev/null; echo $?; }
        try --read .git; try --deny .git/hooks; try -x read-only; (cd $OUTSIDE/w; try -x read-only); try --write .git/hooks; git tag"#,
        "128\n128\n128\n128\n125",
    );
}

#[test]
fn without_fuse_it_is_read_only_and_says_so() {
    for user in User::all() {
        World::new(user, Confinement::Maia).assert_prints(
            r#"repository; box git tag t 2>/dev/null; git tag | wc -l; maia doctor | grep -c 'cannot commit'; maia why | grep -c /dev/fuse"#,
            if user.has_fuse() { "1\n0\n0" } else { "0\n1\n1" },
        );
    }
}

#[test]
fn a_shallow_repository_can_be_deepened() {
    in_repository(
        r#"for n in 2 3 4; do git commit -q --allow-empty -m $n; done; from=$PWD; git clone -q --depth 1 file://$PWD $OUTSIDE/s; git commit -q --allow-empty -m 5; cd $OUTSIDE/s
        box --read $from -- sh -ec 'git fetch -q --depth 1; git gc -q; git fetch -q --deepen 1; git fetch -q --unshallow'; denials
        git rev-list --count origin/main; git rev-parse --is-shallow-repository; git fsck --no-dangling 2>&1"#,
        "5\nfalse",
    );
}
