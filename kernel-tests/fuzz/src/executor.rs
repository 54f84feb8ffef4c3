use std::time::Duration;

use maia_agents::{Brief, Driver, Order, Pulse};
use maia_api::TurnId;
use maia_api::agent::Executor;
use maia_api::approval::Decision;
use maia_plan::agent::Permission;

/// What an answer that allows a call has, in the three protocols.
const CONSENTS: [&str; 3] = [r#""behavior":"allow""#, r#""decision":"accept""#, r#""action":"accept""#];

/// Each line is the executor's, but for these, which are a person's orders: `!` interrupts, `?` answers and `-` denies.
/// An `@` stands for the name that Claude Code's last message was given.
pub(crate) fn messages(bytes: &[u8]) -> bool {
    let ended = [Executor::ClaudeCode, Executor::CodexCli, Executor::Acp].map(|executor| {
        let mut driver = Driver::new(Brief {
            executor,
            folder: "/work".into(),
            depth: 0,
            model: None,
            permission: Permission::Ask,
            conversation: None,
            tools_from: None,
            patience: Duration::from_secs(600),
        });
        let (mut may_consent, mut sent) = (false, String::new());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let (turn, asked) = (driver.standing().turn, driver.standing().asking.first().map(|it| it.0));
            match (line, turn, asked) {
                (b"!\n", Some(turn), _) => _ = driver.obey(Order::Interrupt(turn)),
                (b"-\n", _, Some(id)) => _ = driver.obey(Order::Decide(id, Decision::Deny(None))),
                (b"?\n", _, Some(id)) => {
                    may_consent = true;
                    driver.obey(Order::Decide(id, Decision::Answer(vec!["yes".into()])));
                }
                _ => {
                    let name = sent.rsplit_once(r#""uuid":""#).and_then(|(_, rest)| rest.split('"').next());
                    let parts = Vec::from_iter(line.split(|byte| *byte == b'@'));
                    driver.feed(&parts.join(name.unwrap_or_default().as_bytes()), Pulse::default())
                }
            }
            driver.obey(Order::Begin(TurnId::random(), "go".into()));
            driver.tick(Pulse::default());
            sent += &String::from_utf8(std::mem::take(&mut driver.effects().for_executor).into()).unwrap();
        }
        assert!(sent.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
        // An ID is sent back as it came, and can hold anything.
        let is_echo = |word: &str| String::from_utf8_lossy(bytes).contains(word);
        assert!(
            may_consent
                || is_echo("allow")
                || is_echo("accept")
                || !CONSENTS.iter().any(|it| sent.contains(it))
        );
        driver.standing().last.is_some() && driver.effects().failure.is_none()
    });
    ended.contains(&true)
}
