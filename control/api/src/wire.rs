//! On the Node's socket a caller sends a [`Request`] and gets a [`Reply`], each a line of JSON.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::Path;

use maia_plan::{Bytes, Inherited};
use maia_policy_compiler::Flags;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{CommandId, Confirmation, Error, Operation};

pub const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request<T> {
    pub version: u32,
    pub method: String,
    pub input: Option<T>,
    pub caller: Option<Caller>,
    pub command_id: Option<CommandId>,
    #[serde(default)]
    pub dry_run: bool,
    pub confirmation: Option<Confirmation>,
    /// The request is an agent's, and the Sessions that it starts get at most this policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<Box<Flags>>,
}

impl<T: Operation> Request<T> {
    pub fn new(input: T, caller: Option<Caller>) -> Self {
        let (version, method, input) = (PROTOCOL_VERSION, T::METHOD.name().into(), Some(input));
        Self {
            version,
            method,
            input,
            caller,
            command_id: None,
            dry_run: false,
            confirmation: None,
            coordinator: None,
        }
    }
}

/// The Node uses nothing of its own environment on a caller's behalf.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caller {
    /// Absolute and free of links.
    pub folder: Bytes,
    /// The folder's device and inode, to catch a Node that sees another one at that path.
    pub identity: Option<(u64, u64)>,
    #[serde(default)]
    pub environment: Vec<(Bytes, Bytes)>,
    #[serde(default)]
    pub inherited: Inherited,
    /// Which of `environment` have been asked for, so that a queued Session stores no other.
    #[serde(skip)]
    pub consulted: RefCell<Vec<usize>>,
}

impl Caller {
    pub fn variable(&self, name: &OsStr) -> Option<&OsStr> {
        let index = self.environment.iter().position(|(known, _)| known.0 == name)?;
        self.consulted.borrow_mut().push(index);
        Some(&self.environment[index].1)
    }

    /// Drops the variables that are not at these places.
    pub fn keep_only(&mut self, places: &[usize]) {
        let variables = std::mem::take(&mut self.environment).into_iter().enumerate();
        self.environment = variables.filter(|(index, _)| places.contains(index)).map(|(_, it)| it).collect();
    }

    /// The path in a variable, unless it is empty.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.variable(name.as_ref()).filter(|value| !value.is_empty()).map(Path::new)
    }
}

/// `{"ok":true,"result":…}` or `{"ok":false,"error":…}`.
#[derive(Debug)]
pub struct Reply<T>(pub Result<T, Error>);

#[derive(Serialize, Deserialize)]
struct Spelled<T, E> {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<E>,
}

impl<T: Serialize> Serialize for Reply<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let reply = self.0.as_ref();
        Spelled { ok: reply.is_ok(), result: reply.ok(), error: reply.err() }.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Reply<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spelled { result, error, .. } = Spelled::deserialize(deserializer)?;
        error.map(Err).or(result.map(Ok)).map(Self).ok_or_else(|| D::Error::missing_field("result"))
    }
}
