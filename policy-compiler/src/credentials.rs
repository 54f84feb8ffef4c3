//! Where programs customarily keep keys, tokens and passwords.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::host::Entry;
use crate::resolve::Context;
use crate::toolchains::TOKEN_FILES;

/// Relative to any folder, since a home can be anywhere.
#[rustfmt::skip]
const PLACES: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".pki", ".password-store", ".terraform.d",
    ".terraformrc", ".vault-token", ".git-credentials", ".gitconfig", ".pgpass", ".my.cnf", ".s3cfg", ".boto",
    ".yarnrc", ".yarnrc.yml", ".gem", ".m2", ".gradle", ".cargo", ".nuget", ".composer", ".claude", ".claude.json",
    ".codex", ".gemini", ".maia", ".mozilla", ".thunderbird", ".bash_history", ".zsh_history", ".cache/huggingface",
    ".config/gcloud", ".config/gh", ".config/glab-cli", ".config/git", ".config/hub", ".config/op", ".config/sops",
    ".config/rclone", ".config/containers", ".config/pip", ".config/pypoetry", ".config/doctl", ".config/chromium",
    ".config/google-chrome", ".config/github-copilot", ".local/share/keyrings", ".local/share/kwalletd", "ssl/private",
];

/// Of a file or folder's name, in lower case.
#[rustfmt::skip]
const TELLING_WORDS: &[&str] = &[
    "credential", "secret", "token", "passw", "keyring", "keystore", "auth.", "id_rsa", "id_ed25519", "id_ecdsa",
    ".env", ".key", ".pem", ".p12", ".pfx", ".kdbx",
];

/// Of what is looked at beneath one folder.
const MOST_ENTRIES: usize = 2000;

fn is_place(path: &Path) -> bool {
    PLACES.iter().chain(TOKEN_FILES).any(|place| path.ends_with(place))
}

fn is_telling(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace("tokeniz", "");
    TELLING_WORDS.iter().any(|word| name.contains(word))
}

/// Knows where the home's own places really are, since they are often links into a folder of settings.
pub(crate) struct Credentials<'a> {
    context: Context<'a>,
    in_home: Vec<PathBuf>,
}

impl<'a> Credentials<'a> {
    pub(crate) fn find(context: Context<'a>) -> Self {
        let resolved =
            PLACES.iter().chain(TOKEN_FILES).flat_map(|it| context.resolve(&context.facts.home.join(it)));
        Self {
            context,
            in_home: resolved.filter(|it| it.entry != Entry::Missing).map(|it| it.path).collect(),
        }
    }

    fn real(&self, path: &Path) -> PathBuf {
        self.context.resolve(path).map_or(path.into(), |it| it.path)
    }

    /// Whether `path`, as it is spelled or where it leads, lies in such a place.
    pub(crate) fn are_around(&self, path: &Path) -> bool {
        let real = self.real(path);
        let is_marked = |above: &Path| {
            is_place(above) || (!self.context.facts.workspace.root.starts_with(above) && is_telling(above))
        };
        path.ancestors().chain(real.ancestors()).any(is_marked)
            || self.in_home.iter().any(|place| real.starts_with(place))
    }

    /// Looks through the upper folders first. A name with an extension is taken for a file.
    pub(crate) fn are_beneath(&self, path: &Path) -> bool {
        let top = self.real(path);
        let (mut folders, mut room) = (VecDeque::from([top.clone()]), MOST_ENTRIES);
        while let Some(folder) = folders.pop_front() {
            let names = self.context.host.list(&folder).unwrap_or_default();
            let mut entries: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
            // Deeper down, a word in a name is mostly some program's source.
            if entries.iter().any(|it| is_place(it) || (folder == top && is_telling(it))) {
                return true;
            }
            entries.retain(|it| it.extension().is_none());
            entries.sort();
            entries.truncate(room);
            room -= entries.len();
            folders.extend(
                entries.into_iter().filter(|it| self.context.entry(it).is_ok_and(|it| it.is_folder())),
            );
        }
        self.in_home.iter().any(|place| place.starts_with(&top))
    }
}
