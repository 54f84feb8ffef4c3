//! The Debian package, from its installing to its removal.

use crate::systemd::prints;

#[test]
fn sessions_and_terminals_survive_an_upgrade_and_removal_leaves_only_the_users_state() {
    prints(
        r#"as_root() { set-user --reuid=0 --regid=0 --clear-groups env -i PATH=$PATH:/sbin "$@" >&2; }
        unset MAIA_HOME ${!MAIA_NODE_@}; export PATH=/usr/bin:/bin:/usr/sbin HOME=$(getent passwd $UID | cut -d: -f6)
        mkdir ~/.maia ~/app; echo '{"headroomEnabled": false}' >~/.maia/config.jsonc; cd ~/app; trap 'rm -rf ~/.maia ~/app' EXIT
        as_root dpkg -i /payload/maia_*.deb; files=$(dpkg -L maia | xargs -I{} find {} -maxdepth 0 -type f)
        grep -cE '/(maia-session-turn-send.1.gz|completions/maia|_maia|maia.fish|(user|system)/maia.service)$' <<<$files
        field healthy doctor; field unit node status; cat /proc/$(node_pid)/attr/apparmor/current
        maia node install --yes >/dev/null; ctl is-enabled maia; field suggestion routine create --name r --cron @yearly --yes -- true

        begin 'echo up; sleep 999'; maia terminal create --title t -- sh >/dev/null 2>&1; enter t 'word=kept; echo $((6 * 7))'; await t 42
        pid=$(node_pid); as_root dpkg -i /payload/maia_*.deb; [ $(node_pid) != $pid ] && readlink /proc/$(node_pid)/exe
        maia session exec $id -- echo alive; enter t 'echo word $word'; await t 'word kept'; maia terminal read t | grep -c 42; maia exec -- echo new

        group=$(groups_of $id); maia terminal close t >/dev/null; as_root dpkg --purge maia; grep -q 'populated 1' $group/cgroup.events && echo runs on; echo 1 >$group/cgroup.kill
        ls $files /etc/apparmor.d/maia 2>/dev/null; ctl is-active maia; find ~/.config -name maia.service; test -s ~/.maia/maia.db && echo stored"#,
        "6\ntrue\nmaia.service\nmaia (unconfined)\nenabled\nnull\n/usr/bin/maia-node\nalive\n1\nnew\nruns on\ninactive\nstored",
    );
}
