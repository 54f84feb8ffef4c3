//! Answers "may the Session read or write this path, and which rule says so?"

use std::path::Path;

use maia_plan::{MountKind, Origin, base};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compile::Policy;
use crate::diagnostic::Diagnostics;
use crate::host::{Facts, Host, is_reserved};
use crate::resolve::Context;
use crate::tree::{Access, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// It reaches the host's file, as far as the file's own permissions let it.
    Allowed,
    Denied,
    /// It reaches the Session's own file, and the host's is untouched.
    Private,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub operation: Operation,
    /// After following the links that the Session can see.
    pub path: String,
    pub verdict: Verdict,
    /// The deciding rule, as in `deny /src/app/secrets`. Absent when no rule covers the path.
    pub rule: Option<String>,
    /// Where that rule was written.
    pub origin: String,
}

/// The verdict, the deciding rule's word and path, and where that was written.
type Judgement<'a> = (Verdict, Option<(&'a str, &'a Path)>, Origin);

impl Policy {
    /// A relative `path` starts at the caller's folder.
    pub fn explain(
        &self,
        host: &dyn Host,
        facts: &Facts,
        operation: Operation,
        path: &Path,
    ) -> Result<Explanation, Diagnostics> {
        let context = Context { host, facts };
        let is_visible = |link: &Path| {
            !is_reserved(link)
                && (self.files.tree.access(link) > Access::Deny || self.files.links.contains_key(link))
        };
        let mut diagnostics = Diagnostics::default();
        let resolved = context.resolve_while(&context.absolute(path, &facts.folder), is_visible);
        let Some(resolved) = diagnostics.keep(&Origin::BuiltIn("the path to explain"), resolved) else {
            return Err(diagnostics);
        };
        let (verdict, rule, origin) = self.judge(operation, &resolved.path);
        let rule = rule.map(|(word, path)| format!("{word} {}", path.display()));
        Ok(Explanation {
            operation,
            path: resolved.path.display().to_string(),
            verdict,
            rule,
            origin: origin.to_string(),
        })
    }

    fn judge<'a>(&'a self, operation: Operation, path: &'a Path) -> Judgement<'a> {
        let only_to_read = if operation == Operation::Read { Verdict::Private } else { Verdict::Denied };
        if let Some(file) =
            self.plan.mounts.iter().find(|it| it.path == path && matches!(it.kind, MountKind::File(_)))
        {
            return (only_to_read, Some(("private", path)), file.origin.clone());
        }
        if let Some(judged) = judge_reserved(operation, path) {
            return judged;
        }
        let Some((at, rule)) = self.files.tree.decide(path) else {
            return (Verdict::Denied, None, Origin::BuiltIn("what no rule grants does not exist"));
        };
        let verdict = match (rule.access, operation) {
            (Access::Write, _) | (Access::Read, Operation::Read) => Verdict::Allowed,
            (Access::Read, Operation::Write) if rule.role == Role::PackageCache => Verdict::Private,
            (Access::Read, Operation::Write) => Verdict::Denied,
            (Access::Deny, _) => {
                // A denial with no grant between it and a private folder leaves that folder showing.
                let mut above = path.ancestors().take_while(|it| self.files.tree.access(it) == Access::Deny);
                match above.find_map(|it| self.files.private.get_key_value(it)) {
                    Some((at, private)) => {
                        return (Verdict::Private, Some(("private", at)), private.origin());
                    }
                    None => Verdict::Denied,
                }
            }
        };
        (verdict, Some((rule.access.name(), at)), rule.origin.clone())
    }
}

/// Judges a path in /dev, /proc, /sys or Maia's own folder, which no rule can change.
fn judge_reserved(operation: Operation, path: &Path) -> Option<Judgement<'_>> {
    let folder = base::RESERVED_FOLDERS.iter().map(Path::new).find(|folder| path.starts_with(folder))?;
    let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    let is_reading = operation == Operation::Read;
    let verdict = if is_in(base::SCRATCH_FOLDERS) {
        return None;
    } else if base::DEVICES.iter().any(|name| path == Path::new("/dev").join(name))
        || (is_reading && is_in(&[base::PROCESSOR_FOLDER]))
    {
        Verdict::Allowed
    } else if is_in(&[
        "/proc/self",
        "/dev/pts",
        "/dev/ptmx",
        "/dev/fd",
        "/dev/stdin",
        "/dev/stdout",
        "/dev/stderr",
    ]) || (is_reading && (path == folder || is_in(&["/proc", base::CGROUP_FOLDER])))
    {
        Verdict::Private
    } else {
        Verdict::Denied
    };
    Some((verdict, Some(("private", folder)), Origin::BuiltIn("every Session has its own")))
}
