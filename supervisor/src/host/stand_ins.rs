//! Settings files as a Session gets them: only the keys that ordinary work needs, and no credential.

use std::io::Write;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, includes, init};
use maia_api::Caller;
use maia_plan::base::OWN_FOLDER;
use maia_policy_compiler::{Facts, without_credentials};

use super::disk::{self, read_regular};
use super::ledger::{Fact, Ledger};

const MAX_BYTES: usize = 1 << 20;

#[rustfmt::skip]
const GIT_KEYS: &[&str] = &[
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "init.defaultBranch", "core.autocrlf", "core.eol", "core.quotePath", "color.ui", "merge.conflictStyle",
    "pull.ff", "pull.rebase", "push.default",
];

/// What git needs to work well through a view.
const GIT_IN_VIEW: [(&str, &str); 5] = [
    // A view refuses hard links.
    ("core.createObject", "rename"),
    ("index.recordEndOfIndexEntries", "false"),
    ("index.recordOffsetTable", "false"),
    // In the background, it would be killed when the command ends.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
];
/// Housekeeping would change what is the Project's.
const GIT_IN_OWN_WORKTREE: [(&str, &str); 2] = [("gc.auto", "0"), ("maintenance.auto", "false")];

/// Cargo names its cache folders after the sources, so without these it would not find what is downloaded.
const CARGO_SOURCE_KEYS: &[&str] = &["directory", "index", "local-registry", "registry", "replace-with"];

/// `ids` are the Session's uid and gid.
pub(crate) fn add(facts: &mut Facts, caller: &Caller, ledger: &Ledger, ids: (u32, u32)) {
    let git_settings = git(caller, facts, ledger);
    let ((user, group), name) = (ids, &facts.user_name);
    let home = facts.home.to_string_lossy().replace([':', '\n'], "?");
    let files = [
        (Path::new(OWN_FOLDER).join("gitconfig"), Some(git_settings)),
        // Cargo reads the settings in every folder above the current one, and this leaves CARGO_HOME writable.
        ("/.cargo/config.toml".into(), cargo(caller, facts)),
        (facts.home.join(".npmrc"), npm(facts)),
        (
            "/etc/passwd".into(),
            with_account("/etc/passwd", user, format!("{name}:x:{user}:{group}::{home}:/bin/sh")),
        ),
        ("/etc/group".into(), with_account("/etc/group", group, format!("{name}:x:{group}:"))),
    ];
    facts.stand_ins = files.into_iter().filter_map(|(path, contents)| Some((path, contents?))).collect();
}

/// The host's file with `line` added, unless it names `id` already.
fn with_account(file: &str, id: u32, line: String) -> Option<Vec<u8>> {
    let (text, id) = (disk::heed(file.as_ref(), std::fs::read(file)).ok()?, id.to_string());
    let names_id = |line: &[u8]| line.split(|byte| *byte == b':').nth(2) == Some(id.as_bytes());
    let is_named = text.split(|byte| *byte == b'\n').any(names_id);
    (!is_named).then(|| [text.trim_ascii_end(), b"\n", line.as_bytes(), b"\n"].concat())
}

fn settings_folder(caller: &Caller, home: &Path) -> PathBuf {
    caller.path("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from)
}

/// Those that apply in every repository. The last one wins.
pub(super) fn git_settings_files(caller: &Caller, home: &Path) -> Vec<PathBuf> {
    let system = "/etc/gitconfig".into();
    match caller.path("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![system, file.into()],
        None => vec![system, settings_folder(caller, home).join("git/config"), home.join(".gitconfig")],
    }
}

/// Also notes the paths that the settings name.
fn git(caller: &Caller, facts: &mut Facts, ledger: &Ledger) -> Vec<u8> {
    let (settings, all) = (settings_folder(caller, &facts.home), git_settings_files(caller, &facts.home));
    let git_folder = facts.workspace.claimed_git_folder.clone().unwrap_or(facts.workspace.root.join(".git"));
    let conditions = includes::conditional::Context { git_dir: Some(&git_folder), ..Default::default() };
    let places = gix_config::path::interpolate::Context { home_dir: Some(&facts.home), ..Default::default() };
    let options = init::Options {
        includes: includes::Options::follow(places, conditions),
        lossy: true,
        ignore_io_errors: true,
    };
    let read = |path: PathBuf| {
        let mut text = read_regular(&path, MAX_BYTES).ok()?;
        gix_config::File::from_bytes_owned(
            &mut text,
            Metadata::from(gix_config::Source::User).at(path),
            options,
        )
        .ok()
    };
    let files: Vec<_> = all.into_iter().filter_map(read).collect();

    let mut kept = gix_config::File::default();
    for (key, value) in
        GIT_IN_VIEW.iter().chain(facts.workspace.made.iter().flat_map(|_| &GIT_IN_OWN_WORKTREE))
    {
        kept.set_raw_value(*key, *value).expect("these are valid");
    }
    for key in GIT_KEYS {
        if let Some(value) = files.iter().rev().find_map(|file| file.string(*key)) {
            // Only a value with a NUL is refused, and git would not have read that one either.
            let _ = kept.set_raw_value(*key, &value[..]);
        }
    }
    // Without the list of what to ignore, `git clean` would delete what it keeps outside.
    let is_users_own = |source: &Metadata| {
        let file = source.path.as_ref().and_then(|path| disk::canonicalize(path).ok());
        file.is_some_and(|file| {
            !file.starts_with(&facts.workspace.root) && !ledger.covers(Fact::Writable, &file)
        })
    };
    let mut named = Vec::new();
    for (key, kind) in [("core.excludesFile", "ignore"), ("core.attributesFile", "attributes")] {
        let chosen = files.iter().rev().find_map(|file| {
            let path = file.path(key)?.interpolate(places).ok()?;
            // A Session that could write the settings could name any file.
            let is_of_kind = path.file_name()?.to_string_lossy().contains(kind);
            (is_of_kind || file.path_filter(key, is_users_own) == file.path(key)).then_some(path)
        });
        let path = chosen.unwrap_or(settings.join("git").join(kind));
        if disk::metadata(&path).is_ok_and(|it| it.is_file())
            && kept.set_raw_value(key, path.as_os_str().as_encoded_bytes()).is_ok()
        {
            named.push(path);
        }
    }
    facts.named_files = named;
    kept.to_bstring().into()
}

fn cargo(caller: &Caller, facts: &Facts) -> Option<Vec<u8>> {
    let folder = caller.path("CARGO_HOME").map_or(facts.home.join(".cargo"), PathBuf::from);
    let text =
        ["config", "config.toml"].iter().find_map(|name| read_regular(&folder.join(name), MAX_BYTES).ok())?;
    let mut settings: toml::Table = toml::from_slice(&text).ok()?;
    settings.retain(|section, _| {
        matches!(section, "source" | "registries" | "alias" | "build" | "profile" | "target")
    });
    if let Some(build) = settings.get_mut("build").and_then(toml::Value::as_table_mut) {
        // The other keys name folders and programs that the Session does not have.
        build
            .retain(|key, _| matches!(key, "incremental" | "jobs" | "rustdocflags" | "rustflags" | "target"));
    }
    for (_, sources) in
        settings.iter_mut().filter(|(section, _)| matches!(&***section, "source" | "registries"))
    {
        for source in sources.as_table_mut()?.iter_mut().filter_map(|(_, source)| source.as_table_mut()) {
            source.retain(|key, _| CARGO_SOURCE_KEYS.contains(&key));
            for (_, value) in source.iter_mut() {
                *value = without_credentials(value.as_str()?).into();
            }
        }
    }
    (!settings.is_empty()).then(|| settings.to_string().into())
}

/// npm files what it downloads under the registry's address.
fn npm(facts: &Facts) -> Option<Vec<u8>> {
    let text = read_regular(&facts.home.join(".npmrc"), MAX_BYTES).ok()?;
    let mut kept = Vec::new();
    for (key, value) in String::from_utf8_lossy(&text).lines().filter_map(|line| line.split_once('=')) {
        let key = key.trim_start_matches('\u{feff}').trim();
        if key == "registry" || (key.starts_with('@') && key.ends_with(":registry")) {
            writeln!(kept, "{key}={}", without_credentials(value.trim())).ok()?;
        }
    }
    (!kept.is_empty()).then_some(kept)
}
