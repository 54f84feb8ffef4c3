//! Reads from git's index what could lead the host's git astray.
//!
//! It is stricter than git, so that no index means one thing here and another there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use maia_policy_compiler::is_run_by_host;

const TYPE: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const MOST_UNWRITTEN: usize = 16;
const SPARE_ROOM: usize = 1 << 20;
/// In an entry, after its times, device, inode and mode.
const OWNER_AT: usize = 28;
const LONG_NAME: usize = 0xfff;
/// The size of the extension that says where the entries end. Git looks for it from the end of the file.
const END_OF_ENTRIES_BYTES: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub struct Index {
    /// Where git looks for a repository, and runs what its settings say.
    pub gitlinks: Vec<Vec<u8>>,
    /// The trees that it names, each with its path and a slash.
    pub(crate) trees: Vec<(Vec<u8>, ObjectId)>,
    pub(crate) is_sparse: bool,
    /// Guarded files that it has no time for, as when git could not write them.
    pub(crate) unwritten: Vec<PathBuf>,
    /// The name of the file that has the rest of a split index.
    shared: Option<String>,
    /// For more paths. A few bytes of an index can spell a long one.
    room: usize,
    /// Why a sandbox may not write it.
    pub(crate) objection: Option<&'static str>,
}

/// Git takes any mode for a gitlink that is not a file's, a link's or a folder's.
pub(crate) fn is_gitlink(mode: u32) -> bool {
    !matches!(mode & TYPE, 0o100_000 | 0o120_000 | FOLDER)
}

pub(crate) fn is_folder(mode: u32) -> bool {
    mode & TYPE == FOLDER
}

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    pub(crate) fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let text = self.take(self.0.iter().position(|byte| *byte == end)?);
        self.take(1).and(text)
    }

    pub(crate) fn number(&mut self, end: u8, radix: u32) -> Option<i64> {
        i64::from_str_radix(str::from_utf8(self.until(end)?).ok()?, radix).ok()
    }

    pub(crate) fn id(&mut self, hash: gix_hash::Kind) -> Option<ObjectId> {
        self.take(hash.len_in_bytes()).map(ObjectId::from_bytes_or_panic)
    }

    /// Its mode, its name and its object.
    pub(crate) fn tree_entry(&mut self, hash: gix_hash::Kind) -> Option<(u32, &'a [u8], ObjectId)> {
        Some((u32::try_from(self.number(b' ', 8)?).ok()?, self.until(0)?, self.id(hash)?))
    }

    /// Git's own variable-length number.
    fn offset(&mut self) -> Option<usize> {
        let mut value = 0;
        for _ in 0..4 {
            let byte = self.take(1)?[0];
            value = (value << 7) + usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value += 1;
        }
        None
    }
}

impl Index {
    /// With the rest of it if it is split, which `beside` reads. `None` if it is damaged.
    pub fn whole(
        bytes: &[u8],
        hash: gix_hash::Kind,
        beside: impl FnOnce(&str) -> Option<Vec<u8>>,
    ) -> Option<Self> {
        let mut index = Self::read(bytes, hash)?;
        if let Some(name) = index.shared.take() {
            let rest = Self::read(&beside(&name)?, hash).filter(|rest| rest.shared.is_none())?;
            index.gitlinks.extend(rest.gitlinks);
            index.trees.extend(rest.trees);
            (index.is_sparse, index.objection) =
                (index.is_sparse || rest.is_sparse, index.objection.or(rest.objection));
        }
        Some(index)
    }

    fn keep(&mut self, path: &[u8]) -> Option<Vec<u8>> {
        self.room = self.room.checked_sub(path.len())?;
        Some(path.into())
    }

    fn read(bytes: &[u8], hash: gix_hash::Kind) -> Option<Self> {
        let body = &bytes[..bytes.len().checked_sub(hash.len_in_bytes())?];
        let ((mut reader, version), mut index) =
            (read_version(body)?, Self { room: bytes.len() + SPARE_ROOM, ..Self::default() });
        let (mut path, mut has_nameless, mut is_split) = (Vec::new(), false, false);
        for _ in 0..reader.word()? {
            let (mode, id, is_unwritten) = read_entry(&mut reader, version, hash, &mut path)?;
            // In a split index, it takes the name of the entry that it replaces.
            has_nameless |= path.is_empty();
            let name = if is_folder(mode) { path.strip_suffix(b"/")? } else { &path };
            if !path.is_empty() && name.split(|byte| *byte == b'/').any(leaves_work_tree) {
                index.objection = Some("it has a path that leads out of the work tree");
            }
            if is_gitlink(mode) {
                let path = index.keep(&path)?;
                index.gitlinks.push(path);
            } else if is_folder(mode) {
                index.is_sparse = true;
                let path = index.keep(&path)?;
                index.trees.push((path, ObjectId::from_bytes_or_panic(id)));
            } else if is_unwritten && index.unwritten.len() < MOST_UNWRITTEN {
                let path = Path::new(OsStr::from_bytes(&path));
                let is_guarded = path == Path::new(".gitmodules") || path.iter().any(is_run_by_host);
                index.unwritten.extend(is_guarded.then(|| path.into()));
            }
        }
        let mut has_offsets =
            body.len().checked_sub(END_OF_ENTRIES_BYTES).is_some_and(|at| body[at..].starts_with(b"EOIE"));
        while !reader.0.is_empty() {
            let (name, size) = (reader.take(4)?, reader.word()?);
            is_split |= name == b"link";
            let mut extension = Reader(reader.take(size as usize)?);
            match name {
                // The host's git does without it, so the entries still count.
                b"TREE" => {
                    if index.read_trees(extension, hash).is_none() {
                        (index.trees, index.objection) = (Vec::new(), Some("its cache of trees is damaged"));
                    }
                }
                b"REUC" => index.read_resolved(extension, hash)?,
                b"link" => {
                    index.shared = Some(extension.id(hash)?)
                        .filter(|id| !id.is_null())
                        .map(|id| format!("sharedindex.{id}"))
                }
                b"EOIE" | b"IEOT" => has_offsets = true,
                b"UNTR" | b"FSMN" | b"sdir" => {}
                _ => index.objection = Some("it has an extension that Maia does not know"),
            }
        }
        if has_offsets {
            index.objection = Some(
                "its table of offsets cannot be checked. Unset index.recordOffsetTable and index.recordEndOfIndexEntries",
            );
        }
        (!has_nameless || is_split).then_some(index)
    }

    fn read_trees(&mut self, mut reader: Reader, hash: gix_hash::Kind) -> Option<()> {
        // For each folder above: the length of its path, and how many of its folders are still to come.
        let (mut path, mut above) = (Vec::new(), Vec::<(usize, i64)>::new());
        while !reader.0.is_empty() {
            while above.pop_if(|(_, left)| *left == 0).is_some() {}
            let name = reader.until(0)?;
            match above.last_mut() {
                Some((length, left)) if *length < libc::PATH_MAX as usize => {
                    *left -= 1;
                    path.splice(*length.., [name, b"/"].concat());
                }
                None if name.is_empty() && path.is_empty() => {}
                _ => return None,
            }
            let (entries, folders) = (reader.number(b' ', 10)?, reader.number(b'\n', 10)?);
            if i32::try_from(entries).ok()? >= 0 {
                let path = self.keep(&path)?;
                self.trees.push((path, reader.id(hash)?));
            }
            above.push((path.len(), u16::try_from(folders).ok()?.into()));
        }
        Some(())
    }

    /// `git checkout --merge` brings these entries back.
    fn read_resolved(&mut self, mut reader: Reader, hash: gix_hash::Kind) -> Option<()> {
        while !reader.0.is_empty() {
            let (path, modes) = (reader.until(0)?, [(); 3].map(|()| reader.number(0, 8)));
            for mode in modes {
                let mode = u32::try_from(mode?).ok()?;
                if mode != 0 {
                    reader.id(hash)?;
                    self.gitlinks.extend((is_gitlink(mode) || is_folder(mode)).then(|| path.to_vec()));
                }
            }
        }
        Some(())
    }
}

fn read_version(body: &[u8]) -> Option<(Reader<'_>, u32)> {
    let mut reader = Reader(body.strip_prefix(b"DIRC")?);
    reader.word().filter(|version| (2..=4).contains(version)).map(|version| (reader, version))
}

/// Where each entry has its uid, which its gid follows. `body` is without the checksum.
pub(crate) fn owner_offsets(body: &[u8], hash: gix_hash::Kind) -> Option<Vec<usize>> {
    let ((mut reader, version), mut path) = (read_version(body)?, Vec::new());
    let count = reader.word()?;
    let offset = |_| {
        let start = body.len() - reader.0.len();
        read_entry(&mut reader, version, hash, &mut path).map(|_| start + OWNER_AT)
    };
    (0..count).map(offset).collect()
}

/// Returns its mode, its object and whether its file has never been looked at, and leaves its name in `path`.
fn read_entry<'a>(
    reader: &mut Reader<'a>,
    version: u32,
    hash: gix_hash::Kind,
    path: &mut Vec<u8>,
) -> Option<(u32, &'a [u8], bool)> {
    let before = reader.0.len();
    let (times, mode) = (reader.take(24)?, reader.word()?);
    let id = reader.take(12).and_then(|_| reader.take(hash.len_in_bytes()))?;
    let flags = usize::from(u16::from_be_bytes(reader.take(2)?.try_into().ok()?));
    reader.take(if flags & 0x4000 == 0 { 0 } else { 2 })?;
    path.truncate(if version == 4 { path.len().checked_sub(reader.offset()?)? } else { 0 });
    path.extend_from_slice(reader.until(0)?);
    if version < 4 {
        let read = before - reader.0.len();
        reader.take(read.next_multiple_of(8) - read)?;
    }
    (flags & LONG_NAME == path.len().min(LONG_NAME) && path.len() <= libc::PATH_MAX as usize).then_some((
        mode,
        id,
        flags & 0x4000 == 0 && times == [0; 24],
    ))
}

fn leaves_work_tree(part: &[u8]) -> bool {
    matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git")
}

#[cfg(test)]
mod tests {
    use gix_hash::Kind::Sha1;

    use super::Index;

    fn index(mode: u32, name: &str, extensions: &[u8]) -> Vec<u8> {
        let mut entry = [
            &[0; 24][..],
            &mode.to_be_bytes(),
            &[0; 32],
            &(name.len() as u16).to_be_bytes(),
            name.as_bytes(),
        ]
        .concat();
        entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        [b"DIRC\0\0\0\x02\0\0\0\x01", &entry[..], extensions, &[0; 20]].concat()
    }

    #[test]
    fn an_odd_mode_is_a_gitlink_and_a_hidden_table_of_offsets_is_found() {
        assert_eq!(Index::read(&index(0o140_000, "a", b""), Sha1).unwrap().gitlinks, [b"a"]);
        let hidden = [b"UNTR\0\0\0\x20EOIE", &[0; 28][..]].concat();
        assert!(Index::read(&index(0o100_644, "a", &hidden), Sha1).unwrap().objection.is_some());
        assert!(Index::read(&index(0o100_644, "a/.GIT/b", b""), Sha1).unwrap().objection.is_some());
        assert_eq!(Index::read(&index(0o100_644, "a\0b", b""), Sha1), None);
    }

    #[test]
    fn a_small_index_cannot_spell_a_great_many_long_paths() {
        let trees = [
            b"\0-1 1\n",
            &[b'a'; 4000][..],
            b"\0-1 9999\n",
            &[&b"b\x000 0\n"[..], &[1; 20]].concat().repeat(9999),
        ]
        .concat();
        let read = Index::read(
            &index(0o160_000, "a", &[b"TREE", &(trees.len() as u32).to_be_bytes()[..], &trees].concat()),
            Sha1,
        )
        .unwrap();
        assert_eq!((read.trees.len(), read.gitlinks.len(), read.objection.is_some()), (0, 1, true));
    }
}
