//! Looks up the paths of a profile's rules on the host.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use maia_plan::Origin;

use crate::diagnostic::{Diagnostics, Problem, nearest};
use crate::host::{Entry, Identity, belongs_to_system, is_reserved, is_state};
use crate::profile::PathRule;
use crate::resolve::{Context, Link, Resolved};
use crate::tree::{Access, Rule};

/// A rule whose path has been found.
#[derive(Debug, Clone)]
pub(crate) struct Located {
    pub(crate) path: PathBuf,
    pub(crate) links: Vec<Link>,
    pub(crate) rule: Rule,
}

/// Looks up each rule, with relative paths starting at `anchor`.
pub(crate) fn locate<'a>(
    context: Context,
    rules: impl IntoIterator<Item = &'a PathRule>,
    anchor: &Path,
    diagnostics: &mut Diagnostics,
) -> Vec<Located> {
    let mut found = Vec::new();
    for rule in rules {
        if let Some(Resolved { path, links, .. }) =
            diagnostics.keep(&rule.origin, locate_one(context, rule, anchor))
        {
            found.push(Located { path, links, rule: Rule::new(rule.access, rule.origin.clone()) });
        }
    }
    found
}

/// Looks up rules that only bound others, so their paths need not exist and their links may lead anywhere.
pub(crate) fn locate_bounds<'a>(
    context: Context,
    rules: impl IntoIterator<Item = &'a PathRule>,
    anchor: &Path,
) -> Vec<Located> {
    let locate = |rule: &PathRule| {
        let Resolved { path, links, .. } = context.resolve(&context.absolute(&rule.written, anchor)).ok()?;
        Some(Located { path, links, rule: Rule::new(rule.access, rule.origin.clone()) })
    };
    rules.into_iter().filter_map(locate).collect()
}

/// The restrictions among `rules`, as they would stand had the workspace been the work tree at `outer`.
pub(crate) fn restrictions_at<'a>(
    context: Context,
    rules: impl IntoIterator<Item = &'a PathRule>,
    outer: &Path,
) -> Vec<Located> {
    let restricts = |rule: &&PathRule| rule.access < Access::Write && rule.written.is_relative();
    let mut found = locate_bounds(context, rules.into_iter().filter(restricts), outer);
    found.retain(|it| it.rule.access == Access::Deny || context.exists(&it.path));
    found
}

fn locate_one(context: Context, rule: &PathRule, anchor: &Path) -> Result<Resolved, Problem> {
    let PathRule { access, written, origin } = rule;
    if written.as_os_str().is_empty() {
        return Err(Problem::new(
            "this path is empty",
            "name a file or folder; \".\" is the whole workspace",
        ));
    }
    let absolute = context.absolute(written, anchor);
    // Wherever a link leads, hiding that place only narrows.
    let resolved = match access {
        Access::Deny => context.resolve(&absolute)?,
        Access::Read | Access::Write => context.resolve_trusted(&absolute)?,
    };
    let has_wildcard = written.as_os_str().as_bytes().iter().any(|byte| b"*?".contains(byte));
    // A Session could make a file called `*.env`, so that a name exists does not clear a denial.
    if resolved.entry == Entry::Missing || (has_wildcard && *access == Access::Deny) {
        check_spelling(written)?;
    }
    if is_reserved(&resolved.path) {
        let message = format!("a Session has its own {}", resolved.path.display());
        return Err(Problem::new(message, "remove the rule; /dev, /proc, /sys and /.maia cannot be changed"));
    }
    let in_workspace = context.facts.workspace.root.join(written);
    let meant_workspace = matches!(origin, Origin::Flag(_))
        && context.resolve(&in_workspace).is_ok_and(|it| it.entry != Entry::Missing);
    if resolved.entry == Entry::Missing && meant_workspace {
        let message =
            format!("{} does not exist; a flag's path starts at the current folder", resolved.path.display());
        return Err(Problem::new(message, format!("did you mean {}?", in_workspace.display())));
    }
    if *access != Access::Deny {
        check_grant(context, *access, &resolved)?;
    }
    Ok(resolved)
}

/// Catches what would otherwise be taken for the name of a file that is not there.
fn check_spelling(written: &Path) -> Result<(), Problem> {
    let text = written.to_string_lossy();
    let (message, suggestion) = if text.contains(['*', '?', '[', '{']) {
        ("is a pattern, and rules take none", "name each file, or the folder that holds them")
    } else if text.contains('$') || (text.starts_with('~') && !written.starts_with("~")) {
        ("is not expanded", "write the path out; only a leading ~/ is expanded")
    } else if text.contains('\\') {
        ("has a backslash", "separate folders with /")
    } else if text.trim() != text {
        ("begins or ends with a space", "remove the space")
    } else {
        return Ok(());
    };
    Err(Problem::new(format!("{text:?} {message}"), suggestion))
}

pub(crate) fn check_grant(context: Context, access: Access, resolved: &Resolved) -> Result<(), Problem> {
    let path = resolved.path.display();
    let writes_as_stranger = access == Access::Write && context.facts.identity == Identity::Unused;
    match resolved.entry {
        _ if is_state(&resolved.path, &context.facts.state) => Err(Problem::new(
            format!("{path} is part of Maia's own state"),
            "remove the rule; no Session may see it",
        )),
        Entry::Missing => {
            Err(Problem::new(format!("{path} does not exist"), suggest_existing(context, &resolved.path)))
        }
        Entry::Device => {
            Err(Problem::new(format!("{path} is a device"), "remove the rule; devices cannot be granted"))
        }
        Entry::Endpoint { .. } if access == Access::Read => Err(Problem::new(
            format!("{path} is a socket or a FIFO, which cannot be granted read-only"),
            "grant it for writing, if the Session may command what is behind it",
        )),
        _ if access == Access::Write && resolved.path.parent().is_none() => Err(Problem::new(
            "the whole host cannot be granted for writing",
            "name the folders that the work needs",
        )),
        _ if writes_as_stranger && belongs_to_system(&resolved.path) => Err(Problem::new(
            format!("{path} is the system's, and under a root Node writing there would be acting as root"),
            "work on a copy in another folder",
        )),
        _ => Ok(()),
    }
}

fn suggest_existing(context: Context, missing: &Path) -> String {
    let similar = || {
        let first_missing = missing.ancestors().take_while(|path| !context.exists(path)).last()?;
        let (folder, name) = (first_missing.parent()?, first_missing.file_name()?.to_str()?);
        let names = context.host.list(folder).ok()?;
        // A long list is not searched: with thousands of rules that would be slow.
        let name = nearest(name, names.iter().take(500).filter_map(|name| name.to_str()))?;
        Some(
            folder
                .join(name)
                .components()
                .chain(missing.strip_prefix(first_missing).ok()?.components())
                .collect(),
        )
    };
    match similar() {
        Some::<PathBuf>(path) => format!("did you mean {}?", path.display()),
        None => "create it first, or remove the rule".into(),
    }
}
