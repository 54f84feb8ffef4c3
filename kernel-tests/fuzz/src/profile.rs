use maia_policy_compiler::read_settings;

use crate::host::{FakeHost, MINE, REPOSITORY_DEFAULT, SETTINGS};

const PATHS: &[&str] = &[
    "/work/",
    "/work/.git/",
    "/work/a/b",
    "/work/out -> /data",
    "/data/a",
    "/home/me/.ssh/key",
    "/state/maia.db",
];

/// As the user's profile, as a repository's, and as the Node's settings.
pub(crate) fn files(bytes: &[u8]) -> bool {
    let bare = FakeHost::with(PATHS);
    let settings = bare.clone().file(SETTINGS, bytes);
    let mut is_understood = read_settings(&settings, &settings.facts).is_ok();
    let usual = bare.gives("", PATHS);
    for (file, flags) in [(MINE, "-x mine"), (REPOSITORY_DEFAULT, ""), (SETTINGS, "")] {
        let host = bare.clone().file(file, bytes);
        match host.compile(flags) {
            Ok(policy) => {
                let access = host.access(&policy, PATHS);
                assert!(access.ends_with('-'), "the Node's state is shown");
                // As it happens, '-' < 'r' < 'w'.
                let is_narrower = access.chars().zip(usual.chars()).all(|(after, before)| after <= before);
                assert!(file == MINE || is_narrower, "{file} widens {usual} to {access}");
                serde_json::to_vec(&policy.report()).unwrap();
                is_understood = true;
            }
            Err(errors) => {
                assert!(!errors.is_empty());
                let mut places = errors.iter().filter_map(|error| error.location.as_ref());
                assert!(places.all(|at| at.excerpt.get(at.span.clone()).is_some()));
            }
        }
    }
    is_understood
}
