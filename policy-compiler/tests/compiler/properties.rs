use proptest::prelude::*;
use serde_json::{Value, json};

use crate::host::{FakeHost, MINE, REPOSITORY_DEFAULT, SETTINGS};

#[rustfmt::skip]
const PATHS: &[&str] = &[
    "/work/a/", "/work/a/b/", "/work/a/b/c", "/work/d", "/work/.git/", "/work/.git/hooks/", "/work/sub/", "/work/sub/.git/",
    "/data/", "/data/a/", "/data/a/b", "/data/.git/", "/home/", "/home/me/", "/home/me/.ssh/", "/home/me/.nvm/",
    "/home/me/.nvm/.npmrc", "/home/me/.cargo/registry/", "/tmp/", "/tmp/a", "/etc/a/", "/work/",
];

const ACCESSES: [&str; 3] = ["read", "write", "deny"];

type Rules = Vec<(&'static str, &'static str)>;

fn rules() -> impl Strategy<Value = Rules> {
    prop::collection::vec((prop::sample::select(&ACCESSES[..]), prop::sample::select(PATHS)), 0..4)
}

fn profile() -> impl Strategy<Value = Value> {
    let limit = prop::option::of(1..40u32);
    (rules(), any::<bool>(), limit).prop_map(|(rules, is_read_only, gibibytes)| {
        let mut profile = json!({ "extends": if is_read_only { "read-only" } else { "workspace-write" } });
        for access in ACCESSES {
            profile["filesystem"][access] =
                rules.iter().filter(|rule| rule.0 == access).map(|rule| rule.1).collect();
        }
        gibibytes.inspect(|size| profile["limits"]["memory"] = format!("{size}g").into());
        profile
    })
}

/// Adding `file` to the host either stops the launch or gives no more of anything.
fn assert_narrows(own: &Value, flags: &Rules, file: &str, text: String) -> Result<(), TestCaseError> {
    let line: String =
        flags.iter().map(|(access, path)| format!("--{access} {path} ")).collect::<String>() + "-x mine";
    let wide_host = FakeHost::with(PATHS).file(MINE, own.to_string());
    let narrow_host = wide_host.clone().file(file, text);
    let (Ok(wide), Ok(narrow)) = (wide_host.compile(&line), narrow_host.compile(&line)) else {
        return Err(TestCaseError::reject("refused"));
    };
    let (before, after) = (wide_host.access(&wide, PATHS), narrow_host.access(&narrow, PATHS));
    for ((path, before), after) in PATHS.iter().zip(before.chars()).zip(after.chars()) {
        // As it happens, '-' < 'r' < 'w'.
        prop_assert!(after <= before, "{} went from {} to {}", path, before, after);
    }
    prop_assert!(
        narrow.plan.limits.group.unwrap().memory_bytes <= wide.plan.limits.group.unwrap().memory_bytes
    );
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, max_global_rejects: 100_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_repositorys_profile_never_widens(own in profile(), flags in rules(), added in profile()) {
        assert_narrows(&own, &flags, REPOSITORY_DEFAULT, added.to_string())?;
    }

    #[test]
    fn a_ceiling_never_widens(own in profile(), flags in rules(), added in profile()) {
        assert_narrows(&own, &flags, SETTINGS, json!({ "ceiling": added }).to_string())?;
    }
}
