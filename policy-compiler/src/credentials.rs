//! Where programs customarily keep keys, tokens and passwords.

use std::path::Path;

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

/// Whether `path` lies in such a place, or is a folder that has one.
pub(crate) fn may_hold_credentials(context: Context, path: &Path) -> bool {
    let places = || PLACES.iter().chain(TOKEN_FILES);
    let is_telling = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy().to_lowercase();
        TELLING_WORDS.iter().any(|word| name.contains(word)) || places().any(|place| *place == name)
    };
    let is_in_place = |above: &Path| {
        places().any(|place| above.ends_with(place))
            || (!context.facts.workspace.root.starts_with(above) && above.file_name().is_some_and(is_telling))
    };
    let is_above_place = || PLACES.iter().any(|place| context.facts.home.join(place).starts_with(path));
    path.ancestors().any(is_in_place)
        || is_above_place()
        || context.host.list(path).is_ok_and(|names| names.iter().any(|name| is_telling(name)))
}
