//! Profiles, flags and facts about the host in; a plan, or every diagnostic at once, out.
//!
//! The crate does no I/O. What it needs to know of the file system it asks of a [`Host`].
#![forbid(unsafe_code)]

mod address;
mod admission;
mod agent;
mod ceiling;
mod chain;
mod compile;
mod controls;
mod credentials;
mod diagnostic;
mod environment;
mod errand;
mod explain;
mod file_rules;
mod files;
mod flags;
mod git_views;
mod host;
mod jsonc;
mod keys;
mod limits;
mod mounts;
mod narrowing;
mod network;
mod paths;
mod pin;
mod profile;
mod protections;
mod proxy;
mod relocation;
mod report;
mod resolve;
mod settings;
mod settings_table;
mod starter;
mod suggestions;
mod summary;
mod terminal;
mod toolchains;
mod tree;
mod values;
mod within;

pub use address::without_credentials;
pub use admission::{Admission, examine, work_tree_of_profile};
pub use agent::{Fit, Offer};
pub use chain::{ListedProfile, ProfileSource, list_profiles, names_a_file};
pub use compile::{Policy, compile};
pub use controls::{Control, is_run_by_host};
pub use diagnostic::{Diagnostic, Diagnostics, Location, Problem, Subject, nearest};
pub use errand::Errand;
pub use explain::{Explanation, Operation, Verdict};
pub use flags::{Flags, spell_flag};
pub use host::{
    Entry, Facts, Host, Identity, MadeWorktree, Workspace, belongs_to_system, workspace_objection,
};
pub use keys::schema;
pub use limits::{change_limits, default_limits};
pub use network::{check_grant, parse_revocation};
pub use pin::Pin;
pub use relocation::{Relocation, lexically};
pub use report::{
    ConnectionReport, Effect, LimitReport, NetworkReport, Report, RuleReport, SourceReport, SpelledRule,
    VariableReport,
};
pub use settings::{check_variable_names, read_settings};
pub use settings_table::Settings;
pub use starter::starter_profile;
pub use suggestions::{MOST_MISSES, Suggestion, Suggestions};
pub use tree::Access;
pub use values::{format_size, parse_duration, sha256};
