//! Answers "may the Session read or write this path, or connect to this host, and which rule says so?"

use std::path::Path;

use maia_plan::network::{AddressKind, Host as Server, LOOPBACKS, classify, decide, parse_destination};
use maia_plan::{MountKind, Origin, base};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compile::Policy;
use crate::diagnostic::{Diagnostics, Problem};
use crate::host::{Facts, Host, is_reserved};
use crate::resolve::{Context, Resolved};
use crate::tree::{Access, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    Read,
    Write,
    Connect,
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
    /// After following the links that the Session can see. For a connection, `HOST:PORT`.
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
        let (context, mut diagnostics) = (Context { host, facts }, Diagnostics::default());
        if operation == Operation::Connect {
            let explained = self.explain_connection(facts, &path.to_string_lossy());
            return diagnostics.keep(&Origin::BuiltIn("the host to explain"), explained).ok_or(diagnostics);
        }
        let resolved = self.resolve_inside(context, &context.absolute(path, &facts.folder));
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

    /// Follows only the links that the Session has.
    pub(crate) fn resolve_inside(&self, context: Context, path: &Path) -> Result<Resolved, Problem> {
        context.resolve_while(path, |link| {
            !is_reserved(link)
                && (self.files.tree.access(link) > Access::Deny || self.files.links.contains_key(link))
        })
    }

    /// It looks up no name, so one that leads to a private address is refused later all the same.
    fn explain_connection(&self, facts: &Facts, destination: &str) -> Result<Explanation, Problem> {
        let (server, port) = parse_destination(destination)?;
        let (port, network) = (port.unwrap_or(443), &self.plan.network);
        let (kind, leads_to_host) = match &server {
            Server::Address(address) => (classify(*address, &[]), LOOPBACKS.contains(address)),
            Server::Name(name) if name == "localhost" || facts.own_names.contains(name) => {
                (AddressKind::Loopback, name == "localhost")
            }
            Server::Name(_) => (AddressKind::Public, false),
        };
        let host_port = network.host_ports.iter().find(|(it, _)| *it == port && leads_to_host);
        let allowed = decide(network.rules(), &server, Some(port));
        let allowed = network.allow.iter().rfind(|(rule, _)| Some(rule) == allowed);
        let (verdict, rule, origin) = match (host_port, allowed) {
            (Some((_, origin)), _) => (Verdict::Allowed, Some(format!("host-port {port}")), origin),
            _ if kind == AddressKind::Loopback => {
                (Verdict::Private, None, &Origin::BuiltIn("every Session has its own"))
            }
            (_, Some((rule, origin))) if kind == AddressKind::Public || rule.pin.is_some() => {
                (Verdict::Allowed, Some(format!("net {rule}")), origin)
            }
            (_, Some(_)) => {
                (Verdict::Denied, None, &Origin::BuiltIn("an address that is not public must be pinned"))
            }
            (_, None) => (Verdict::Denied, None, &Origin::BuiltIn("what no rule allows is refused")),
        };
        let (path, origin) = (format!("{server}:{port}"), origin.to_string());
        Ok(Explanation { operation: Operation::Connect, path, verdict, rule, origin })
    }

    pub(crate) fn judge<'a>(&'a self, operation: Operation, path: &'a Path) -> Judgement<'a> {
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
            (Access::Read, _) if rule.role == Role::PackageCache => Verdict::Private,
            (Access::Read, _) => Verdict::Denied,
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
