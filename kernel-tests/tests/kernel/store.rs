//! The store's file, and a disk that is full.

use maia_kernel_tests::prints;

#[test]
fn the_store_and_the_output_are_the_owners_alone() {
    prints(
        "umask 0; begin 'echo up; sleep 99'; stat -c %a $MAIA_HOME/maia.db* $MAIA_HOME/output/* | uniq -c | xargs",
        "4 600",
    );
}

#[test]
fn a_store_that_is_newer_or_damaged_is_refused_untouched() {
    prints(
        r#"box true; groups=$(parent_groups); maia node stop >/dev/null
        refused() { sum=$(cat $MAIA_HOME/maia.db{,-wal} | sha256sum); refusal ps; [ "$(cat $MAIA_HOME/maia.db{,-wal} | sha256sum)" = "$sum" ] && echo untouched; }
        version=$(sql 'PRAGMA user_version'); sqlite3 $MAIA_HOME/maia.db '.dbconfig no_ckpt_on_close on' 'PRAGMA user_version = 99' >/dev/null; refused; ls -d $groups 2>/dev/null
        sql "PRAGMA user_version = $version"; field 'items | length' ps --all; maia node stop >/dev/null
        : >$MAIA_HOME/maia.db-wal; seq 9999 >$MAIA_HOME/maia.db; refused"#,
        "incompatible_store 65\nuntouched\n1\nstore_failed 70\nuntouched",
    );
}

#[test]
fn a_bad_setting_keeps_the_node_from_starting() {
    prints(
        r#"MAIA_NODE_MAX_EVENTS=0 refusal node start; echo '{"maxOutput": "lots"}' >$MAIA_HOME/config.jsonc; refusal node start"#,
        "configuration_invalid 64\nconfiguration_invalid 64",
    );
}

#[test]
fn a_full_disk_refuses_new_work_and_corrupts_nothing() {
    prints(
        r#"[ $(id -u) = 0 ] || as_user='--map-current-user --keep-caps'; mkdir $MAIA_HOME; mkfifo go
        on_small_disk() {
            export MAIA_NODE_SERVICE=false MAIA_NODE_PAUSE_BELOW_DISK_FREE=0
            mount -t tmpfs -o size=16m,mode=700 none $MAIA_HOME; trap 'maia node stop --sessions >/dev/null' EXIT
            begin --title waits -- 'echo 0; read <go; seq 100000'; begin --title cut -- 'echo up; read <go; seq 5000; echo >wrote; sleep 99'
            cat /dev/zero >$MAIA_HOME/filler 2>/dev/null; refusal session create true; refusal exec true
            exec 5<>go; printf '\n\n' >&5; eventually test -e wrote; kill -KILL $(node_pid)
            field 'session.end.lostOutputBytes > 0' session stop cut; maia session logs cut 2>&1 | grep -c 'full disk'
            for n in $(seq 400); do maia session rename cut --label n=$n >/dev/null 2>&1 || { echo refused $?; break; }; done
            field session.state session show waits; rm $MAIA_HOME/filler; ending waits; maia session logs waits | cmp - <(seq 0 100000)
            maia session resume cut >/dev/null; maia session stop cut >/dev/null; field 'lost > 0' session logs cut
            [ $(field session.labels.n session show cut) = $((n - 1)) ] && field valid receipt verify; sql 'PRAGMA integrity_check'; box echo works
        }
        unshare --mount $as_user bash -c "$(declare -f); on_small_disk""#,
        "saturated 75\nsaturated 125\ntrue\n1\nrefused 75\nrunning\nstopped exit 0\ntrue\ntrue\nok\nworks",
    );
}

#[test]
fn a_copy_that_is_put_back_is_the_store_again() {
    prints(
        r#"box true; maia node stop >/dev/null; cp $MAIA_HOME/maia.db copy; box true; box true; maia node stop >/dev/null
        cp copy $MAIA_HOME/maia.db; field 'items | length' ps --all; field valid receipt verify"#,
        "1\ntrue",
    );
}
