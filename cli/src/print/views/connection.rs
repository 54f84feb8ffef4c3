use maia_api::List;
use maia_api::connection::{Connection, Granted, One};

use super::{fields, line, listing, or_blank, short};

fn account(Connection { base_url, vendor, .. }: &Connection) -> String {
    match (base_url, vendor.map(|it| it.program())) {
        (Some(url), Some(program)) => format!("gateway {url}, for {program}"),
        (Some(url), None) => format!("gateway {url}"),
        (None, program) => format!("sign-in of {}", or_blank(program)),
    }
}

fn state(connection: &Connection) -> String {
    if connection.enabled { "enabled" } else { "disabled" }.into()
}

pub(crate) fn stored(connection: &Connection) -> String {
    let next =
        format!("No Project can use it yet. In one, run: maia connection grant set {}\n", connection.name);
    line(&connection.name, &format!("is a {}", account(connection)))
        + if connection.grants.is_empty() { &next } else { "" }
}

pub(crate) fn listed(list: &List<Connection>) -> String {
    let rows = list.items.iter().map(|it| {
        [it.name.clone(), state(it), it.max_sessions.to_string(), it.grants.len().to_string(), account(it)]
    });
    listing(["NAME", "STATE", "CAP", "PROJECTS", "ACCOUNT"], rows, &list.next_cursor)
}

pub(crate) fn shown(One { connection, active_sessions }: &One) -> String {
    let rows = [
        ("Connection", connection.id.to_string()),
        ("Name", connection.name.clone()),
        ("Account", account(connection)),
        ("State", state(connection)),
        ("Sessions", format!("{active_sessions} of at most {}", connection.max_sessions)),
        ("Revision", connection.revision.to_string()),
    ];
    fields(
        rows.into_iter()
            .chain(connection.grants.iter().map(|it| ("Granted to", it.root.display().to_string()))),
    )
}

pub(crate) fn grants(list: &List<Granted>) -> String {
    let rows = list
        .items
        .iter()
        .map(|it| [it.connection.clone(), short(it.project_id), it.root.display().to_string()]);
    listing(["CONNECTION", "PROJECT", "FOLDER"], rows, &list.next_cursor)
}
