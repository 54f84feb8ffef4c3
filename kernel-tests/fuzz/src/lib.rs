//! One function for each kind of input. It panics if a parser does, or if the result breaks one of its promises.

mod executor;
#[allow(dead_code, reason = "the compiler's own tests use the rest")]
#[path = "../../../policy-compiler/tests/compiler/host.rs"]
mod host;
mod profile;
mod records;
mod terminal;
mod wire;

// For the table of mounts.
use maia_sandbox::{Doing, Result};

/// Returns whether the input was understood, which shows that the seeds get past the first check.
pub type Target = fn(&[u8]) -> bool;

/// Each has a folder of its name in `seeds`.
pub const TARGETS: [(&str, Target); 13] = [
    ("dns", maia_egress::fuzzing::dns),
    ("executor", executor::messages),
    ("git-index", maia_git::fuzzing::index),
    ("git-text", maia_git::fuzzing::text),
    ("git-tree", maia_git::fuzzing::tree),
    ("keys", terminal::keys),
    ("lists", records::lists),
    ("opening", maia_egress::fuzzing::opening),
    ("output", records::output),
    ("profile", profile::files),
    ("terminal", terminal::output),
    ("values", wire::values),
    ("wire", wire::frames),
];
