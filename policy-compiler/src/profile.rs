//! One profile as it is written, before its paths are looked up.

use std::ffi::OsString;
use std::path::PathBuf;

use jsonc_parser::ast::{Object, Value};
use maia_plan::Origin;
use maia_plan::agent::Permission;

use crate::agent::parse_permission;
use crate::diagnostic::{Diagnostics, Problem};
use crate::jsonc::Document;
use crate::keys::{self, Key, Meaning};
use crate::limits::LimitRules;
use crate::network::NetworkRules;
use crate::terminal::{TerminalRules, parse_right};
use crate::tree::Access;
use crate::values::{check_ref, check_variable_name};

pub(crate) const MAX_PROFILE_BYTES: usize = 1 << 20;
/// Paths, variables and hosts, in a profile with all that it extends and the flags.
pub(crate) const MAX_RULES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Profile {
    pub(crate) description: Option<String>,
    pub(crate) extends: Option<(OsString, Origin)>,
    pub(crate) paths: Vec<PathRule>,
    pub(crate) variables: Vec<VariableRule>,
    pub(crate) network: NetworkRules,
    /// It has the section, even if that is empty.
    pub(crate) speaks_of_network: bool,
    pub(crate) terminal: TerminalRules,
    pub(crate) speaks_of_terminal: bool,
    pub(crate) limits: LimitRules,
    pub(crate) base: Option<String>,
    pub(crate) snapshot: Option<bool>,
    pub(crate) connection: Option<(String, Origin)>,
    pub(crate) permission: Option<(Permission, Origin)>,
}

#[derive(Debug)]
pub(crate) struct PathRule {
    pub(crate) access: Access,
    pub(crate) written: PathBuf,
    pub(crate) origin: Origin,
}

#[derive(Debug, Clone)]
pub(crate) struct VariableRule {
    pub(crate) name: OsString,
    /// `None` passes the caller's.
    pub(crate) value: Option<OsString>,
    pub(crate) origin: Origin,
}

impl Profile {
    pub(crate) fn read(document: &Document, object: &Object, diagnostics: &mut Diagnostics) -> Self {
        let mut reader = Reader { document, diagnostics, profile: Self::default() };
        // A rough count first, so that a huge file costs one error. The exact count is made on the whole policy.
        if count_values(object) > 2 * MAX_RULES {
            reader.diagnostics.push(&document.origin(object), too_many_rules());
        } else {
            reader.section(object, keys::PROFILE);
        }
        reader.profile
    }

    pub(crate) fn rule_count(&self) -> usize {
        self.paths.len() + self.variables.len() + self.network.len() + self.terminal.len()
    }

    /// Adds the profile that this one extends.
    pub(crate) fn inherit(&mut self, parent: Self) {
        self.paths.splice(0..0, parent.paths);
        self.variables.splice(0..0, parent.variables);
        self.network.splice(0..0, parent.network);
        self.speaks_of_network |= parent.speaks_of_network;
        self.terminal.splice(0..0, parent.terminal);
        self.speaks_of_terminal |= parent.speaks_of_terminal;
        (self.base, self.snapshot) = (self.base.take().or(parent.base), self.snapshot.or(parent.snapshot));
        self.connection = self.connection.take().or(parent.connection);
        self.permission = self.permission.take().or(parent.permission);
        for (limit, rule) in parent.limits {
            self.limits.entry(limit).or_insert(rule);
        }
    }
}

pub(crate) fn too_many_rules() -> Problem {
    let message = format!("the policy has more than {MAX_RULES} rules");
    Problem::new(message, "grant whole folders in place of long lists of files")
}

fn count_values(object: &Object) -> usize {
    let count = |value: &Value| match value {
        Value::Object(object) => count_values(object).max(1),
        Value::Array(array) => array.elements.len().max(1),
        _ => 1,
    };
    object.properties.iter().map(|property| count(&property.value)).sum()
}

struct Reader<'a> {
    document: &'a Document,
    diagnostics: &'a mut Diagnostics,
    profile: Profile,
}

impl Reader<'_> {
    fn section(&mut self, object: &Object, section: &'static [Key]) {
        let mut seen = Vec::new();
        for property in &object.properties {
            let origin = self.document.origin(&property.name);
            let Some(key) = self.diagnostics.keep(&origin, keys::find(section, property.name.as_str()))
            else {
                continue;
            };
            if seen.contains(&key.name) {
                let problem =
                    Problem::new(format!("\"{}\" is given twice", key.name), "merge the two into one");
                self.diagnostics.push(&origin, problem);
            }
            seen.push(key.name);
            self.profile.speaks_of_network |= key.name == keys::NETWORK_SECTION;
            self.profile.speaks_of_terminal |= key.name == keys::TERMINAL_SECTION;
            self.value(key, &property.value);
        }
    }

    fn value(&mut self, key: &Key, value: &Value) {
        let origin = self.document.origin(value);
        match (key.meaning, value) {
            (Meaning::Section(keys), Value::Object(object)) => self.section(object, keys),
            (Meaning::Remark, Value::StringLit(_)) => {}
            (Meaning::Description, Value::StringLit(text)) => {
                self.profile.description = Some(text.value.to_string())
            }
            (Meaning::Extends, _) => self.profile.extends = self.text(value).map(|name| (name, origin)),
            (Meaning::Base, Value::StringLit(text)) => {
                self.profile.base = self.diagnostics.keep(&origin, check_ref(&text.value))
            }
            (Meaning::Connection, Value::StringLit(text)) => {
                self.profile.connection = Some((text.value.to_string(), origin))
            }
            (Meaning::Permission, Value::StringLit(text)) => {
                self.profile.permission =
                    self.diagnostics.keep(&origin, parse_permission(&text.value)).map(|it| (it, origin))
            }
            (Meaning::Snapshot, Value::BooleanLit(wanted)) => self.profile.snapshot = Some(wanted.value),
            (Meaning::Paths(access), Value::Array(array)) => {
                for element in &array.elements {
                    if let Some(path) = self.text(element) {
                        let origin = self.document.origin(element);
                        self.profile.paths.push(PathRule { access, written: path.into(), origin });
                    }
                }
            }
            (Meaning::Pass, Value::Array(array)) => {
                for element in &array.elements {
                    if let Some(name) = self.text(element) {
                        self.variable(VariableRule {
                            name,
                            value: None,
                            origin: self.document.origin(element),
                        });
                    }
                }
            }
            (Meaning::Network(kind), Value::Array(array)) => {
                for element in &array.elements {
                    let origin = self.document.origin(element);
                    let wrong_kind =
                        || Problem::new("expected a string or a port", "put it in double quotes");
                    let rule = Document::scalar(element).ok_or_else(wrong_kind).and_then(|it| kind.parse(it));
                    self.profile.network.extend(self.diagnostics.keep(&origin, rule).map(|it| (it, origin)));
                }
            }
            (Meaning::TerminalRights, Value::Array(array)) => {
                for element in &array.elements {
                    let Some(name) = self.text(element) else { continue };
                    let (origin, right) =
                        (self.document.origin(element), parse_right(&name.to_string_lossy()));
                    self.profile
                        .terminal
                        .extend(self.diagnostics.keep(&origin, right).map(|it| (it, origin)));
                }
            }
            (Meaning::Set, Value::Object(object)) => {
                let mut seen = std::collections::HashSet::new();
                for property in &object.properties {
                    let (name, origin) = (property.name.as_str(), self.document.origin(&property.name));
                    if !seen.insert(name) {
                        self.diagnostics
                            .push(&origin, Problem::new(format!("{name:?} is set twice"), "remove one"));
                    }
                    if let Some(value) = self.text(&property.value) {
                        self.variable(VariableRule { name: name.into(), value: Some(value), origin });
                    }
                }
            }
            (Meaning::Limit(limit), Value::StringLit(_) | Value::NumberLit(_)) => {
                let text = Document::scalar(value).unwrap_or_default();
                if let Some(amount) = self.diagnostics.keep(&origin, limit.parse(text)) {
                    self.profile.limits.insert(limit, (amount, origin));
                }
            }
            (meaning, _) => {
                let (kind, example) = match meaning {
                    Meaning::Section(_) | Meaning::Set => ("an object", "{ ... }"),
                    Meaning::Paths(_) | Meaning::Pass | Meaning::Network(_) | Meaning::TerminalRights => {
                        ("a list", "[\"...\"]")
                    }
                    Meaning::Limit(_) => ("a number or a string", "\"...\""),
                    Meaning::Snapshot => ("true or false", "true"),
                    _ => ("a string", "\"...\""),
                };
                let name = key.name;
                let problem = Problem::new(
                    format!("\"{name}\" must be {kind}"),
                    format!("write \"{name}\": {example}"),
                );
                self.diagnostics.push(&origin, problem);
            }
        }
    }

    fn text(&mut self, value: &Value) -> Option<OsString> {
        let text = match value.as_string_lit().map(|literal| &*literal.value) {
            None => Err(Problem::new("expected a string", "put it in double quotes")),
            Some(text) if text.contains('\0') => Err(Problem::new("this holds a NUL character", "remove it")),
            Some(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(Problem::new("this holds bytes that are not UTF-8", "save the file as UTF-8"))
            }
            Some(text) => Ok(text.into()),
        };
        self.diagnostics.keep(&self.document.origin(value), text)
    }

    fn variable(&mut self, rule: VariableRule) {
        if self.diagnostics.keep(&rule.origin, check_variable_name(&rule.name)).is_some() {
            self.profile.variables.push(rule);
        }
    }
}
