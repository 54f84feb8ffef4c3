//! `maia policy explain` agrees with what the kernel then does, over random trees of rules.

use maia_kernel_tests::{Confinement, User, World};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use serde_json::Value;

const TOPS: [&str; 3] = ["work/t", "outside/t", "home/t"];
const FOLDERS: [&str; 4] = ["", "/a", "/a/b", "/c"];
const ACCESSES: [&str; 3] = ["read", "write", "deny"];

/// Each folder holds a file called `f`.
fn paths(suffixes: &[&str]) -> Vec<String> {
    let folders = TOPS.iter().flat_map(|top| FOLDERS.map(|folder| format!("{top}{folder}")));
    folders.flat_map(|folder| suffixes.iter().map(move |suffix| format!("{folder}{suffix}"))).collect()
}

#[test]
fn explain_agrees_with_the_kernel() {
    for user in User::all() {
        let world = World::new(user, Confinement::Maia);
        let root = world.path("").display().to_string();
        let files = paths(&["/f"]).iter().map(|file| format!("{root}{file}")).collect::<Vec<_>>().join(" ");
        world.run(&format!(
            "for file in {files}; do mkdir -p ${{file%/f}}; done; mkdir -p .maia/execution-profiles"
        ));

        let rule = (prop::sample::select(&ACCESSES[..]), prop::sample::select(paths(&["", "/f"])));
        let inside =
            paths(&["", "/f"]).into_iter().filter_map(|it| Some(it.strip_prefix("work/")?.to_owned()));
        let narrowing = prop::sample::subsequence(inside.collect::<Vec<_>>(), 0..3);
        let policy = (prop::collection::vec(rule, 0..8), narrowing.clone(), narrowing, any::<bool>());
        let mut runner =
            TestRunner::new(Config { cases: 40, failure_persistence: None, ..Config::default() });
        let checked = runner.run(&policy, |(rules, read, deny, is_read_only)| {
            let mut flags: String = rules.iter().map(|(access, path)| format!(" --{access} {root}{path}")).collect();
            flags += if is_read_only { " -x read-only" } else { "" };
            // An access counts only if it reaches the host's file, not a private one in its place.
            let ran = world.run(&format!(
                r#"echo '{{"filesystem": {{"read": {read:?}, "deny": {deny:?}}}}}' >.maia/execution-profiles/default.jsonc
                for file in {files}; do echo host >$file; done
                readable=$(box {flags} -- sh -c 'grep -ls host "$@"; for file; do echo new >>$file; done; echo ran' _ {files})
                [[ $readable = *ran ]] || exit
                for file in {files}; do
                    maia --json policy explain {flags} read $file; grep -cx $file <<<$readable
                    maia --json policy explain {flags} write $file; grep -c new $file
                done"#
            ));
            let lines: Vec<_> = ran.stdout.lines().collect();
            prop_assert_eq!(lines.len(), 4 * TOPS.len() * FOLDERS.len(), "{:?}", ran);
            for pair in lines.chunks(2) {
                let explained: Value = serde_json::from_str(pair[0]).unwrap();
                prop_assert_eq!(explained["result"]["verdict"] == "allowed", pair[1] == "1", "{}", explained);
            }
            Ok(())
        });
        checked.unwrap_or_else(|failure| panic!("as {user:?}: {failure}"));
    }
}
