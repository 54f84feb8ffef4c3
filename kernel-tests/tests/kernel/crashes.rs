//! The Node's processes are killed at random instants, while work is created and stopped.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use maia_kernel_tests::{Confinement, User, World};
use rustix::process::{Pid, PidfdFlags, Signal};
use serde_json::Value;

const KILLS: usize = 200;
const WORKERS: usize = 4;
const ROLES: [&str; 3] = ["maia-node", "maia-control", "maia-spawner"];
/// Unavailable, try again, and outcome unknown.
const MAY_BE_RETRIED: [i32; 3] = [69, 75, 76];
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn two_hundred_kills_lose_nothing_and_double_nothing() {
    // Under emulation each takes seconds, so the guest is told to make fewer.
    let wanted = std::env::var("MAIA_TEST_KILLS").map_or(KILLS, |count| count.parse().unwrap());
    for user in User::all() {
        let world = World::new(user, Confinement::Maia);
        let counter = "sh -c 'n=0; until [ -e enough ]; do echo $((n += 1)); sleep 0.05; done'";
        insist(&world, &format!("session create --title counter -- {counter}"));
        let restart = |_| {
            let began = Instant::now();
            insist(&world, "node restart");
            began.elapsed()
        };
        // On a slow machine the kills must be further apart, or no Node would ever finish starting.
        let longest_pause = 2 * (0..3).map(restart).min().unwrap();
        let groups = insist(&world, "node status")["controlGroups"].clone();

        let is_over = AtomicBool::new(false);
        let jobs: Vec<Job> = std::thread::scope(|scope| {
            let (world, is_over) = (&world, &is_over);
            let work = |worker| {
                let numbers = (0..).take_while(move |_| !is_over.load(Ordering::Relaxed));
                move || Vec::from_iter(numbers.map(|number| Job::run(world, worker, number)))
            };
            let workers: Vec<_> = (0..WORKERS).map(|worker| scope.spawn(work(worker))).collect();
            let mut kills = 0;
            while kills < wanted && !workers.iter().any(|worker| worker.is_finished()) {
                std::thread::sleep(longest_pause * random(1000) as u32 / 1000);
                kills += usize::from(kill_some(world));
            }
            is_over.store(true, Ordering::Relaxed);
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        assert!(jobs.len() >= wanted / 5, "only {} jobs got through, which proves little", jobs.len());

        fs::write(world.path("work/enough"), "").unwrap();
        assert_eq!(insist(&world, "session wait counter")["session"]["end"]["exitCode"], 0);
        let counted = insist(&world, "session logs counter")["text"].as_str().unwrap().to_owned();
        assert!(counted.lines().zip(1..).all(|(line, number)| line == number.to_string()), "{counted}");
        check_records(&world, &jobs);
        check_nothing_is_left(&world, &groups);
    }
}

struct Job {
    name: String,
    id: String,
    is_stopped: bool,
}

impl Job {
    /// Half of the jobs end by themselves, and half are stopped.
    fn run(world: &World, worker: usize, number: usize) -> Self {
        let (name, is_stopped) = (format!("job-{worker}-{number}"), number % 2 == 1);
        let rest = if is_stopped { "exec sleep 999" } else { "exit 7" };
        let create = format!("session create --command-id {name} -- sh -c 'echo ran >>{name}; {rest}'");
        let id = insist(world, &create)["session"]["id"].as_str().unwrap().to_owned();
        if is_stopped {
            let stopped = insist(world, &format!("session stop {id} --command-id stop-{name}"));
            assert_eq!(stopped["session"]["state"], "stopped", "{stopped}");
        }
        assert_eq!(insist(world, &create)["session"]["id"], id);
        Self { name, id, is_stopped }
    }
}

fn check_records(world: &World, jobs: &[Job]) {
    for Job { name, id, is_stopped } in jobs {
        let session = &insist(world, &format!("session wait {id}"))["session"];
        let runs = fs::read_to_string(world.path("work").join(name)).unwrap_or_default().lines().count();
        let is_right = match is_stopped {
            true => session["end"]["reason"] == "stopped" && runs <= 1,
            false => session["end"]["exitCode"] == 7 && runs == 1,
        };
        assert!(is_right && session["run"] == 1, "{name} ran {runs} times: {session}");
    }
    assert_eq!(every(world, "session list --all").len(), jobs.len() + 1);

    let (receipts, events) = (every(world, "receipt list"), every(world, "events read"));
    let done = tally(receipts.iter().filter(|it| it["outcome"] == "ok"), ["method", "target"]);
    let told = tally(events.iter(), ["code", "subject"]);
    for Job { id, is_stopped, .. } in jobs {
        let count =
            |tally: &BTreeMap<_, usize>, what| tally.get(&[what, id.as_str()].map(String::from)).copied();
        assert_eq!(
            [count(&done, "session.create"), count(&done, "session.stop")],
            [Some(1), is_stopped.then_some(1)]
        );
        assert_eq!(
            ["session.created", "session.running", "session.stopped"].map(|it| count(&told, it)),
            [Some(1); 3]
        );
    }
    assert_eq!(insist(world, "receipt verify")["count"], receipts.len());
    world.assert_prints(
        "sql 'PRAGMA integrity_check'; grep -E 'panicked|^(control|spawner|keeper):' $MAIA_HOME/run/node.log",
        "ok",
    );
}

fn check_nothing_is_left(world: &World, groups: &Value) {
    assert_eq!(insist(world, "node stop")["sessionsLeft"], 0);
    let left = || {
        let groups = groups.as_array().unwrap().iter().map(|group| group.as_str().unwrap().to_owned());
        let sockets = fs::read_dir(world.path("maia/run/keepers")).unwrap().map(|it| format!("{it:?}"));
        let processes = processes(world).into_iter().map(|(_, name)| name);
        Vec::from_iter(groups.filter(|group| Path::new(group).exists()).chain(sockets).chain(processes))
    };
    // The kernel gives no notice of these.
    let deadline = Instant::now() + PATIENCE / 4;
    while !left().is_empty() {
        assert!(Instant::now() < deadline, "left behind: {:?}", left());
    }
    // A Session's mounts are in namespaces of their own, so every process's table is read.
    for table in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path().join("mountinfo")) {
        let mounts = fs::read_to_string(&table).unwrap_or_default();
        assert!(!mounts.contains(world.path("").to_str().unwrap()), "{table:?}: {mounts}");
    }
}

/// Repeats the command for as long as it says that it may be repeated, and returns its result.
fn insist(world: &World, command: &str) -> Value {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let ran = world
            .command(&format!("exec timeout {} maia --json {command}", PATIENCE.as_secs()))
            .output()
            .unwrap();
        if ran.status.success() {
            return serde_json::from_slice::<Value>(&ran.stdout).unwrap()["result"].take();
        }
        let may_retry = ran.status.code().is_some_and(|status| MAY_BE_RETRIED.contains(&status));
        assert!(may_retry && Instant::now() < deadline, "{command}: {ran:?}");
    }
}

fn every(world: &World, list: &str) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), String::new());
    loop {
        let page = insist(world, &format!("{list} --limit 1000 {after}"));
        items.extend(page["items"].as_array().unwrap().iter().cloned());
        let Some(cursor) = page["nextCursor"].as_str() else { return items };
        after = format!("--after {cursor}");
    }
}

fn tally<'a>(items: impl Iterator<Item = &'a Value>, keys: [&str; 2]) -> BTreeMap<[String; 2], usize> {
    items.fold(BTreeMap::new(), |mut tally, item| {
        *tally.entry(keys.map(|key| item[key].as_str().unwrap_or_default().into())).or_default() += 1;
        tally
    })
}

fn random(bound: u64) -> u64 {
    RandomState::new().hash_one(()) % bound
}

/// Those that run this world's own copy of the Node's program. Every sandbox has one as its init.
fn processes(world: &World) -> Vec<(i32, String)> {
    let program = world.path("bin/maia-node");
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_ours = |pid: &i32| {
        fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|it| it.starts_with(program.as_os_str().as_encoded_bytes()))
    };
    pids.filter(is_ours).filter_map(|pid| Some((pid, status(pid)?.0))).collect()
}

/// Its name, its parent and its session.
fn status(pid: i32) -> Option<(String, i32, i32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    Some((name.into(), fields[1].parse().ok()?, fields[3].parse().ok()?))
}

/// Kills those in a random choice of the roles. Returns whether there was one.
fn kill_some(world: &World) -> bool {
    let choice = 1 + random((1 << ROLES.len()) - 1);
    let kill = |(pid, _): (i32, String)| {
        let handle = rustix::process::pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let (name, parent, session) = status(pid)?;
        ROLES.iter().position(|role| *role == name).filter(|role| choice & (1 << role) != 0)?;
        // A child has its parent's name for a moment, and is then a keeper, an init or a helper.
        let is_part_of_node =
            (status(parent)?.0 != name || (name == ROLES[0] && session == pid)) && !is_init(pid)?;
        is_part_of_node.then(|| rustix::process::pidfd_send_signal(handle, Signal::KILL).ok()).flatten()
    };
    processes(world).into_iter().filter_map(kill).count() > 0
}

/// Its name and its parent do not tell, if it has not yet run and its spawner has just been killed.
fn is_init(pid: i32) -> Option<bool> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find(|line| line.starts_with("NSpid:"))?.ends_with("\t1"))
}
