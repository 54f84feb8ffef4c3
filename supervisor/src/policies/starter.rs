//! `policy init`, which writes a profile to start from.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use maia_api::{Caller, Error};
use maia_policy_compiler as compiler;

use super::Policies;

impl Policies {
    /// The path and the text of a profile to start from.
    pub(crate) fn starter(
        &self,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<(PathBuf, &'static str), Error> {
        let mut facts = self.facts_about(caller);
        if name.is_none() {
            facts.workspace = self.find_workspace(&facts)?;
        }
        let (path, text) = compiler::starter_profile(&self.files(caller), &facts, name)?;
        if fs::symlink_metadata(&path).is_ok() {
            return Err(Error::invalid(
                format!("{} already exists", path.display()),
                "edit it, or choose another name",
            ));
        }
        Ok((path, text))
    }

    pub(crate) fn init(&self, caller: &Caller, name: Option<&str>) -> Result<(), Error> {
        let (path, text) = self.starter(caller, name)?;
        write_new(&path, text).map_err(Error::during(format!("write {}", path.display())))
    }
}

/// With the usual modes, not the Node's, and under root for the owner of the folder that it goes in.
fn write_new(path: &Path, text: &str) -> std::io::Result<()> {
    let new: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
    let own = rustix::process::umask(0o022.into());
    let folder = path.parent().expect("a profile lies in a folder");
    let written =
        fs::create_dir_all(folder).and_then(|()| File::create_new(path)?.write_all(text.as_bytes()));
    rustix::process::umask(own);
    written?;
    if let Some(above) =
        new.last().and_then(|top| top.parent()).filter(|_| rustix::process::geteuid().is_root())
    {
        let owner = fs::metadata(above)?;
        new.iter()
            .try_for_each(|made| std::os::unix::fs::lchown(made, Some(owner.uid()), Some(owner.gid())))?;
    }
    Ok(())
}
