//! Tells what has appeared that the host's tools would act on.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use maia_api::Error;
use maia_plan::Bytes;
use maia_policy_compiler::Control;
use maia_supervisor_protocol::{Appeared, Survey};

use crate::host::disk;
use crate::host::ledger::Fact;
use crate::policies::Policies;

/// A folder that holds more is named as a whole.
const MOST_FILES: usize = 8;

pub(crate) fn survey(policies: &mut Policies, Survey { folders, known }: Survey) -> Result<Appeared, Error> {
    let census = policies.findings.census.get_mut();
    let known = HashSet::<String>::from_iter(known);
    let mut found =
        disk::inquiry(|| Ok(Vec::from_iter(folders.iter().flat_map(|it| census.take(it.as_path())))))?;
    found.retain(|(path, control)| control.is_found_by_name() && !known.contains(&*path.to_string_lossy()));
    let repositories = found.iter().filter(|(_, control)| *control == Control::GitFolder);
    policies.ledger.add(repositories.map(|(path, _)| (Fact::Appeared, &**path)))?;
    let named = found.into_iter().flat_map(|(path, control)| {
        let files = (control == Control::RunByHost).then(|| files_in(&path)).flatten();
        files.filter(|files| !files.is_empty()).unwrap_or(vec![path])
    });
    let mut paths = Vec::from_iter(named);
    paths.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
    paths.dedup();
    Ok(Appeared(paths.into_iter().map(Bytes::from).collect()))
}

fn files_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let (mut unread, mut files) = (vec![folder.to_owned()], Vec::new());
    for _ in 0..=2 * MOST_FILES {
        match unread.pop() {
            None => return (files.len() <= MOST_FILES).then_some(files),
            Some(path) if path.symlink_metadata().ok()?.is_dir() => unread
                .extend(fs::read_dir(path).ok()?.flatten().take(2 * MOST_FILES).map(|entry| entry.path())),
            Some(path) => files.push(path),
        }
    }
    None
}
