//! Routines on a machine whose clock is set.

use crate::systemd::prints;

#[test]
fn a_clock_set_forward_gives_one_fire_and_one_set_back_doubles_none() {
    prints(
        r#"began=$EPOCHSECONDS; trap 'set-clock -s @$((began + 60)) >/dev/null' EXIT; at() { set-clock -us "2040-01-01 $1" >/dev/null; }
        has() { [ $(field 'fires | length' routine show r) -ge $1 ]; }; reach() { eventually has $1; fired >/dev/null; }
        at 09:30; maia routine create --name r --cron @hourly --timezone UTC --yes -- true &>/dev/null
        at 09:59:59; reach 1; at 15:30; reach 2
        for time in 09:59:59 14:59:59; do at $time; until [ $(date +%M) = 00 ]; do :; done; maia node restart >/dev/null; done
        at 15:59:59; reach 3; field 'fires[] | "\(.scheduledAt[11:16]) \(.missedSlots) \(.outcome)"' routine show r"#,
        "16:00 0 succeeded\n15:00 5 succeeded\n10:00 0 succeeded",
    );
}
