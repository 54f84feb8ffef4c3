//! Holds.

use maia_kernel_tests::prints;

#[test]
fn a_hold_refuses_every_kind_of_new_work_on_its_target_until_it_is_released() {
    prints(
        r#"git init -q held; mkdir free; cd held; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m m
        git worktree add -q ../linked; git init -q nested; git init -q ../linked/nested; ending "$(maia session create --title done true)"; begin 'echo up; sleep 99'
        maia hold place --project . --reason freeze --yes >/dev/null; kill -KILL $(node_pid)
        refusal session create true; refusal session resume done; refusal session exec $id true; refusal exec true
        for folder in nested ../linked ../linked/nested; do (cd $folder; refusal session create true; refusal exec true); done | sort -u
        field session.state session show $id; (cd ../free; box echo free)
        maia hold place --this-node --reason all --yes >/dev/null; maia hold release freeze --yes >/dev/null; (cd ../free; refusal session create true)
        maia hold release all --yes >/dev/null; box echo released; field 'items | length' hold list; field 'items | length' hold list --all"#,
        "stopped exit 0\nheld 75\nheld 75\nheld 125\nheld 125\nheld 125\nheld 75\nrunning\nfree\nheld 75\nreleased\n0\n2",
    );
}

#[test]
fn with_stop_running_work_has_ended_when_it_returns() {
    prints(
        r#"mkdir held free; cd free; begin --title free -- 'echo up; sleep 99'; cd ../held
        begin 'trap "" TERM; exec 6>lock; flock -s 6; echo up; sleep 99'; hold 'trap "" TERM; exec 6>lock; flock -s 6; pause'
        field 'sessions | length' hold place --project held --reason why --stop --dry-run
        placed=$(field hold.id hold place --project held --reason why --stop --yes); flock -n lock echo ended; wait $held; echo $?
        [ "$(field session.stop.holdId session show $id)" = $placed ] && ending $id; field session.state session show free"#,
        "2\nended\n137\nstopped stopped 9\nrunning",
    );
}

#[test]
fn a_hold_works_while_the_supervisor_is_stuck_and_catches_a_launch_under_way() {
    prints(
        r#"begin 'echo up; sleep 99'; pid=$(node_pid); kill -STOP $pid; box sleep 99 & eventually grep -q poll /proc/$!/wchan
        maia hold place --this-node --reason why --stop --yes >/dev/null; ending $id; refusal session create true
        kill -CONT $pid; wait $!; case $? in 125 | 137 | 143) echo ended ;; esac"#,
        "stopped stopped 15\nheld 75\nended",
    );
}
