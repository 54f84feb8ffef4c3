//! The keys of a profile. The reader, its suggestions and the JSON Schema all come from this one table.

use maia_plan::TerminalRight;
use serde_json::{Map, Value, json};

use crate::diagnostic::{Problem, nearest};
use crate::limits::Limit;
use crate::network::NetworkKey;
use crate::tree::Access;

pub(crate) struct Key {
    pub(crate) name: &'static str,
    description: &'static str,
    pub(crate) meaning: Meaning,
}

#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    Section(&'static [Key]),
    /// Text for people and editors.
    Remark,
    Description,
    Extends,
    Paths(Access),
    Pass,
    Set,
    Base,
    Snapshot,
    Limit(Limit),
    Network(NetworkKey),
    TerminalRights,
    Connection,
    Permission,
}

const fn key(name: &'static str, meaning: Meaning, description: &'static str) -> Key {
    Key { name, description, meaning }
}

pub(crate) const NETWORK_SECTION: &str = "network";
pub(crate) const TERMINAL_SECTION: &str = "terminal";

pub(crate) const PROFILE: &[Key] = &[
    key("$schema", Meaning::Remark, "The schema for an editor to use."),
    key("description", Meaning::Description, "One line, shown by `maia policy list`."),
    key(
        "extends",
        Meaning::Extends,
        "The profile to start from: a name or a file. Default: workspace-write.",
    ),
    key(
        "filesystem",
        Meaning::Section(FILESYSTEM),
        "The most specific path wins; at a tie, deny, then read.",
    ),
    key("environment", Meaning::Section(ENVIRONMENT), "Variables beyond the built-in allow-list."),
    key("limits", Meaning::Section(LIMITS), "What the Session may use."),
    key(NETWORK_SECTION, Meaning::Section(NETWORK), "What it may reach beyond its own loopback."),
    key(TERMINAL_SECTION, Meaning::Section(TERMINAL), "What its output may ask of your terminal."),
    key("connection", Meaning::Connection, "The model account that it may use, by name."),
    key("workspace", Meaning::Section(WORKSPACE), "How its work is kept apart, to be reviewed or undone."),
    key("permission", Meaning::Permission, "Whether an executor's tool calls wait for a person."),
];

const FILESYSTEM: &[Key] = &[
    key("read", Meaning::Paths(Access::Read), "Files and folders to show read-only."),
    key("write", Meaning::Paths(Access::Write), "Files and folders to show writable."),
    key("deny", Meaning::Paths(Access::Deny), "Parts of a grant to hide."),
];

const ENVIRONMENT: &[Key] = &[
    key("pass", Meaning::Pass, "Names of the caller's variables to pass in."),
    key("set", Meaning::Set, "Variables to set, by name."),
];

const NETWORK: &[Key] = &[
    key("allow", Meaning::Network(NetworkKey::Allow), "Hosts to connect to by TCP: HOST[:PORT][=ADDRESS]."),
    key("hostPorts", Meaning::Network(NetworkKey::HostPort), "Ports of the host's loopback to reach."),
    key(
        "publish",
        Meaning::Network(NetworkKey::Publish),
        "Ports to offer on the host's loopback: [HOSTPORT:]PORT.",
    ),
];

const TERMINAL: &[Key] =
    &[key("allow", Meaning::TerminalRights, "Control sequences that act on your machine, and are to pass.")];

const WORKSPACE: &[Key] = &[
    key("base", Meaning::Base, "Work in a new worktree and branch made from this ref."),
    key("snapshot", Meaning::Snapshot, "Record the checkout first, for `session diff` and `session undo`."),
];

const LIMITS: &[Key] = &[
    key(Limit::Memory.name(), Meaning::Limit(Limit::Memory), "Memory and swap together, such as \"4GiB\"."),
    key(Limit::Cpus.name(), Meaning::Limit(Limit::Cpus), "Processor time, in processors, such as 0.5."),
    key(Limit::Processes.name(), Meaning::Limit(Limit::Processes), "Processes and threads."),
    key(Limit::Tmp.name(), Meaning::Limit(Limit::Tmp), "The size of /tmp and /dev/shm together."),
    key(Limit::Timeout.name(), Meaning::Limit(Limit::Timeout), "The longest it may run, such as \"2h\"."),
];

/// Finds `name` among the keys of one section, or says what was probably meant.
pub(crate) fn find(section: &'static [Key], name: &str) -> Result<&'static Key, Problem> {
    if let Some(key) = section.iter().find(|key| key.name == name) {
        return Ok(key);
    }
    let names = || section.iter().map(|key| key.name);
    let last_part = name.rsplit('.').next().unwrap_or(name);
    let elsewhere = PROFILE.iter().find_map(|parent| match parent.meaning {
        Meaning::Section(keys) => Some((parent.name, keys.iter().find(|key| key.name == last_part)?.name)),
        _ => None,
    });
    let abbreviated = || names().find(|known| name.len() > 2 && known.starts_with(name));
    let suggestion = match (nearest(name, names()).or_else(abbreviated), elsewhere) {
        (Some(known), _) => format!("did you mean \"{known}\"?"),
        (None, Some((parent, known))) => format!("write it as \"{parent}\": {{ \"{known}\": ... }}"),
        (None, None) => format!("the keys here are: {}", names().collect::<Vec<_>>().join(", ")),
    };
    Err(Problem::new(format!("unknown key {name:?}"), suggestion))
}

/// The JSON Schema of a profile.
pub fn schema() -> Value {
    let mut schema = section_schema(PROFILE);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Maia Execution Profile".into();
    schema
}

fn section_schema(keys: &[Key]) -> Value {
    let describe = |key: &Key| {
        let mut schema = match key.meaning {
            Meaning::Section(keys) => section_schema(keys),
            Meaning::Remark
            | Meaning::Description
            | Meaning::Extends
            | Meaning::Base
            | Meaning::Connection => {
                json!({ "type": "string" })
            }
            Meaning::Snapshot => json!({ "type": "boolean" }),
            Meaning::Paths(_) | Meaning::Pass | Meaning::Network(NetworkKey::Allow) => {
                json!({ "type": "array", "items": { "type": "string", "minLength": 1 } })
            }
            Meaning::Network(_) => json!({ "type": "array", "items": { "type": ["integer", "string"] } }),
            Meaning::TerminalRights => {
                json!({ "type": "array", "items": { "enum": TerminalRight::ALL.map(TerminalRight::name) } })
            }
            Meaning::Set => json!({ "type": "object", "additionalProperties": { "type": "string" } }),
            Meaning::Limit(Limit::Timeout) => json!({ "type": "string" }),
            Meaning::Limit(_) => json!({ "type": ["number", "string"], "exclusiveMinimum": 0 }),
            Meaning::Permission => json!({ "enum": ["ask", "allow"] }),
        };
        schema["description"] = key.description.into();
        (key.name.to_owned(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(describe).collect();
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}
