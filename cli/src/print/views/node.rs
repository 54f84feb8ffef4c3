use maia_api::node::{Finding, State, Stopped};
use maia_api::word;

use super::{fields, line};

pub(crate) fn state(State { home, node, .. }: &State) -> String {
    let Some(node) = node else { return line("The Node is not running in", home) };
    let groups = node.control_groups.join(", ");
    fields([
        ("Node", format!("running, pid {}, up {}s", node.pid, node.uptime_seconds)),
        ("Version", node.version.clone()),
        ("Home", home.clone()),
        ("Service", node.unit.clone().unwrap_or_default()),
        ("Sessions", node.sessions.to_string()),
        ("Control groups", if groups.is_empty() { "none: see `maia doctor`".into() } else { groups }),
    ])
}

pub(crate) fn stopped(stopped: &Stopped) -> String {
    if !stopped.was_running {
        return "The Node was not running\n".into();
    }
    let count = |number: usize, what: &str| {
        if number == 0 { String::new() } else { format!("; Sessions {what}: {number}") }
    };
    format!(
        "Stopped the Node{}{}\n",
        count(stopped.sessions_ended, "ended"),
        count(stopped.sessions_left, "still running")
    )
}

pub(crate) fn findings(findings: &[Finding]) -> String {
    let describe = |Finding { name, detail, code, fix, .. }: &Finding| match code.zip(fix.as_ref()) {
        None => line(&format!("ok    {name:10} "), detail),
        Some((code, fix)) => {
            line(&format!("FAIL  {name:10} "), &format!("{detail} [{}]", word(code)))
                + &line("      fix:", fix)
        }
    };
    findings.iter().map(describe).collect()
}
