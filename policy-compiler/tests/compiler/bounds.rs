//! A repository's profile, and the Node's ceiling.

use maia_policy_compiler::Subject;

use crate::host::{FakeHost, MINE, REPOSITORY_DEFAULT, SETTINGS};

fn host() -> FakeHost {
    FakeHost::with(&["/data/public/", "/work/docs/", "/work/key", "/work/.git/"])
}

#[test]
fn a_repository_narrows_unasked() {
    let text = r#"{"filesystem": {"read": ["docs"], "deny": ["key"]}, "limits": {"memory": "1g"}}"#;
    let host = host().file(REPOSITORY_DEFAULT, text);
    assert_eq!(host.gives("", &["/work", "/work/docs", "/work/key", REPOSITORY_DEFAULT]), "wr-r");
    assert_eq!(host.compile("").unwrap().plan.limits.group.unwrap().memory_bytes, 1 << 30);
}

#[test]
fn a_repository_that_asks_for_more_is_refused() {
    for text in [
        r#"{"filesystem": {"read": ["/data"]}}"#,
        r#"{"filesystem": {"read": ["../data"]}}"#,
        r#"{"filesystem": {"write": ["/usr"]}}"#,
        r#"{"filesystem": {"write": [".git"]}}"#,
        r#"{"environment": {"pass": ["TOKEN"]}}"#,
        r#"{"environment": {"set": {"LD_PRELOAD": "x"}}}"#,
    ] {
        assert_eq!(host().file(REPOSITORY_DEFAULT, text).errors("")[0].subject, Subject::Widening, "{text}");
        assert_eq!(
            host().file("/work/p.jsonc", text).errors("-x p.jsonc")[0].subject,
            Subject::Widening,
            "{text}"
        );
    }
}

#[test]
fn a_repository_cannot_raise_a_limit() {
    let raised =
        host().file(REPOSITORY_DEFAULT, r#"{"limits": {"memory": "1t", "processes": 99999, "tmp": "1t"}}"#);
    assert_eq!(raised.compile("").unwrap().plan.limits, host().compile("").unwrap().plan.limits);
}

#[test]
fn the_ceiling_refuses_what_was_asked_and_lowers_what_was_not() {
    let ceiling = r#"{"ceiling": {"filesystem": {"read": ["/data/public"], "deny": ["key"]}, "limits": {"memory": "1g"}}}"#;
    let host = host().file(SETTINGS, ceiling);
    assert_eq!(host.gives("--read /data/public", &["/work", "/work/key", "/data/public", "/usr"]), "w-rr");
    assert_eq!(host.compile("").unwrap().plan.limits.group.unwrap().memory_bytes, 1 << 30);
    for line in ["--read /data", "--write /data/public", "--read key", "--memory 2g"] {
        assert_eq!(host.errors(line)[0].subject, Subject::Ceiling, "{line}");
    }
}

#[test]
fn a_link_that_a_session_could_have_made_is_not_followed() {
    let mut host = FakeHost::with(&["/secret/", "/data/link -> /secret"]);
    assert_eq!(host.gives("--read /data/link", &["/secret"]), "r");
    host.once_writable.push("/data");
    assert!(host.errors("--read /data/link")[0].message.contains("is a link"));
}

#[test]
fn a_repositorys_errors_tell_nothing_of_what_it_was_not_granted() {
    let host = host()
        .file("/data/secret.jsonc", "CANARY")
        .file("/work/.env", "CANARY")
        .file(MINE, r#"{"CANARY": 1}"#);
    for text in [
        r#"{"extends": "/data/secret.jsonc"}"#,
        r#"{"extends": "../../.env"}"#,
        r#"{"extends": "mine"}"#,
        r#"{"filesystem": {"read": ["/data/publik"]}}"#,
    ] {
        let errors = format!("{:?}", host.clone().file(REPOSITORY_DEFAULT, text).errors(""));
        assert!(!errors.contains("CANARY") && !errors.contains("public"), "{errors}");
    }
    let host = host.file("/work/.maia/execution-profiles/base.jsonc", r#"{"extends": "read-only"}"#);
    for text in [r#"{"extends": "base"}"#, r#"{"extends": "./base.jsonc"}"#] {
        assert_eq!(host.clone().file(REPOSITORY_DEFAULT, text).gives("", &["/work"]), "r");
    }
}
