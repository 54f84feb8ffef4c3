//! The policy flags of a launch, read as one more profile.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use maia_plan::agent::{Permission, Role};
use maia_plan::{Bytes, Origin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Fit;
use crate::diagnostic::Diagnostics;
use crate::limits::Limit;
use crate::network::NetworkKey;
use crate::pin::Pin;
use crate::profile::{PathRule, Profile, VariableRule};
use crate::terminal;
use crate::tree::Access;
use crate::values::{check_ref, check_variable_name};

/// The flags as they were typed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Flags {
    pub execution_profile: Option<Bytes>,
    pub read: Vec<Bytes>,
    pub write: Vec<Bytes>,
    pub deny: Vec<Bytes>,
    /// `NAME` or `NAME=VALUE`.
    pub env: Vec<Bytes>,
    pub memory: Option<String>,
    pub cpus: Option<String>,
    pub processes: Option<String>,
    pub tmp: Option<String>,
    pub timeout: Option<String>,
    pub no_limits: bool,
    pub net: Vec<String>,
    pub host_port: Vec<String>,
    pub publish: Vec<String>,
    pub base: Option<String>,
    pub snapshot: bool,
    pub terminal_allow: Vec<String>,
    /// A Connection's name or ID.
    pub connection: Option<String>,
    pub permission: Option<Permission>,
    pub role: Option<Role>,
    /// The Node sets it.
    #[schemars(skip)]
    pub fit: Fit,
    /// The Node sets it, for a Routine.
    #[schemars(skip)]
    pub pin: Option<Box<Pin>>,
}

pub(crate) fn flag_origin(name: &str, value: impl AsRef<OsStr>) -> Origin {
    Origin::Flag(format!("--{name} {}", value.as_ref().display()).trim_end().into())
}

/// As it would be typed in a shell.
pub fn spell_flag(name: &str, value: &str) -> String {
    format!("--{name} {}", shlex::try_quote(value).expect("no path or host holds a NUL"))
}

impl Flags {
    /// The fields in which an agent can ask for something other than it has.
    pub const FOR_AGENTS: [&str; 11] = [
        "executionProfile",
        "deny",
        "memory",
        "cpus",
        "processes",
        "timeout",
        "base",
        "snapshot",
        "connection",
        "permission",
        "role",
    ];

    /// As `maia` takes them.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = Vec::new();
        let mut add = |name: &str, values: &mut dyn Iterator<Item = &OsStr>| {
            words.extend(values.map(|value| [format!("--{name}=").as_ref(), value].join(OsStr::new(""))));
        };
        #[rustfmt::skip]
        let Self {
            execution_profile, read, write, deny, env, memory, cpus, processes, tmp, timeout, no_limits, net, host_port,
            publish, base, snapshot, terminal_allow, connection, permission, role, fit: _, pin: _,
        } = self;
        let paths = [
            ("execution-profile", execution_profile.as_slice()),
            ("read", read),
            ("write", write),
            ("deny", deny),
            ("env", env),
        ];
        paths.into_iter().for_each(|(name, values)| add(name, &mut values.iter().map(|it| &**it)));
        let spell = |value: serde_json::Value| value.as_str().map(String::from);
        let (permission, role) = (spell(serde_json::json!(permission)), spell(serde_json::json!(role)));
        #[rustfmt::skip]
        let texts = [
            ("memory", memory.as_slice()), ("cpus", cpus.as_slice()), ("processes", processes.as_slice()), ("tmp", tmp.as_slice()),
            ("timeout", timeout.as_slice()), ("net", net), ("host-port", host_port), ("publish", publish), ("base", base.as_slice()),
            ("terminal-allow", terminal_allow), ("connection", connection.as_slice()), ("permission", permission.as_slice()),
            ("role", role.as_slice()),
        ];
        texts.into_iter().for_each(|(name, values)| add(name, &mut values.iter().map(OsStr::new)));
        words.extend(
            [("--no-limits", no_limits), ("--snapshot", snapshot)]
                .into_iter()
                .filter(|(_, is_set)| **is_set)
                .map(|(it, _)| it.into()),
        );
        words
    }

    pub(crate) fn to_profile(&self, diagnostics: &mut Diagnostics) -> Profile {
        let extends = self.execution_profile.as_ref();
        let extends = extends.map(|name| (name.0.clone(), flag_origin("execution-profile", &name.0)));
        let mut profile = Profile { extends, snapshot: self.snapshot.then_some(true), ..Profile::default() };
        profile.base =
            self.base.as_ref().and_then(|base| diagnostics.keep(&flag_origin("base", base), check_ref(base)));

        for (access, paths) in
            [(Access::Read, &self.read), (Access::Write, &self.write), (Access::Deny, &self.deny)]
        {
            for Bytes(path) in paths {
                profile.paths.push(PathRule {
                    access,
                    written: path.into(),
                    origin: flag_origin(access.name(), path),
                });
            }
        }
        for variable in &self.env {
            let mut parts = variable.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
            let (name, value) = (parts.next().unwrap_or_default(), parts.next());
            // The value may be a secret, so no origin repeats it.
            let origin = flag_origin("env", name);
            if diagnostics.keep(&origin, check_variable_name(name)).is_some() {
                profile.variables.push(VariableRule {
                    name: name.into(),
                    value: value.map(Into::into),
                    origin,
                });
            }
        }
        for (limit, text) in [
            (Limit::Memory, &self.memory),
            (Limit::Cpus, &self.cpus),
            (Limit::Processes, &self.processes),
            (Limit::Tmp, &self.tmp),
            (Limit::Timeout, &self.timeout),
        ] {
            let Some(text) = text else { continue };
            let origin = flag_origin(limit.name(), text);
            if let Some(amount) = diagnostics.keep(&origin, limit.parse(text)) {
                profile.limits.insert(limit, (amount, origin));
            }
        }
        for (kind, texts) in [
            (NetworkKey::Allow, &self.net),
            (NetworkKey::HostPort, &self.host_port),
            (NetworkKey::Publish, &self.publish),
        ] {
            for text in texts {
                let origin = flag_origin(kind.flag(), text);
                profile.network.extend(diagnostics.keep(&origin, kind.parse(text)).map(|it| (it, origin)));
            }
        }
        for text in &self.terminal_allow {
            let origin = flag_origin(terminal::FLAG, text);
            profile
                .terminal
                .extend(diagnostics.keep(&origin, terminal::parse_right(text)).map(|it| (it, origin)));
        }
        profile.connection =
            self.connection.as_ref().map(|name| (name.clone(), flag_origin("connection", name)));
        profile.permission = self.permission.map(|it| (it, flag_origin("permission", "")));
        profile
    }
}
