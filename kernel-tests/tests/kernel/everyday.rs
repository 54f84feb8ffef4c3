//! Ordinary work gives the same result inside as outside.

use maia_kernel_tests::{as_bare, prints};

#[test]
fn arguments_variables_and_folders_are_bytes() {
    as_bare(
        r#"mkdir $'odd \xff [x]'; cd odd*; export V=$'\xfe='
        box --env V -- sh -c 'printf "%s|" "$@" "$V" "${PWD##*/}"' _ $'\xff\n' '' --json | od -An -c | tr -d ' \n'"#,
        r"377\n||--json|376=|odd377[x]|",
    );
}

#[test]
fn a_long_argument_list_arrives_whole() {
    as_bare("box sh -c 'echo $#' _ $(seq 100000)", "100000");
}

#[test]
fn the_exit_status_is_the_commands() {
    as_bare(
        r#"touch plain; printf '#!/no/such/shell\n' >orphan; echo 'exit 9' >bare; chmod +x orphan bare
        for command in true false ./bare ./plain /tmp missing ./missing ./orphan; do box $command; printf '%s ' $?; done
        box sh -c 'kill -KILL $$'; echo $?"#,
        "0 1 9 126 126 127 127 127 137",
    );
}

#[test]
fn signals_reach_the_command() {
    as_bare(
        r#"for name in TERM HUP USR1 RTMIN; do
            hold "trap 'echo $name; exit 3' $name; echo paused; while :; do read -t 0.05; done"
            kill -$name $held; cat <&7; wait $held; echo $?
        done"#,
        "TERM\n3\nHUP\n3\nUSR1\n3\nRTMIN\n3",
    );
}

#[test]
fn the_umask_limits_and_ignored_signals_are_the_callers_and_not_the_nodes() {
    as_bare(
        r#"(umask 077; ulimit -Sn 100; trap '' USR2; box true)
        umask 027; ulimit -Sn 200; trap '' HUP
        report='umask; ulimit -n; grep -E "SigIgn|SigBlk" /proc/self/status | grep -o ".......$"'
        [ "$(box bash -c "$report")" = "$(bash -c "$report")" ] && echo same"#,
        "same",
    );
}

#[test]
fn files_can_be_moved_and_linked_and_belong_to_the_workspaces_owner() {
    as_bare(
        r#"mkdir -p a/deep b; touch a/f a/deep/hidden
        box --deny a/deep/hidden -- python3 -c 'import os; os.rename("a/f", "b/f"); os.link("b/f", "a/deep/g"); os.mkdir("c")'
        stat -c %u:%g . b/f a/deep/g c | uniq | wc -l"#,
        "1",
    );
}

#[test]
fn the_user_has_a_name_and_a_home() {
    prints(
        r#"box python3 -c '
import grp, os, pwd
print(pwd.getpwuid(os.getuid()).pw_name == os.environ["USER"], bool(grp.getgrgid(os.getgid())), os.access(os.environ["HOME"], os.W_OK))'"#,
        "True True True",
    );
}

#[test]
fn servers_sockets_threads_pools_and_terminals_work() {
    as_bare(
        r#"box python3 -c '
import asyncio, multiprocessing, os, socket
with socket.create_server(("localhost", 0)) as server: socket.create_connection(("localhost", server.getsockname()[1]))
for path in ("here.sock", f"/tmp/{os.getpid()}.sock"):
    server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
    socket.socket(socket.AF_UNIX).connect(path); os.unlink(path)
os.close(os.open(os.ttyname(os.openpty()[1]), os.O_RDWR))
print(multiprocessing.Pool(2).map(abs, [-3]), asyncio.run(asyncio.to_thread(len, "ab")))'"#,
        "[3] 2",
    );
}

#[test]
fn the_private_home_is_kept_for_its_workspace_alone() {
    prints(
        r#"box sh -c 'echo kept >~/.new; mv ~/.new ~/.note; touch /tmp/gone'
        box sh -c 'cat ~/.note; ls /tmp'
        box -x read-only -- sh -c 'ls -A ~; touch ~/.lost && echo writable'
        box ls -A ~; ls -A ~
        cd "$OUTSIDE"; box ls -A ~"#,
        "kept\nwritable\n.note",
    );
}

#[test]
fn a_workspace_in_the_home_folder_works() {
    prints("mkdir -p ~/src/app; cd ~/src/app; box touch made; ls", "made");
}

#[test]
fn a_workspace_in_memory_works_or_is_refused_where_it_cannot_be_id_mapped() {
    prints(
        r#"folder=$(mktemp -d -p /dev/shm); cd $folder; answer=$(box touch made 2>&1); made=$(ls); rm -r $folder
        case $(id -u):$(uname -r) in
            0:6.[12].*) [[ $answer = *idmap_unsupported* && -z $made ]] ;;
            *) [ $made = made ] ;;
        esac && echo right"#,
        "right",
    );
}

#[test]
fn the_workspace_is_the_enclosing_work_tree_and_nothing_is_added_to_it() {
    prints(
        r#"git init -q; mkdir -p a/b; echo top >top; cd a/b
        box --deny absent -- sh -c 'cat ../../top; touch ../../new; git status --porcelain --ignored'
        find ../.. -name .git -prune -o -print | wc -l"#,
        "top\n?? new\n?? top\n5",
    );
}

#[test]
fn git_knows_the_user_and_none_of_their_credentials() {
    prints(
        r#"mkdir ~/dots; ln -s dots/main ~/.gitconfig
        printf '[user]\nname = "A \\"B\\" #c"\n[include]\npath = ~/dots/more\n[http]\nextraHeader = secret\n' >~/dots/main
        printf '[user]\r\nemail = a@example.com\r\n' >~/dots/more
        box sh -c 'git config user.name; git config user.email; git config -l | grep -c secret'"#,
        "A \"B\" #c\na@example.com\n0",
    );
}

#[test]
fn git_can_read_in_a_linked_worktree() {
    prints(
        r#"git init -q "$OUTSIDE/main"; cd "$OUTSIDE/main"
        git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first; git worktree add -q ../tree
        cd ../tree; box git log --format=%s"#,
        "first",
    );
}

#[test]
fn toolchains_in_the_home_folder_run_and_packages_are_layered() {
    prints(
        r#"mkdir -p ~/tool/{bin,lib} ~/.cargo/registry; echo old >~/.cargo/registry/old; echo part >~/tool/lib/part
        printf '#!/bin/sh\ncat "${0%%/*}/../lib/part"\n' >~/tool/bin/tool; chmod +x ~/tool/bin/tool; PATH=$PATH:~/tool/bin
        box sh -c 'tool; cd ~/.cargo/registry; echo more >>old; cat new 2>/dev/null; touch ../own'
        echo new >~/.cargo/registry/new
        box sh -c 'cd ~/.cargo/registry; cat old new'; cat ~/.cargo/registry/old"#,
        "part\nold\nmore\nnew\nold",
    );
}

#[test]
fn sessions_share_a_layer_and_a_restart_does_not_break_it() {
    prints(
        r#"mkdir -p ~/.cargo/registry; cd ~/.cargo/registry; echo a >a; cd - >/dev/null
        hold 'pause; cd ~/.cargo/registry; echo b >>a; cat a shared'
        box sh -c 'echo shared >~/.cargo/registry/shared'
        maia node restart >/dev/null; box sh -c 'echo c >>~/.cargo/registry/a'; release"#,
        "a\nb\nshared",
    );
}

#[test]
fn what_a_session_did_to_its_home_does_not_stop_the_next() {
    prints(
        r#"box sh -c 'ln -s /etc ~/.rustup; mkdir ~/.cargo; chmod 0 ~/.cargo ~'
        mkdir -p ~/.rustup ~/.cargo/bin; touch ~/.rustup/one ~/.cargo/bin/two
        box sh -c 'ls ~/.rustup; ls ~/.cargo/bin'"#,
        "one\ntwo",
    );
}

#[test]
fn it_can_read_its_own_policy() {
    prints(r#"box --memory 1g -- cat /.maia/policy.json | json 'it["limits"][0]["value"]'"#, "1GiB");
}

#[test]
fn git_clean_keeps_what_the_users_own_list_ignores() {
    as_bare(
        r#"git init -q; git config --global core.excludesFile '~/skip'; echo notes >~/skip; touch notes junk
        box git clean -fq; ls"#,
        "notes",
    );
}

#[test]
fn niceness_and_processors_are_the_callers() {
    as_bare(
        r#"taskset -c 0 box true; report='nice; nproc'
        [ "$(nice -n 3 box sh -c "$report")" = "$(nice -n 3 sh -c "$report")" ] && taskset -c 0 box nproc"#,
        "1",
    );
}

#[test]
fn the_current_folder_can_be_spelled_through_a_link() {
    as_bare(
        r#"ln -s work ../alias; cd ../alias; echo a >a; box sh -c 'cat "$0/a"; basename "$PWD"' "$PWD""#,
        "a\nalias",
    );
}

#[test]
fn a_workspace_on_path_keeps_its_own_dotfiles() {
    as_bare("echo own >.env; PATH=$PWD:$PATH; box cat .env", "own");
}

#[test]
fn a_virtual_environments_interpreter_is_found_or_named() {
    prints(
        r#"mkdir -p ~/miniconda3/bin bin; cp /bin/echo ~/miniconda3/bin/python; cp /bin/echo "$OUTSIDE/python"
        ln -s ~/miniconda3/bin/python bin/known; ln -s "$OUTSIDE/python" bin/unknown
        box bin/known found; box bin/unknown 2>&1 | grep -c "link to $OUTSIDE/python""#,
        "found\n1",
    );
}

#[test]
fn root_can_work_in_another_users_folder_and_leaves_it_theirs() {
    prints(
        r#"git init -q; touch old; chmod 700 .; [ $(id -u) != 0 ] || chown -R 4321:4322 .
        maia policy init >/dev/null; box sh -c 'echo >>old; mkdir new; git status >/dev/null && echo works'
        stat -c %u:%g . old new .maia | uniq | wc -l"#,
        "works\n1",
    );
}

#[test]
fn git_still_reads_a_worktree_after_a_launch_beside_its_bare_repository() {
    prints(
        r#"git init -q seed; git -C seed -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
        git clone -q --bare seed .bare; git -C .bare worktree add -q ../tree
        (cd tree; box true); box true; cd tree; box git log --format=%s"#,
        "first",
    );
}
