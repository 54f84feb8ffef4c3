//! The bounds on what users write. Within them any text is kept as it is, and escaped where it is shown.

use std::collections::BTreeMap;

use maia_api::Error;

use crate::Result;

const MOST_CHARACTERS: usize = 256;
const MOST_LABELS: usize = 32;

pub(crate) fn check(what: &str, text: &str) -> Result<()> {
    if text.chars().nth(MOST_CHARACTERS).is_some() {
        Err(Error::invalid(format!("{what} is longer than {MOST_CHARACTERS} characters"), "shorten it"))
    } else if text.contains('\0') {
        Err(Error::invalid(format!("{what} holds a NUL character"), "remove it"))
    } else {
        Ok(())
    }
}

/// One that a reference can match.
pub(crate) fn check_name(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        Err(Error::invalid(format!("{what} is blank"), "write something"))
    } else if text == "last" {
        Err(Error::invalid(format!("{what} cannot be \"last\", which means the newest"), "choose another"))
    } else {
        check(what, text)
    }
}

pub(crate) fn check_labels(labels: &BTreeMap<String, String>) -> Result<()> {
    if labels.len() > MOST_LABELS {
        return Err(Error::invalid(format!("there are more than {MOST_LABELS} labels"), "remove some"));
    }
    labels.iter().try_for_each(|(key, value)| {
        if key.is_empty() || key.contains('=') {
            return Err(Error::invalid("a label's key is empty, or holds \"=\"", "write KEY=VALUE"));
        }
        check("a label's key", key).and(check("a label's value", value))
    })
}
