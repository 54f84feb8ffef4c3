//! Keeps a private copy of git's settings up to date with the host's.

use gix_config::File;
use gix_object::bstr::{BString, ByteSlice};

/// A section, its subsection, a key and a value.
type Setting = (String, Option<BString>, String, BString);

pub fn parse_settings(text: &[u8]) -> Option<File> {
    File::from_bytes_no_includes(text, gix_config::file::Metadata::api(), Default::default()).ok()
}

fn list(text: &[u8]) -> Option<Vec<Setting>> {
    let (file, mut settings) = (parse_settings(text)?, Vec::new());
    for section in file.sections() {
        let header = section.header();
        let (name, subsection) = (header.name().to_str().ok()?.to_lowercase(), header.subsection_name());
        let mut keys = Vec::from_iter(section.value_names().map(|key| key.to_string().to_lowercase()));
        keys.sort();
        keys.dedup();
        for key in keys {
            // A key with no equals sign is true.
            let is_bare = matches!(section.value_implicit(&key), Some(None));
            let values = if is_bare { vec!["true".into()] } else { section.values(&key) };
            settings.extend(
                values.into_iter().map(|it| (name.clone(), subsection.map(Into::into), key.clone(), it)),
            );
        }
    }
    Some(settings)
}

/// The `host`'s settings, with the changes that made `private` from `base`.
pub(crate) fn merge(base: &[u8], private: &[u8], host: &[u8]) -> Option<Vec<u8>> {
    let (base, private, mut merged) = (list(base)?, list(private)?, list(host)?);
    merged.retain(|it| private.contains(it) || !base.contains(it));
    let added = Vec::from_iter(private.into_iter().filter(|it| !base.contains(it) && !merged.contains(it)));
    let mut file = File::default();
    for run in [merged, added].concat().chunk_by(|left, right| (&left.0, &left.1) == (&right.0, &right.1)) {
        let mut section = file.new_section(&run[0].0, run[0].1.clone()).ok()?;
        run.iter()
            .try_for_each(|(_, _, key, value)| section.push(key, Some(value.as_bstr())).map(drop))
            .ok()?;
    }
    Some(file.to_bstring().into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_sides_keep_their_changes() {
        let base = b"[a]\ngone = 1\nmine = 1\ntheirs = 1\nbare\n";
        let private = b"[a]\nmine = \"2 # \"\ntheirs = 1\nbare\n[b \"x.y\"]\nnew = 1\nnew = 2\n";
        let host = b"[a]\ngone = 1\nmine = 1\ntheirs = 3\nbare\n";
        let merged = super::list(&super::merge(base, private, host).unwrap()).unwrap();
        let merged = Vec::from_iter(merged.iter().map(|(_, _, key, value)| format!("{key}={value}")));
        assert_eq!(merged, ["bare=true", "mine=2 # ", "theirs=3", "new=1", "new=2"]);
    }
}
