use maia_api::List;
use maia_api::audit::Audited;
use maia_api::denial::Cause;
use maia_api::session::Shown;

use super::{line, or_blank, records, resources, session, table, work};

pub(crate) fn page(audited: &Audited) -> String {
    let Audited { session: mut record, policy, grants, denials, changes, changes_absent, usage, receipts } =
        audited.clone();
    // It has a section of its own.
    record.end.iter_mut().for_each(|end| end.usage = Default::default());
    let section =
        |title: &str, body: String| format!("\n{title}\n{}", if body.is_empty() { "none\n" } else { &body });
    let refused = |is_call: bool| {
        let own = denials.items.iter().filter(|it| (it.refusal.cause == Cause::SystemCall) == is_call);
        table(own.map(|it| [it.refusal.target.clone(), format!("x{}", it.count), it.refusal.rule.clone()]))
    };
    let more = |count: u64| or_blank((count > 0).then(|| format!("and {count} more that were not kept\n")));
    let gap = or_blank(denials.incomplete.as_ref().map(|why| line("This is not all:", why)));
    let reached = table(denials.reached.iter().map(|it| [it.target.clone(), format!("x{}", it.connections)]));
    let grants = (!grants.is_empty()).then(|| records::grants(&List { items: grants, next_cursor: None }));
    let files =
        changes.map_or_else(|| line("Not known:", &or_blank(changes_absent)), |it| work::differences(&it));
    let absent = String::from_iter(usage.absent.iter().map(|why| line("Not measured:", why)));
    [
        session::shown(&Shown { session: record, policy }),
        section("GRANTS", grants.unwrap_or_default()),
        section("HOSTS REACHED", reached + &more(denials.reached_omitted) + &gap),
        section("REFUSED", refused(false) + &more(denials.omitted) + &gap),
        section("SYSTEM CALLS DENIED", refused(true) + &gap),
        section("FILES CHANGED", files),
        section("USAGE", resources::usage(&usage.usage) + "\n" + &absent),
        section("RECEIPTS", records::receipts(&List { next_cursor: None, ..receipts })),
    ]
    .concat()
}
