use maia_policy_compiler::{Subject, examine, read_settings};

use crate::host::{FakeHost, MINE, REPOSITORY_DEFAULT, SETTINGS};

const PARENT: &str = "/work/.maia/execution-profiles/parent.jsonc";
const PATHS: &[&str] = &["/data/file", "/data/out/file", "/work/file", "/work/secret", "/other/file"];

fn asking() -> FakeHost {
    let parent = r#"{"filesystem": {"read": ["/data"], "write": ["/data/out", "."], "deny": ["secret"]}}"#;
    let own = r#"{"extends": "parent", "environment": {"set": {"A": "b"}}, "limits": {"processes": 5000, "cpus": 1}}"#;
    FakeHost::with(&["/data/out/", "/other/", "/work/secret"])
        .file(PARENT, parent)
        .file(REPOSITORY_DEFAULT, own)
}

fn admitted(mut host: FakeHost) -> FakeHost {
    host.admitted.push(examine(&host, &host.facts, REPOSITORY_DEFAULT.as_ref()).unwrap());
    host
}

fn limit(host: &FakeHost, line: &str) -> u64 {
    host.compile(line).unwrap().plan.limits.group.unwrap().processes
}

#[test]
fn the_preview_has_all_that_is_added_and_nothing_else() {
    let host = asking();
    let adds = examine(&host, &host.facts, "default".as_ref()).unwrap().adds;
    let expected = [
        "read /data",
        "write /data/out",
        "set the variable A to \"b\"",
        "raise the limit on processes to 5000",
    ];
    assert_eq!(adds, expected);
    let host = admitted(host);
    assert_eq!((host.gives("", PATHS), limit(&host, "")), ("rww--".into(), 5000));
}

#[test]
fn an_edit_anywhere_in_the_chain_ends_the_admission() {
    for file in [PARENT, REPOSITORY_DEFAULT] {
        let host = admitted(asking()).file(file, r#"{"filesystem": {"read": ["/other"]}}"#);
        let errors = host.errors("");
        assert!(
            errors.iter().all(|it| it.subject == Subject::Widening && it.message.contains("changed")),
            "{errors:?}"
        );
    }
}

#[test]
fn the_users_own_restrictions_and_the_ceiling_still_hold() {
    let host =
        admitted(asking()).file(MINE, r#"{"filesystem": {"deny": ["/data"]}, "limits": {"processes": 9}}"#);
    assert_eq!(host.gives("-x read-only", PATHS), "rrr--");
    assert_eq!(host.gives("--deny /data", PATHS), "--w--");
    assert_eq!((host.gives("-x mine", PATHS), limit(&host, "-x mine")), ("--w--".into(), 9));
    let environment = host.compile("--env A=mine").unwrap().plan.environment;
    assert!(environment.contains(&("A".into(), "mine".into())));
    let host = host.file(SETTINGS, r#"{"ceiling": "workspace-write"}"#);
    assert!(host.errors("").iter().all(|it| it.subject == Subject::Ceiling));
}

#[test]
fn a_profile_of_the_users_own_is_not_admitted() {
    let host = asking().file(MINE, "{}");
    for name in ["mine", "read-only", "missing"] {
        assert!(examine(&host, &host.facts, name.as_ref()).is_err(), "{name}");
    }
}

#[test]
fn a_variable_wins_over_the_settings_file() {
    let mut host =
        FakeHost::with(&[]).file(SETTINGS, "\u{feff}{\"maxEvents\": 7,\r\n\"maxOutput\": \"2 mb\",}");
    host.variables.insert("MAIA_NODE_MAX_EVENTS", "9");
    let settings = read_settings(&host, &host.facts).unwrap();
    assert_eq!((settings.max_events, settings.max_output_bytes), (9, 2 << 20));
    for wrong in [
        r#"{"maxEvents": 1.5}"#,
        r#"{"maxOutput": []}"#,
        r#"{"maxEvents": 1, "maxEvents": 2}"#,
        r#"{"other": 1}"#,
    ] {
        let host = FakeHost::with(&[]).file(SETTINGS, wrong);
        assert_eq!(read_settings(&host, &host.facts).err().unwrap().into_sorted().len(), 1, "{wrong}");
    }
}

#[test]
fn a_path_that_comes_to_lead_elsewhere_ends_the_admission() {
    let profile = r#"{"filesystem": {"read": ["a/../../other", "~/data"]}}"#;
    let with = |paths: &[&str]| {
        FakeHost::with(
            &[&["/other/", "/work/other/", "/work/d/e/", "/home/me/data/", "/home/you/data/"], paths]
                .concat(),
        )
        .file(REPOSITORY_DEFAULT, profile)
    };
    let linked = with(&["/work/a -> d/e"]);
    assert!(examine(&linked, &linked.facts, "default".as_ref()).is_err());

    let mut host = admitted(with(&["/work/a/"]));
    assert_eq!(host.gives("", PATHS), "--wwr");
    host.facts.home = "/home/you".into();
    assert_eq!(host.errors("")[0].subject, Subject::Widening);
    host.facts.home = "/home/me".into();
    host.admitted[0].adds.retain(|addition| addition != "read /other");
    assert_eq!(host.errors("")[0].subject, Subject::Widening);
}
