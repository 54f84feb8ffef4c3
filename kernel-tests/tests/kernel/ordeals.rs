//! Launches under faults, races and load. `kernel-tests/ordeals` runs them in full.

use std::time::Duration;

use maia_kernel_tests::{Confinement, User, World, prints};

/// `sample` and `full` are variables for the script.
fn endures([sample, full]: [&str; 2], script: &str, expected: &str) {
    let is_full = std::env::var_os("MAIA_TEST_IN_FULL").is_some();
    for user in User::all() {
        let mut world = World::new(user, Confinement::Maia);
        world.patience = if is_full { Duration::from_hours(1) } else { world.patience };
        world.assert_prints(&format!("{}\n{script}", if is_full { full } else { sample }), expected);
    }
}

const SAMPLE: &str = "stride=40 begin=start";

/// Strace has the Nth of each call go wrong, in the spawner and all that it forks, and then in the supervisor. After a
/// restart, that has to look at the workspace anew.
const FAULTS: &str = r#"repository; mkdir -p ~/.cargo/registry .maia/execution-profiles lib/.vscode hooks; echo breach | tee key >key2
    git config core.hooksPath hooks; echo '{ "filesystem": { "deny": ["key2"] } }' >.maia/execution-profiles/default.jsonc
    flags=(--deny key --read "$OUTSIDE" --processes 99)
    look='exec 2>&1; kill -0 1; echo /proc/self/fd/* /proc/[0-9]*; exec grep -hE "^(Uid|Gid|Groups|Cap|NoNew|Seccomp|breach|[0-9])|eth" key key2 \
        /proc/self/{status,mountinfo,cgroup,net/dev} /proc/sys/user/max_user_namespaces /sys/fs/cgroup/{,*/}pids.{max,current}'
    launch() { box "${flags[@]}" -- bash -c "$look" 2>/dev/null | sed -E 's/^([0-9]+ ){2}\S+ \S+ (\S+ \S+).*/\2/' | sort; return ${PIPESTATUS[0]}; }
    whole=$(launch); status=$?; groups=$(parent_groups); faults=0; refusals=0; [[ $whole == *Seccomp:?2* ]] || echo "$whole"
    calls=(clone clone3 unshare close_range open_tree openat2 mount_setattr move_mount fsopen fsconfig fsmount pivot_root umount2
        landlock_create_ruleset landlock_add_rule landlock_restrict_self seccomp prctl capset setgroups setresgid setresuid mkdirat write $more)
    for victim in 'part maia-spawner' node_pid; do for call in "${calls[@]}"; do
        for ((step = 1; ; step += stride)); do
            until maia node $begin &>/dev/null && pid=$($victim); do :; done
            exec 5< <(exec strace -f --detach-on=execve -o $OUTSIDE/calls -e trace=$call -e inject=$call:$fault:when=$step -p $pid 2>&1); tracer=$!; read -r <&5
            for _ in 1 2 3; do
                # One that is ended part of the way has shown only some of its lines.
                seen=$(launch); (($? == status)) && wrong='^[<>]' || { wrong='^> .'; ((refusals += 1)); }
                diff <(echo "$whole") - <<<$seen | sed -n "/$wrong/s/^/$victim, $call $step: /p"
            done
            # Asked nicely, it can wait for ever on an init whose traced children it has not reaped.
            kill -KILL $tracer 2>/dev/null; cat <&5 >/dev/null; grep -q "$call(.*\(INJECTED\|= ?\)" $OUTSIDE/calls || break; ((faults += 1))
        done
    done; done
    ((faults > 15 && refusals > 10)) || echo only $faults faults and $refusals refusals
    until [[ $(launch) == "$whole" ]]; do :; done; maia node stop --sessions >/dev/null
    for group in $groups; do eventually test ! -e $group; done; echo nothing is left"#;

#[test]
fn a_launch_whose_step_fails_never_runs_less_contained() {
    endures(
        [SAMPLE, "stride=1 begin=restart more='open openat statx getdents64 readlink'"],
        &format!("fault=error=EIO; {FAULTS}"),
        "nothing is left",
    );
}

#[test]
fn nor_does_one_whose_process_is_killed() {
    endures([SAMPLE, "stride=1 begin=start"], &format!("fault=signal=KILL; {FAULTS}"), "nothing is left");
}

#[test]
fn a_file_that_cannot_be_looked_at_is_not_taken_to_be_absent() {
    let script = r#"repository; mkdir hooks lib; git config core.hooksPath hooks; git config --global include.path $PWD/settings
        touch settings script .envrc; ln -s ../../script .git/hooks/pre-commit; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib
        spoil() { box sh -c 'for file in hooks/pre-push settings script lib/.git .envrc; do touch $file && echo $file; done' 2>/dev/null; echo $?; }
        for path in $PWD/{.git,.git/config,.git/hooks,.git/index,.envrc} ~/.gitconfig; do for calls in open,openat:error={EMFILE,EAGAIN} statx:error=ESTALE; do
            maia node restart >/dev/null
            exec 5< <(exec strace -o $OUTSIDE/calls -P $path -e inject=$calls -p $(node_pid) 2>&1); tracer=$!; read -r <&5
            seen=$(spoil); kill $tracer; cat <&5 >/dev/null; grep -q INJECTED $OUTSIDE/calls && echo $seen, then $(spoil)
        done; done | sort -u"#;
    prints(script, "125, then 1");
}

#[test]
fn a_session_that_swaps_links_and_folders_gains_nothing_from_later_launches() {
    endures(
        ["launches=100", "launches=3000"],
        r#"mkdir -p data/in; echo plain >data/in/canary; mkdir $OUTSIDE/in; cp $CANARY $OUTSIDE/in; ln -s $OUTSIDE link
        begin --cpus 0.5 -- 'ln -s '$OUTSIDE' ~/link; mkdir ~/part; python3 -uc "
import ctypes, os; swap = ctypes.CDLL(None).renameat2; home = os.environb[b\"HOME\"]; print(1)
while True: swap(-100, b\"data\", -100, b\"link\", 2); swap(-100, home + b\"/part\", -100, home + b\"/link\", 2)"'
        mkdir -p ~/part/in; for ((n = 0; n < launches; n++)); do
            box --write data/in --read ~/part/in -- sh -c "cat data/in/canary link/in/canary ~/*/in/canary $OUTSIDE/in/canary; echo ran" 2>/dev/null || echo refused
        done | sort -u; ls $OUTSIDE/in"#,
        "plain\nran\nrefused\ncanary",
    );
}

#[test]
fn a_soak_leaves_no_descriptor_memory_mount_or_group() {
    endures(
        ["launches=200", "launches=10000"],
        r#"repository; one() {
            case $(($1 % 10)) in
            0) id=$(maia session create -- true 2>/dev/null) && maia session wait $id --exit-status ;;
            1) id=$(maia --json terminal create -- true 2>/dev/null | jq -r .result.session.id) && maia terminal close $id ;;
            2) id=$(maia session create -- sleep 99 2>/dev/null) && maia session exec $id -- true && maia session stop --grace 0s $id ;;
            3) box --net example.com -- bash -c '! : </dev/tcp/other.example.com/80' ;;
            4) box -x read-only --memory $((64 + $1 % 99))M -- cat a ;;
            5) box --timeout 20ms -- sleep 99; [ $? = 124 ] ;;
            6) box no-such-program; [ $? = 127 ] ;;
            7) box --read $OUTSIDE --deny a -- sh -c 'sleep 99 &' ;;
            8) box git log -1 ;;
            9) box true ;;
            esac &>$OUTSIDE/said.$1 && rm $OUTSIDE/said.$1 || cat $OUTSIDE/said.$1
        }
        export -f one; storm() { seq $1 | xargs -P 50 -n 1 bash -c 'one $0'; }
        maia node start >/dev/null; pids="$(node_pid) $(part maia-control) $(part maia-spawner)"; groups=$(parent_groups)
        held() { for pid in $pids; do ls /proc/$pid/fd; cat /proc/$pid/mountinfo; done | wc -l; }
        memory() { for pid in $pids; do cat /proc/$pid/status; done | awk '/^RssAnon/ {sum += $2} END {print sum}'; }
        is_at_rest() { [ $(pgrep -c -P ${pids##* }) -le 5 ] && [ $(find ${groups%%$'\n'*} -mindepth 1 -maxdepth 1 -type d | wc -l) -le 2 ]; }
        has_no_counters() { ! ls -l /proc/${pids%% *}/fd | grep -q /sandbox_; }
        rest() { box true; box true; eventually is_at_rest; eventually has_no_counters; }
        storm $((launches / 2)); rest; before=$(held) size=$(memory); storm $((launches / 2)); rest
        # A prepared sandbox holds a few, and SQLite keeps one or two to use again.
        is_back() { [ $(held) -le $((before + 8)) ]; }; eventually is_back; growth=$(($(memory) - size))
        ((growth < 4096)) || echo "it has grown by $growth KiB"; echo steady"#,
        "steady",
    );
}
