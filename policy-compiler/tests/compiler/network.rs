use maia_plan::network::{Rule, decide, parse_destination};
use proptest::prelude::*;

use crate::host::{FakeHost, SETTINGS};

#[test]
fn the_most_specific_host_decides_for_each_port_and_then_the_last() {
    let rules = ["a.b.test=10.0.0.1", "*.b.test", "*.test", "*", "a.b.test:22", "A.B.Test.:22=10.0.0.2"];
    let rules = rules.map(|text| text.parse::<Rule>().unwrap());
    for (destination, expected) in [
        ("a.b.test:443", Some("a.b.test=10.0.0.1")),
        ("a.b.test:22", Some("a.b.test:22=10.0.0.2")),
        ("x.a.b.test:80", Some("*.b.test")),
        ("b.test:80", Some("*.test")),
        ("xb.test:80", Some("*.test")),
        ("b.test.other:80", Some("*")),
        ("[::ffff:11.0.0.1]:80", Some("*")),
        ("x.b.test:22", None),
    ] {
        let (host, port) = parse_destination(destination).unwrap();
        assert_eq!(decide(&rules, &host, port).map(Rule::to_string).as_deref(), expected, "{destination}");
    }
}

#[test]
fn no_spelling_of_an_address_that_is_not_public_is_a_rule_without_a_pin() {
    let spellings = "127.0.0.1 127.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 127.0.0.1. 0 0.0.0.0 [::1] [::] [::ffff:7f00:1] \
        localhost LOCALHOST. a.localhost *.localhost 10.0.0.1 169.254.169.254 [fe80::1] [fe80::1%eth0] [fd00::1] 198.18.0.2";
    for spelling in spellings.split(' ') {
        assert!(spelling.parse::<Rule>().is_err(), "{spelling}");
    }
}

#[test]
fn rules_that_could_not_be_kept_are_refused() {
    let host = FakeHost::with(&[]);
    for (flags, expected) in [
        ("--net laptop=10.0.0.1", "its own loopback"),
        ("--host-port 80 --publish 8080:80", "cannot both"),
        ("--publish 8080:80 --publish 8080:81", "published already"),
        ("--publish 0.0.0.0:80:80", "takes no address"),
    ] {
        assert!(host.errors(flags)[0].message.contains(expected), "{flags}");
    }
}

#[test]
fn a_ceiling_that_names_a_profile_bounds_the_network_too() {
    let under = |ceiling: &str, flags| {
        FakeHost::with(&[]).file(SETTINGS, format!(r#"{{"ceiling": {ceiling}}}"#)).compile(flags).is_ok()
    };
    assert!(!under(r#""workspace-write""#, "--net a.test") && !under(r#"{"network": {}}"#, "--net a.test"));
    assert!(under(r#""online""#, "--net *.a.test:443") && !under(r#""online""#, "--net a.test=10.0.0.1"));
    assert!(under(r#"{"limits": {"cpus": 1}}"#, "--net a.test"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20_000))]
    #[test]
    fn a_text_is_refused_at_a_place_in_it_or_reads_back_the_same(text in r"(\*|\*\.|\[|\]|:|::|=|\.|/|://|a|B|é|0x|1|80|11\.0\.0\.1|2a00::1){0,7}") {
        match text.parse::<Rule>() {
            Ok(rule) => prop_assert_eq!(rule.to_string().parse(), Ok(rule)),
            Err(error) => prop_assert!(text.get(..error.at).is_some_and(str::is_ascii)),
        }
    }
}
