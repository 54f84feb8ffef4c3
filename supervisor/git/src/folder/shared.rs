//! Names that the host's git reads. What is put there is checked first, when it can no longer be written to.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::Folder;
use crate::drafts::Side;
use crate::fault::{Fault, Result, if_there, refuse};
use crate::names::{Class, Kind, Name};
use crate::objects;
use crate::owners::StandIn;
use crate::refs::{self, Target};
use crate::repository::Repository;

/// Of an index, a log or a list of refs.
const MOST_BYTES: u64 = 512 << 20;

fn read(mut file: &File) -> Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > MOST_BYTES {
        return refuse("it is too large to be checked");
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(bytes)
}

impl Folder {
    fn repository(&mut self, name: &Name) -> Result<&mut Repository> {
        Ok(match self.repositories.entry(name.worktree.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(Repository::open(&name.repository, &name.worktree, self.branch.is_some())?)
            }
        })
    }

    /// Whether this is outside the worktree of a sandbox that has a branch of its own.
    fn is_the_projects(&self, name: &Name) -> bool {
        self.branch.is_some() && name.worktree.as_os_str().is_empty()
    }

    /// Not for the shared part of a split index, which is named after its contents.
    fn stand_in_for(&self, name: &Name) -> Option<StandIn> {
        self.stand_in.filter(|_| name.class == Class::Shared(Kind::Index) && name.rest == Path::new("index"))
    }

    /// All of `file` as the sandbox is to see it, if that is not as it is.
    pub(crate) fn show(&mut self, path: &Path, file: &File) -> Result<Option<Vec<u8>>> {
        let name = self.name(path);
        let Some(stand_in) = self.stand_in_for(&name) else { return Ok(None) };
        let mut index = read(file)?;
        stand_in.show(&mut index);
        Ok(Some(index))
    }

    pub(crate) fn check_lines(&mut self, path: &Path, text: &[u8]) -> Result<()> {
        let name = self.name(path);
        let Class::Shared(kind) = name.class else { return Err(Errno::BADF.into()) };
        let repository = self.repository(&name)?;
        repository.check_objects(&refs::added(kind, text, b"", repository.hash)?)
    }

    pub(super) fn check_removal(&mut self, name: &Name, kind: Kind) -> Result<()> {
        match kind {
            Kind::Head => refuse("without it, the host's git would look for another git folder"),
            _ if kind.is_object() && self.is_the_projects(name) => {
                refuse("a Session with --base can only add to the Project's objects")
            }
            Kind::Ref if self.is_the_projects(name) => {
                refuse("a Session with --base cannot remove its branch")
            }
            Kind::Shallow => self.repository(name)?.check_shallow(b""),
            // So that the gitlinks which it has stay known.
            Kind::Index => self.repository(name).map(drop),
            _ => Ok(()),
        }
    }

    /// Puts a copy of a private file in place.
    pub(super) fn put_copy(&mut self, from: &Path, to: &Path, name: &Name, kind: Kind) -> Result<()> {
        let mut source = self.open_to_read(from)?;
        // The host's git takes any lock for a sign that a ref is busy, and removes a temporary object that is old.
        let number = rustix::fs::fstat(&source)?.st_ino;
        let draft = match kind {
            _ if kind.is_object() => to.with_file_name(format!("tmp_obj_maia{number}")),
            _ => to.with_file_name(format!(".maia{number}.lock")),
        };
        let mode = Mode::from(rustix::fs::fstat(&source)?.st_mode & 0o666);
        let copy = self.sides.create(Side::Shared, &draft, mode | Mode::RUSR)?;
        let copied = std::io::copy(&mut source, &mut &*copy).and_then(|_| copy.sync_all());
        let put = copied.map_err(Fault::from).and_then(|()| self.put(&draft, to, name, kind));
        put.inspect_err(|_| drop(self.sides.remove(Side::Shared, &draft, AtFlags::empty())))
    }

    /// Renames one of this view's drafts.
    pub(super) fn put(&mut self, draft: &Path, to: &Path, name: &Name, kind: Kind) -> Result<()> {
        let file = self.sides.get(draft)?;
        (&*file).rewind()?;
        // Another view could otherwise put one half of a pack in place while this one checks the other.
        let packs = to.parent().filter(|_| matches!(kind, Kind::Pack | Kind::PackIndex));
        let packs = packs
            .map(|folder| self.sides.open(Side::Shared, folder, OFlags::DIRECTORY, Mode::empty()))
            .transpose()?;
        packs.iter().try_for_each(File::lock)?;
        // What is there has the same name, and so the same contents.
        if kind.is_object() && self.sides.look(Side::Shared, to)?.is_some_and(|there| there.st_size > 0) {
            return self.sides.remove(Side::Shared, draft, AtFlags::empty());
        }
        self.check(&file, draft, to, name, kind)?;
        self.sides.rename(Side::Shared, draft, to, RenameFlags::empty())
    }

    fn check(&mut self, file: &File, draft: &Path, to: &Path, name: &Name, kind: Kind) -> Result<()> {
        match kind {
            Kind::Data => Ok(()),
            Kind::Loose => objects::check_loose(file, to),
            // Git reads neither without the other.
            Kind::Pack => match self.sides.look(Side::Shared, &to.with_extension("idx"))? {
                Some(_) => objects::check_pack(draft, &to.with_extension("idx"), self.repository(name)?.hash),
                None => Ok(()),
            },
            Kind::PackIndex => {
                objects::check_pack(&to.with_extension("pack"), draft, self.repository(name)?.hash)
            }
            Kind::Shallow => self.repository(name)?.check_shallow(&read(file)?),
            Kind::Index => {
                let mut index = read(file)?;
                if let Some(stand_in) = self.stand_in_for(name) {
                    stand_in.hide(&mut index, self.repository(name)?.hash);
                    // By this time git tells which entries are too new to be trusted.
                    let written = file.metadata()?.modified()?;
                    file.write_all_at(&index, 0).and_then(|()| file.set_modified(written))?;
                }
                self.repository(name)?.check_index(&index).map(|paths| self.unwritten = paths)
            }
            Kind::Head | Kind::Ref => {
                let is_own_branch = self.is_the_projects(name);
                let repository = self.repository(name)?;
                match refs::target(&read(file)?, repository.hash)? {
                    Target::Object(id) if kind == Kind::Head || name.rest.starts_with("refs/heads") => {
                        repository.check_branch(id)
                    }
                    Target::Object(id) => repository.check_objects(&[id]),
                    Target::Symbolic(_) if is_own_branch => refuse("its branch cannot stand for another"),
                    Target::Symbolic(_) => Ok(()),
                }
            }
            Kind::PackedRefs | Kind::Log | Kind::Marker => {
                let before = if_there(self.sides.open(Side::Shared, to, OFlags::RDONLY, Mode::empty()))?;
                let (before, repository) = (before.as_ref().map(read).transpose()?, self.repository(name)?);
                repository.check_objects(&refs::added(
                    kind,
                    &read(file)?,
                    &before.unwrap_or_default(),
                    repository.hash,
                )?)
            }
        }
    }
}
