//! Git's lists of files.

use std::collections::{BTreeMap, BTreeSet};

pub(super) type Name = Vec<u8>;

const SKIP: &str = "--skip-worktree";
/// For `update-index`.
pub(super) const FLAG_OPTIONS: [&str; 2] = [SKIP, "--assume-unchanged"];
const GITLINK: &str = "160000";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry {
    mode: String,
    pub(super) id: String,
    stage: String,
    /// As `ls-files -v` shows them: `S` to skip the work tree, and lower case to assume it unchanged.
    flags: char,
}

impl Entry {
    pub(super) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub(super) fn has_flag(&self, option: &str) -> bool {
        if option == SKIP { self.flags.eq_ignore_ascii_case(&'S') } else { self.flags.is_lowercase() }
    }
}

/// A path has several entries while it is in conflict.
pub(super) type Listing = BTreeMap<Name, Vec<Entry>>;

pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

pub(super) fn to_input<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<u8> {
    names.into_iter().flat_map(|name| name.iter().copied().chain([0])).collect()
}

/// From `ls-files --stage -z` with or without `-v`, or `ls-tree -r -z`.
pub(super) fn parse(output: &[u8]) -> Listing {
    let mut listing = Listing::new();
    for record in records(output) {
        let Some(tab) = record.iter().position(|byte| *byte == b'\t') else { continue };
        let (flags, mode, id, stage) =
            match Vec::from_iter(str::from_utf8(&record[..tab]).unwrap_or_default().split(' '))[..] {
                [mode, "blob" | "commit", id] => ("H", mode, id, "0"),
                [mode, id, stage] => ("H", mode, id, stage),
                [flags, mode, id, stage] => (flags, mode, id, stage),
                _ => continue,
            };
        listing.entry(record[tab + 1..].into()).or_default().push(Entry {
            mode: mode.into(),
            id: id.into(),
            stage: stage.into(),
            flags: flags.chars().next().unwrap_or('H'),
        });
    }
    listing
}

/// What [`parse`] reads.
pub(super) fn spell(listing: &Listing) -> Vec<u8> {
    let spell = |name: &Name, Entry { mode, id, stage, flags }: &Entry| {
        [format!("{flags} {mode} {id} {stage}\t").as_bytes(), name, b"\0"].concat()
    };
    listing
        .iter()
        .flat_map(|(name, entries)| entries.iter().flat_map(move |entry| spell(name, entry)))
        .collect()
}

pub(super) fn is_gitlink(entries: Option<&Vec<Entry>>) -> bool {
    entries.is_some_and(|entries| entries.iter().any(|entry| entry.mode == GITLINK))
}

/// The paths at which they differ.
pub(super) fn differences<'a>(left: &'a Listing, right: &'a Listing) -> BTreeSet<&'a Name> {
    left.keys().chain(right.keys()).filter(|name| left.get(*name) != right.get(*name)).collect()
}

/// Input for `update-index -z --index-info`.
pub(super) struct Edits {
    /// An object's name that is not null, and that git looks up only when it writes a tree.
    placeholder: String,
    removals: Vec<u8>,
    additions: Vec<u8>,
}

impl Edits {
    pub(super) fn new(id_length: usize) -> Self {
        Self { placeholder: "1".repeat(id_length), removals: Vec::new(), additions: Vec::new() }
    }

    /// Those of the changes from the first to the second that are wanted.
    pub(super) fn between(
        id_length: usize,
        [present, goal]: &[Listing; 2],
        is_wanted: impl Fn(&Name) -> bool,
    ) -> Self {
        let mut edits = Self::new(id_length);
        differences(present, goal)
            .into_iter()
            .filter(|name| is_wanted(name))
            .for_each(|name| edits.set(name, goal.get(name)));
        edits
    }

    fn line(to: &mut Vec<u8>, (mode, id, stage): (&str, &str, &str), name: &[u8]) {
        to.extend([format!("{mode} {id} {stage}\t").as_bytes(), name, b"\0"].concat());
    }

    pub(super) fn set(&mut self, name: &[u8], entries: Option<&Vec<Entry>>) {
        Self::line(&mut self.removals, ("0", &self.placeholder, "0"), name);
        for Entry { mode, id, stage, .. } in entries.into_iter().flatten() {
            Self::line(&mut self.additions, (mode, id, stage), name);
        }
    }

    /// For `add --update` to fill in, or drop.
    pub(super) fn expect(&mut self, name: &[u8]) {
        Self::line(&mut self.additions, ("100644", &self.placeholder, "0"), name);
    }

    /// `None` if there is nothing to do.
    pub(super) fn into_input(self) -> Option<Vec<u8>> {
        Some([self.removals, self.additions].concat()).filter(|input| !input.is_empty())
    }
}

/// Files, and folders with a slash, that stand for all that is in them.
#[derive(Default)]
pub(super) struct Cover(pub(super) BTreeSet<Name>);

impl Cover {
    pub(super) fn has(&self, name: &[u8]) -> bool {
        let mut slashes = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        self.0.contains(name) || slashes.any(|(at, _)| self.0.contains(&name[..=at]))
    }

    /// Whether one of them would have to go for a file to be made at `name`.
    pub(super) fn blocks(&self, name: &[u8]) -> bool {
        let folder = [name, b"/"].concat();
        let mut slashes = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        self.0.range(folder.clone()..).next().is_some_and(|next| next.starts_with(&folder))
            || slashes.any(|(at, _)| self.0.contains(&name[..at]))
    }
}
