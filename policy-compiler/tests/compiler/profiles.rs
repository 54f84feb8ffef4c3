//! Reading profiles, good and bad.

use crate::host::{FakeHost, MINE};

fn mine(text: impl AsRef<[u8]>) -> FakeHost {
    FakeHost::with(&["/data/", "/work/docs/"]).file(MINE, text)
}

#[test]
fn a_profile_as_people_save_it_means_the_same_as_a_clean_one() {
    let meaning = |text: &[u8]| {
        let policy = mine(text).compile("-x mine").unwrap();
        let rules = policy.report().filesystem.into_iter().map(|rule| (rule.path, rule.access));
        (rules.collect::<Vec<_>>(), policy.plan.limits)
    };
    let clean = r#"{"filesystem": {"read": ["/data"]}, "limits": {"memory": "4GiB", "cpus": 2}}"#;
    let saved = "\u{feff}// mine\r\n{\r\n\t\"filesystem\": {\"read\": [\"/data/\",],}, /* and */\r\n\
                 \"limits\": {\"memory\": \" 4 gb\", \"cpus\": \"2.0\",},\r\n}\r\n\r\n";
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(meaning(saved.as_bytes()), meaning(clean.as_bytes()));
    assert_eq!(meaning(&utf16), meaning(clean.as_bytes()));
    assert_eq!(meaning(clean.as_bytes()).1.group.unwrap().memory_bytes, 4 << 30);
}

#[test]
fn every_error_is_given_with_its_line_and_a_suggestion() {
    let lines = [
        (r#"{"extend": "read-only","#, r#"did you mean "extends"?"#),
        (r#""filesystem": {"read": ["/dta","#, "did you mean /data?"),
        (r#""/data/*.csv","#, "name each file"),
        (r#""$HOME/x","#, "only a leading ~/"),
        (r#""/proc/1"],"#, "remove the rule"),
        (r#""write": "docs"},"#, r#"write "write": ["..."]"#),
        (r#""memory": "1g","#, r#"write it as "limits""#),
        (r#""limits": {"timeout": 30,"#, "a number and a unit"),
        (r#""cpus": -1},"#, "from 0.01 to"),
        (r#""environment": {"pass": ["AWS_*"]},"#, "patterns are not supported"),
        (r#""connection": {}}"#, r#"write "connection": "...""#),
    ];
    let errors = mine(lines.map(|(line, _)| line).join("\r\n")).errors("-x mine");
    assert_eq!(errors.len(), lines.len(), "{errors:#?}");
    for (index, (error, (line, suggestion))) in errors.iter().zip(lines).enumerate() {
        let location = error.location.as_ref().unwrap();
        assert_eq!((location.line, &*location.excerpt), (index + 1, line));
        assert!(error.suggestion.contains(suggestion), "{error:?}");
    }
}

#[test]
fn a_profile_that_is_empty_or_past_a_limit_is_refused_with_one_error() {
    let denials = |count: usize| {
        let paths: Vec<_> = (0..count).map(|number| number.to_string()).collect();
        format!(r#"{{"filesystem": {{"deny": {paths:?}}}}}"#)
    };
    assert!(mine(denials(4096)).compile("-x mine").is_ok());
    assert!(mine(" ".repeat((1 << 20) - 2) + "{}").compile("-x mine").is_ok());
    let refused = [
        ("\u{feff}\r\n".into(), "is empty"),
        (denials(4097), "more than 4096 rules"),
        (denials(100_000), "more than 4096 rules"),
        (" ".repeat((1 << 20) + 1), "larger than 1 MiB"),
        (r#"{"extends": "mine"}"#.into(), "in a cycle"),
        ("[".repeat(500_000), "not valid JSON"),
    ];
    for (text, message) in refused {
        let errors = mine(text).errors("-x mine");
        assert!(errors.len() == 1 && errors[0].message.contains(message), "{errors:?}");
    }
}

#[test]
fn a_profile_adds_to_the_one_that_it_extends() {
    let host = mine(r#"{"extends": "./base.jsonc", "filesystem": {"write": ["docs"]}, "limits": {"memory": "2g"}}"#).file(
        "/state/execution-profiles/base.jsonc",
        r#"{"extends": "read-only", "filesystem": {"read": ["/data"]}, "limits": {"memory": "1g", "processes": 9}}"#,
    );
    assert_eq!(host.gives("-x mine", &["/work", "/work/docs", "/data"]), "rwr");
    let limits = host.compile("-x mine").unwrap().plan.limits.group.unwrap();
    assert_eq!((limits.memory_bytes, limits.processes), (2 << 30, 9));
}

#[test]
fn a_variables_value_is_never_reported() {
    let mut host = mine("{}");
    host.variables.extend([("TOKEN", "secret"), ("OTHER", "secret")]);
    let policy = host.compile("--env TOKEN --env SET=secret").unwrap();
    let passed = policy.plan.environment.iter().filter(|(_, value)| value.0 == "secret");
    assert_eq!(passed.map(|(name, _)| &name.0).collect::<Vec<_>>(), ["SET", "TOKEN"]);
    assert!(!format!("{:?}", policy.report()).contains("secret"));
}
