//! Rules by path, where the most specific one decides.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use maia_plan::Origin;
use serde::{Deserialize, Serialize};

/// What a Session may do with the host's files, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Deny,
    Read,
    Write,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rule {
    pub(crate) access: Access,
    pub(crate) role: Role,
    pub(crate) origin: Origin,
}

/// How a rule is carried out, where its access does not say all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// Part of every sandbox already.
    Base,
    /// Read as any user of the host could.
    Public,
    /// Read, with changes going to a private layer.
    PackageCache,
    /// A part of a writable grant that Maia keeps read-only.
    Protected,
    /// A git folder, written through a view.
    Git,
    /// A sign-in's folder. Only Sessions use what is in it.
    Account,
}

impl Rule {
    pub(crate) fn new(access: Access, origin: Origin) -> Self {
        Self { access, role: Role::Plain, origin }
    }

    pub(crate) fn built_in(access: Access, role: Role, purpose: &'static str) -> Self {
        Self { access, role, origin: Origin::BuiltIn(purpose) }
    }
}

/// Paths are absolute and free of links. In key order, a folder comes right before all that lies in it.
#[derive(Debug, Clone, Default)]
pub(crate) struct RuleTree(BTreeMap<PathBuf, Rule>);

impl RuleTree {
    /// Adds a rule. At a tie, the one that gives less wins.
    pub(crate) fn add(&mut self, path: PathBuf, rule: Rule) {
        match self.0.entry(path) {
            Slot::Vacant(slot) => drop(slot.insert(rule)),
            Slot::Occupied(mut slot) if rule.access < slot.get().access => drop(slot.insert(rule)),
            Slot::Occupied(_) => {}
        }
    }

    pub(crate) fn add_if_absent(&mut self, path: &Path, rule: Rule) {
        self.0.entry(path.into()).or_insert(rule);
    }

    pub(crate) fn replace(&mut self, path: PathBuf, rule: Rule) {
        self.0.insert(path, rule);
    }

    pub(crate) fn remove(&mut self, path: &Path) {
        self.0.remove(path);
    }

    pub(crate) fn get(&self, path: &Path) -> Option<&Rule> {
        self.0.get(path)
    }

    /// The most specific rule that covers `path`.
    pub(crate) fn decide(&self, path: &Path) -> Option<(&Path, &Rule)> {
        path.ancestors()
            .find_map(|ancestor| self.0.get_key_value(ancestor))
            .map(|(path, rule)| (&**path, rule))
    }

    /// What no rule covers is denied.
    pub(crate) fn access(&self, path: &Path) -> Access {
        self.decide(path).map_or(Access::Deny, |(_, rule)| rule.access)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &Rule)> {
        self.0.iter().map(|(path, rule)| (&**path, rule))
    }

    /// The rules for what lies in `folder`.
    pub(crate) fn beneath(&self, folder: &Path) -> impl Iterator<Item = (&Path, &Rule)> {
        let after = self.0.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder)).map(|(path, rule)| (&**path, rule))
    }

    /// Lowers every path to what `bound` gives it. Where `bound` is silent, nothing changes.
    pub(crate) fn narrow(&mut self, bound: &Self) {
        let lowered = self.0.keys().chain(bound.0.keys()).filter_map(|path| {
            let (own, limit) = (self.decide(path)?.1, bound.decide(path)?.1);
            // Where the bound rises again, the rule from above needs an entry of its own to resume.
            let resumes = !self.0.contains_key(path);
            (limit.access < own.access)
                .then(|| Rule::new(limit.access, limit.origin.clone()))
                .or_else(|| resumes.then(|| own.clone()))
                .map(|rule| (path.clone(), rule))
        });
        let lowered: Vec<_> = lowered.collect();
        self.0.extend(lowered);
    }
}
