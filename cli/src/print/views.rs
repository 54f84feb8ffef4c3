//! Each result as text.

use maia_api::{Check, NodeStatus, NodeStopped};
use maia_policy_compiler::{Explanation, ListedProfile, Report};

use super::{diagnostics, plain, word};

/// One very long path should not push every other row's last column off the screen.
const WIDEST_COLUMN: usize = 60;

fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width <= WIDEST_COLUMN)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub(crate) fn line(lead: &str, text: &str) -> String {
    format!("{lead} {}\n", plain(text))
}

pub(crate) fn policy(report: &Report) -> String {
    let head =
        [["Profile", &report.profile], ["Workspace", &report.workspace]].map(|row| row.map(String::from));
    let files = report
        .filesystem
        .iter()
        .map(|it| [format!("  {}", word(it.access)), it.path.clone(), it.origin.clone()]);
    let variables = report.environment.iter().map(|it| [format!("  {}", it.name), it.origin.clone()]);
    let limits =
        report.limits.iter().map(|it| [format!("  {}", it.name), it.value.clone(), it.origin.clone()]);
    format!(
        "{}\nFiles\n{}\nEnvironment\n{}\nLimits\n{}\nNetwork\n  its own loopback only\n",
        table(head),
        table(files),
        table(variables),
        table(limits)
    )
}

pub(crate) fn profiles(profiles: &[ListedProfile]) -> String {
    let rows = profiles.iter().map(|profile| {
        let source = profile.file.clone().unwrap_or("built in".into());
        [profile.name.clone(), source, profile.description.clone().unwrap_or_default()]
    });
    table([["NAME", "FROM", "DESCRIPTION"].map(String::from)].into_iter().chain(rows))
}

pub(crate) fn explanation(explanation: &Explanation) -> String {
    let Explanation { operation, path, verdict, rule, origin } = explanation;
    let rule = rule.as_ref().map(|rule| line("  rule:", rule)).unwrap_or_default();
    line(&format!("{}: {}", word(verdict), word(operation)), path) + &rule + &line("  from:", origin)
}

pub(crate) fn status(status: Option<&NodeStatus>, home: &str) -> String {
    let Some(status) = status else { return line("The Node is not running in", home) };
    let groups = status.control_groups.join(", ");
    table(
        [
            ("Node", format!("running, pid {}, up {}s", status.pid, status.uptime_seconds)),
            ("Version", status.version.clone()),
            ("Home", home.into()),
            ("Sessions", status.sessions.to_string()),
            ("Control groups", if groups.is_empty() { "none: see `maia doctor`".into() } else { groups }),
        ]
        .map(|(name, value)| [name.into(), value]),
    )
}

pub(crate) fn stopped(stopped: Option<&NodeStopped>) -> String {
    let Some(stopped) = stopped else { return "The Node was not running\n".into() };
    let count = |number: usize, what: &str| {
        if number == 0 { String::new() } else { format!("; Sessions {what}: {number}") }
    };
    format!(
        "Stopped the Node{}{}\n",
        count(stopped.sessions_ended, "ended"),
        count(stopped.sessions_left, "still running")
    )
}

pub(crate) fn checks(checks: &[Check]) -> String {
    let describe = |Check { name, finding }: &Check| match finding {
        Ok(detail) => line(&format!("ok    {name:10} "), detail),
        Err(error) => {
            line(&format!("FAIL  {name:10} "), &format!("{} [{}]", error.message, word(error.code)))
                + &line("      fix:", &error.next_step)
                + &diagnostics::render(&error.diagnostics, false)
        }
    };
    checks.iter().map(describe).collect()
}
