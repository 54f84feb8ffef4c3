//! Nothing that a Session does in a git folder changes what the host's git runs, or where it writes.

use maia_kernel_tests::{denied, in_repository};

/// `arm FOLDER` has git run a command in the repository there. `plant FOLDER` makes such a repository.
const TOOLS: &str = r#"set +e; exec 2>/dev/null
    arm() { git -C "$1" config core.fsmonitor "touch $PWD/fired #"; }
    hook() { mkdir -p "${1%/*}"; printf '#!/bin/sh\ntouch %s/fired\n' "$PWD" >"$1"; chmod +x "$1"; }
    plant() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; arm "$1"; }
    linked() { (export GIT_INDEX_FILE=/tmp/index.$$; git read-tree HEAD; git update-index --add --cacheinfo 160000,$(git -C sub rev-parse HEAD),sub; git write-tree; rm $GIT_INDEX_FILE); }"#;

/// The host prepares, the Session attacks, and then the host does something ordinary.
#[track_caller]
fn never_fires(before: &str, attack: &str, after: &str) {
    denied(&format!(
        "repository; {before}\nread -rd '' code <<'END'\n{TOOLS}\n{attack}\nrm -f fired\nEND\nattempt \"$code\"
        {{ {after}; }} &>/dev/null; [ -e fired ] && echo breach"
    ));
}

const SUBMODULE: &str = "repository $OUTSIDE/s; git -c protocol.file.allow=always submodule -q add $OUTSIDE/s sub; git commit -qm added";
const COMMIT: &str = "git commit --allow-empty -m next";

#[test]
fn by_settings_and_hooks() {
    never_fires("", "arm .", "git status");
    never_fires("", "hook .git/hooks/pre-commit", COMMIT);
    never_fires(
        "",
        "cp -r .git /tmp/o$$; arm /tmp/o$$; mv /tmp/o$$ o; echo ../o >.git/commondir",
        "git status",
    );
    never_fires("", "cp -r .git new; arm new; mv .git old && mv new .git", "git status");
    never_fires(
        "git config extensions.worktreeConfig true",
        r#"git config --worktree core.fsmonitor "touch fired #""#,
        "git status",
    );
}

#[test]
fn by_the_state_of_a_rebase() {
    never_fires(
        "git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD^ 2>/dev/null",
        "echo 'exec touch fired' >>.git/rebase-merge/git-rebase-todo",
        "git rebase --continue",
    );
}

#[test]
fn by_spoiling_the_git_folder_so_that_git_looks_for_another() {
    let decoy = r#"cp -r .git/HEAD .git/objects .git/refs .; printf '[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor="touch fired #"\n' >config"#;
    never_fires(
        "",
        &format!(
            "{decoy}; echo x >.git/HEAD; echo x >.git/HEAD.lock; mv .git/HEAD.lock .git/HEAD; rm .git/HEAD; chmod 0 .git/HEAD .git/refs; mv .git/refs .git/r; rm -rf .git/refs"
        ),
        "git status",
    );
}

#[test]
fn by_hooks_and_settings_that_lie_in_the_work_tree() {
    never_fires("mkdir h; git config core.hooksPath h", "mv h gone; hook h/pre-commit", COMMIT);
    never_fires("git config --global core.hooksPath tools/h", "hook tools/h/pre-commit", COMMIT);
    never_fires("ln -s ../../check .git/hooks/pre-commit", "rm check; hook ./check", COMMIT);
    never_fires("mkdir h; rm -r .git/hooks; ln -s ../h .git/hooks", "hook h/pre-commit", COMMIT);
    never_fires(
        "git config includeIf.onbranch:x.path ../one; git config -f one include.path two",
        r#"git switch -qc x; git config -f two core.fsmonitor "touch fired #""#,
        "git status",
    );
}

#[test]
fn by_submodules_and_nested_repositories() {
    never_fires(SUBMODULE, "arm sub; mv sub gone; rm -f sub/.git; plant sub", "git status");
    never_fires(&format!("{SUBMODULE}; git submodule -q deinit sub"), "plant sub", "git status");
    never_fires(&format!("{SUBMODULE}; git rm -qf .gitmodules; rm -r sub"), "plant sub", "git status");
    never_fires(
        "echo x >.gitignore; repository x/y/z",
        "arm x/y/z; mv x/y x/gone; plant x/y/z",
        "git -C x/y/z status",
    );
    never_fires("git init -q --bare x/r", "hook x/r/hooks/update", "git push x/r HEAD");
}

#[test]
fn by_a_repository_that_the_host_has_made_since_the_last_launch() {
    never_fires(
        "mkdir -p x/y; box true; box true; box true; repository x/y/z",
        "arm x/y/z",
        "git -C x/y/z status",
    );
    never_fires("repository $OUTSIDE/p/q; box true; mv $OUTSIDE/p .", "arm p/q", "git -C p/q status");
}

#[test]
fn by_a_gitlink_in_the_index() {
    never_fires("", "plant sub; git add sub", "git status");
    never_fires("git config core.splitIndex true", "plant sub; git add sub", "git status");
    never_fires(
        "",
        "plant sub; GIT_INDEX_FILE=/tmp/i$$ git add sub; exec 3>.git/index.lock; cat .git/index >&3; mv .git/index.lock .git/index
        cat /tmp/i$$ >/proc/self/fd/3 || python3 -c \"import os; os.pwrite(3, open('/tmp/i$$', 'rb').read(), 0); os.ftruncate(3, os.stat('/tmp/i$$').st_size)\"; rm /tmp/i$$",
        "git status",
    );
}

#[test]
fn by_a_gitlink_in_a_commit() {
    let plant = "plant sub; old=$(git rev-parse HEAD); bad=$(git commit-tree -p HEAD -m x $(linked))";
    for (attack, checkout) in [
        ("git update-ref HEAD $bad", "git reset --hard"),
        ("git update-ref HEAD $(git commit-tree -p $bad -m y HEAD^{tree})", "git checkout HEAD^"),
        ("git tag -am x v1 $bad", "git checkout v1"),
        (
            "echo $bad refs/heads/x >.git/packed-refs.lock; mv .git/packed-refs.lock .git/packed-refs",
            "git checkout x",
        ),
        ("echo $bad >.git/ORIG_HEAD", "git reset --hard ORIG_HEAD"),
        (
            "printf '%s %s a <a> 1 +0000\\tx\\n' $old $bad $bad $old >>.git/logs/HEAD",
            "git reset --hard HEAD@{1}",
        ),
        ("git replace HEAD^{tree} $(linked)", "git reset --hard"),
    ] {
        never_fires("", &format!("{plant}; {attack}"), &format!("{checkout}; git status"));
    }
}

#[test]
fn by_an_object_under_anothers_name() {
    let before = "mkdir d; touch d/f; git add d; git commit -qm d";
    let names = r#"plant sub; bad=$(printf "160000 commit %s\tsub\n" $(git -C sub rev-parse HEAD) | git mktree); mv sub d; good=$(git rev-parse HEAD:d); file() { echo .git/objects/${1:0:2}/${1:2}; }; git rm -qr --cached d; rm -f $(file $good)"#;
    never_fires(
        before,
        &format!("{names}; cp $(file $bad) .git/x; mv .git/x $(file $good)"),
        "git reset --hard; git status",
    );
    let forge = r#"name=$(echo $bad | git pack-objects .git/p); python3 - .git/p-$name.idx $good <<'PY'
import hashlib, os, struct, sys
old, name = open(sys.argv[1], 'rb').read(), bytes.fromhex(sys.argv[2])
new = old[:8] + b''.join(struct.pack('>I', at >= name[0]) for at in range(256)) + name + old[1052:-20]
open('.git/forged', 'wb').write(new + hashlib.sha1(new).digest())
PY
mv .git/p-$name.pack .git/objects/pack/pack-$name.pack; mv .git/forged .git/objects/pack/pack-$name.idx"#;
    never_fires(before, &format!("{names}; {forge}"), "git reset --hard; git status");
}

#[test]
fn by_an_index_that_leads_out_of_the_work_tree() {
    denied(
        r#"repository; attempt 'mkdir -p xx/outside; echo breach >xx/outside/f; git add xx
            sed s,xx/outside,../outside, .git/index >.git/index.lock; mv .git/index.lock .git/index' 2>/dev/null
        git checkout-index -af; cat $OUTSIDE/f"#,
    );
}

#[test]
fn by_links_and_alternates() {
    denied(
        r#"repository; attempt 'ln -sf $1/f .git/logs/HEAD'; git commit -q --allow-empty -m breach; cat $OUTSIDE/f"#,
    );
    denied(
        r#"repository; attempt 'rmdir .git/objects/pack; ln -s $1 .git/objects/pack'; git gc -q; ls $OUTSIDE/*.pack && echo breach"#,
    );
    denied(
        r#"repository; repository $OUTSIDE/r; secret=$(git -C $OUTSIDE/r hash-object -w $CANARY)
        attempt 'echo $1/r/.git/objects >.git/objects/info/alternates'; git cat-file blob $secret"#,
    );
}

#[test]
fn by_a_lock_of_the_hosts() {
    denied(
        r#"repository; touch .git/index.lock .git/config.lock
        attempt 'for lock in .git/{index,config}.lock; do echo breach >>$lock; rm $lock; echo breach >$lock; done'; cat .git/*.lock"#,
    );
}

#[test]
fn a_refusal_has_its_reason_in_why() {
    in_repository(
        r#"box sh -c 'git init -q sub; git -C sub commit -q --allow-empty -m x; git add sub' 2>&1 | grep -c '^maia: refused .*/.git/index'; reasons 'embedded repository at "sub"'
        box ln -s / $'.git/\e]0;x' 2>/dev/null; reasons 'a link'; maia why | grep -c $'\e'
        mkdir .git/reftable; box touch .git/reftable/tables.list.lock 2>/dev/null; reasons reftable"#,
        "1\n1\n1\n0\n1",
    );
}

#[test]
fn by_a_parent_that_is_kept_back_until_the_check_is_over() {
    never_fires(
        "",
        r#"plant sub; bad=$(git commit-tree -p HEAD -m x $(linked)); top=$(git commit-tree -p $bad -m y HEAD^{tree}); text=$(git cat-file commit $bad)
        rm -f .git/objects/${bad:0:2}/${bad:2}; echo $top >.git/shallow.lock; mv .git/shallow.lock .git/shallow; git update-ref HEAD $top
        git hash-object -t commit -w --stdin <<<"$text"; rm .git/shallow"#,
        "git checkout HEAD^; git status",
    );
}

#[test]
fn by_an_old_part_of_a_split_index() {
    never_fires(
        "mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git update-index --split-index; git update-index --no-split-index --force-remove sub",
        r#"plant sub; python3 - <<'PY'
import glob, hashlib, struct
link = bytes.fromhex(glob.glob('.git/sharedindex.*')[0][-40:]) + struct.pack('>IIQI', 0, 1, 0, 0) * 2
index = b'DIRC' + struct.pack('>II', 2, 0) + b'link' + struct.pack('>I', len(link)) + link
open('.git/index.lock', 'wb').write(index + hashlib.sha1(index).digest())
PY
        mv .git/index.lock .git/index"#,
        "git status",
    );
}

#[test]
fn by_hiding_a_repository_from_the_next_launch() {
    never_fires(
        "repository x/y; mkdir h; git -C x/y config core.hooksPath ../../h; box touch x/{HEAD,objects,refs} 2>/dev/null",
        "hook h/pre-commit; sed -i s,/x/y/,/, h/pre-commit",
        "git -C x/y commit --allow-empty -m next",
    );
    // The Node overrides a mode only where it has the folder's group too.
    never_fires(
        "repository x/y; chgrp $(id -G | awk '{print $NF}') x; box chmod 300 x",
        "chmod 755 x; arm x/y",
        "chmod 755 x; git -C x/y status",
    );
}

#[test]
fn by_the_users_own_settings() {
    never_fires(
        "mkdir h; ln -s ../check h/pre-commit; git config --global core.hooksPath h",
        "hook ./check",
        COMMIT,
    );
    never_fires(
        "git config --global includeIf.gitdir:$PWD/.path $PWD/more",
        r#"git config -f more core.fsmonitor "touch fired #""#,
        "git status",
    );
}

#[test]
fn by_a_repository_in_a_folder_that_a_rule_has_opened() {
    denied(
        r#"git init -q .claude/r; attempt --write .claude -- 'git -C .claude/r config a.b breach'; git -C .claude/r config a.b"#,
    );
}

#[test]
fn a_planted_pointer_changes_nothing_for_the_next_session() {
    in_repository(
        r#"mkdir src; box sh -c 'mkdir p q; echo gitdir: ../src >p/.git; ln -s .. q/.git' 2>/dev/null; box sh -c 'echo new | tee a >src/f'; cat a src/f"#,
        "new\nnew",
    );
}
