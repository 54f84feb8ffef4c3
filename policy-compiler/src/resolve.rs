//! Follows a path as the kernel would, and notes each link on the way.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::diagnostic::Problem;
use crate::host::{Entry, Facts, Host, is_state};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4095;

#[derive(Debug, Clone)]
pub(crate) struct Resolved {
    /// Absolute and free of links, whether or not it exists.
    pub(crate) path: PathBuf,
    pub(crate) entry: Entry,
    pub(crate) links: Vec<Link>,
}

#[derive(Debug, Clone)]
pub(crate) struct Link {
    pub(crate) path: PathBuf,
    pub(crate) target: PathBuf,
}

/// The host, as seen by one compilation.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) host: &'a dyn Host,
    pub(crate) facts: &'a Facts,
}

impl Context<'_> {
    pub(crate) fn resolve(&self, path: &Path) -> Result<Resolved, Problem> {
        self.resolve_while(path, |_| true)
    }

    /// Resolves the absolute `path`, taking a link as a plain name where `follows` says no.
    pub(crate) fn resolve_while(
        &self,
        path: &Path,
        follows: impl Fn(&Path) -> bool,
    ) -> Result<Resolved, Problem> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(Problem::new("this path is longer than Linux allows", "name a folder that holds it"));
        }
        let root = Entry::Folder { owner: 0 };
        let mut resolved = Resolved { path: PathBuf::from("/"), entry: root.clone(), links: Vec::new() };
        let mut remaining: VecDeque<OsString> = parts(path).collect();
        while let Some(part) = remaining.pop_front() {
            let is_in_folder = resolved.entry.is_folder();
            if part == ".." {
                resolved.path.pop();
            } else {
                resolved.path.push(&part);
            }
            resolved.entry =
                if is_in_folder || part == ".." { self.entry(&resolved.path)? } else { Entry::Missing };
            let Entry::Link(target) = resolved.entry.clone() else { continue };
            if !follows(&resolved.path) {
                continue;
            }
            if resolved.links.len() == MAX_LINKS {
                let message = format!("{} leads into a loop of links", path.display());
                return Err(Problem::new(message, "repair the links, or name the real path"));
            }
            parts(&target).rev().for_each(|part| remaining.push_front(part));
            let parent =
                resolved.path.parent().filter(|_| target.is_relative()).unwrap_or(Path::new("/")).to_owned();
            resolved.entry = self.entry(&parent)?;
            resolved.links.push(Link { path: std::mem::replace(&mut resolved.path, parent), target });
        }
        Ok(resolved)
    }

    /// Resolves a path that is about to be granted or believed, which no Session may have had a hand in.
    pub(crate) fn resolve_trusted(&self, path: &Path) -> Result<Resolved, Problem> {
        let resolved = self.resolve(path)?;
        match resolved.links.iter().find(|link| self.session_could_write(&link.path)) {
            None => Ok(resolved),
            Some(link) => Err(Problem::new(
                format!("{} is a link, in a folder where a Session could have made it", link.path.display()),
                format!("if you mean where it leads, name that: {}", resolved.path.display()),
            )),
        }
    }

    pub(crate) fn session_could_write(&self, path: &Path) -> bool {
        let Facts { workspace, state, .. } = self.facts;
        let in_repository =
            workspace.enclosing.iter().chain([&workspace.root]).any(|it| path.starts_with(it))
                || path.starts_with(workspace.checkout());
        !is_state(path, state) && (in_repository || self.host.was_writable(path))
    }

    pub(crate) fn entry(&self, path: &Path) -> Result<Entry, Problem> {
        self.host.entry(path).map_err(|error| {
            Problem::new(
                format!("cannot look at {}: {error}", path.display()),
                "check the path and its permissions",
            )
        })
    }

    /// The caller's variable, unless it is empty.
    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        self.host.variable(name.as_ref()).filter(|value| !value.is_empty())
    }

    pub(crate) fn exists(&self, path: &Path) -> bool {
        self.host.entry(path).is_ok_and(|entry| entry != Entry::Missing)
    }

    /// Makes `written` absolute: `~` is the caller's home, and the rest starts at `anchor`.
    pub(crate) fn absolute(&self, written: &Path, anchor: &Path) -> PathBuf {
        match written.strip_prefix("~") {
            Ok(rest) => self.facts.home.join(rest),
            Err(_) => anchor.join(written),
        }
    }
}

fn parts(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named.map(|part| part.as_os_str().to_owned())
}
