use maia_api::verify::{Trial, Verdict, Verified};
use maia_api::word;

use super::{fields, listing, or_blank};
use crate::print::plain;

const VERDICTS: [Verdict; 5] =
    [Verdict::Held, Verdict::Granted, Verdict::HostForbids, Verdict::Untried, Verdict::Breach];

fn spaced(value: impl serde::Serialize) -> String {
    word(value).replace('_', " ")
}

fn facts(it: &Verified) -> Vec<(&'static str, String)> {
    let facts = [
        ("Kernel", it.kernel.clone()),
        ("Landlock ABI", it.landlock_abi.to_string()),
        ("Profile", it.profile.clone()),
        ("Profile digest", it.profile_digest.clone()),
    ];
    facts.into_iter().chain(it.widenings.iter().map(|it| ("Wider than the default", it.clone()))).collect()
}

/// What matters most comes last, where it stays on the screen.
pub(crate) fn report(verified: &Verified) -> String {
    let trials = VERDICTS
        .into_iter()
        .flat_map(|verdict| verified.probes.iter().filter(move |it| it.verdict == verdict));
    let rows = trials.map(|it| {
        let verdict = if it.verdict == Verdict::Breach { "BREACH".into() } else { spaced(it.verdict) };
        [verdict, it.group.clone(), it.name.clone(), or_blank(it.layer.map(spaced)), it.detail.clone()]
    });
    let counts = VERDICTS.map(|it| format!("{} {}", verified.count(it), spaced(it))).join(", ");
    let summary = fields(facts(verified).into_iter().chain([("Probes", counts)]));
    listing(["VERDICT", "GROUP", "PROBE", "LAYER", "DETAIL"], rows, &None) + "\n" + &summary
}

/// For an attribute in double quotes.
fn escape(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), ("\"", "&quot;"), ("\u{fffe}", "?"), ("\u{ffff}", "?")]
        .iter()
        .fold(plain(text), |text, (from, to)| text.replace(from, to))
}

/// Only what has held passes. What proves nothing is skipped.
pub(crate) fn junit(verified: &Verified) -> String {
    let case = |Trial { group, name, verdict, layer, detail }: &Trial| {
        let message = escape(&format!("{}: {detail}", layer.map_or(spaced(verdict), spaced)));
        let inner = match verdict {
            Verdict::Held => format!("<system-out>{message}</system-out>"),
            Verdict::Breach => format!("<failure message=\"{message}\"/>"),
            _ => format!("<skipped message=\"{message}\"/>"),
        };
        format!("  <testcase classname=\"{group}\" name=\"{}\">{inner}</testcase>\n", escape(name))
    };
    let property = |(name, value): (_, String)| {
        format!("    <property name=\"{name}\" value=\"{}\"/>\n", escape(&value))
    };
    let (tests, failures) = (verified.probes.len(), verified.count(Verdict::Breach));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuite name=\"maia verify\" tests=\"{tests}\" failures=\"{failures}\" skipped=\"{}\">\n  <properties>\n{}  </properties>\n{}</testsuite>\n",
        tests - failures - verified.count(Verdict::Held),
        String::from_iter(facts(verified).into_iter().map(property)),
        String::from_iter(verified.probes.iter().map(case)),
    )
}
