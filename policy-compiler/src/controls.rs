//! The files in a work tree by which it can make the host's tools run something.

use std::ffi::OsStr;

use maia_plan::Vacancy;

#[rustfmt::skip]
const RUN_BY_HOST: &[&str] = &[
    ".maia",
    // Shells.
    ".envrc", "mise.toml", ".mise.toml",
    // Editors.
    ".vscode", ".idea", ".zed", ".devcontainer", ".nvim.lua", ".exrc", ".dir-locals.el",
    // Agents.
    ".claude", ".mcp.json", ".codex", ".cursor", ".gemini", ".opencode", "opencode.json",
    // Managers of git's hooks.
    ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
];

pub fn is_run_by_host(name: &OsStr) -> bool {
    RUN_BY_HOST.iter().any(|listed| name == *listed)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// A `.git` folder, or a bare repository.
    GitFolder,
    /// Any other `.git`, or a `commondir`.
    GitPointer,
    /// Where git would enter a repository, if there were one.
    Submodule,
    /// A folder of git's hooks.
    Hooks,
    /// A file that git includes in its settings, or runs.
    Included,
    /// Git reads it, if it is there.
    Consulted,
    RunByHost,
    /// A folder that could hold any of these.
    Unsearchable,
    /// Likewise, since the settings or the index of its repository cannot be read.
    Unreadable,
}

impl Control {
    pub(crate) fn purpose(self) -> &'static str {
        match self {
            Self::GitFolder => "a git folder, where only history is shared with the host",
            Self::GitPointer => "it tells git where its folder is",
            Self::Submodule => "the host's git would enter a repository that was made here",
            Self::Hooks => "the host's git runs hooks from here",
            Self::Included | Self::Consulted => "the host's git obeys it",
            Self::Unsearchable => "it cannot be searched for what the host acts on",
            Self::Unreadable => "its repository's settings or index cannot be read",
            Self::RunByHost => "tools on the host act on it unasked",
        }
    }

    /// What is to stand there if nothing does. A Session that made it would be heeded before anyone was told.
    pub(crate) fn stand_in(self) -> Option<Vacancy> {
        match self {
            Self::Submodule | Self::Hooks => Some(Vacancy::Folder),
            Self::Included => Some(Vacancy::File),
            _ => None,
        }
    }

    /// Whether it is known by its name alone, so that a new one can be pointed out.
    pub fn is_found_by_name(self) -> bool {
        matches!(self, Self::GitFolder | Self::GitPointer | Self::RunByHost)
    }
}
