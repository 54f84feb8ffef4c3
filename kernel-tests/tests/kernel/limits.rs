use maia_kernel_tests::prints;

#[test]
fn running_out_of_memory_kills_the_greedy_process_only() {
    prints(
        r#"for size in 64M 512M; do box --memory $size -- sh -c 'python3 -c "b\"x\" * (150 << 20)"; echo $?'; done"#,
        "137\n0",
    );
}

#[test]
fn the_process_limit_counts_the_commands_processes() {
    prints(
        r#"box --processes 10 -- python3 -c '
import os, signal
try:
    for count in range(1, 50): os.fork() or signal.pause()
except BlockingIOError: print(count)'"#,
        "10",
    );
}

#[test]
fn the_processor_limit_throttles() {
    prints(
        r#"box --cpus 0.05 -- sh -c 'until grep -qs "nr_throttled [1-9]" /sys/fs/cgroup/cpu.stat /sys/fs/cgroup/cpu/cpu.stat; do :; done; echo throttled'"#,
        "throttled",
    );
}

#[test]
fn the_scratch_folders_share_one_size() {
    prints(
        r#"box --tmp 1M -- sh -c 'head -c 700K /dev/zero >/tmp/a && echo fits; head -c 700K /dev/zero >/dev/shm/b || echo full'"#,
        "fits\nfull",
    );
}

#[test]
fn the_time_limit_asks_first_and_then_kills() {
    prints(
        r#"box --timeout 4s -- bash -c 'trap "echo asked" TERM; while :; do read -t 1 <>/dev/ptmx; done'; echo $?"#,
        "asked\n124",
    );
}

#[test]
fn the_default_limits_can_be_read_inside_and_no_limits_has_none() {
    prints(
        r#"read='cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; echo .'
        box sh -c "$read"; box --no-limits -- sh -c "$read""#,
        "4096\n.\n.",
    );
}
