//! The mounts of this process's namespace.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::{Doing, Result};

#[derive(Debug, PartialEq)]
pub(crate) struct Mounted {
    /// The part of the file system that is shown.
    pub(crate) root: PathBuf,
    pub(crate) point: PathBuf,
    pub(crate) kind: String,
    pub(crate) options: String,
}

pub(crate) fn read() -> Result<Vec<Mounted>> {
    Ok(parse(&std::fs::read("/proc/self/mountinfo").doing("read /proc/self/mountinfo")?))
}

pub(crate) fn parse(table: &[u8]) -> Vec<Mounted> {
    let parse_line = |line: &[u8]| {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let after = &fields[fields.iter().position(|field| field == b"-")?..];
        let text = |index: usize| Some(String::from_utf8_lossy(after.get(index)?).into_owned());
        let (root, point) = (unescape(fields.get(3)?), unescape(fields.get(4)?));
        Some(Mounted { root, point, kind: text(1)?, options: text(3)? })
    };
    table.split(|byte| *byte == b'\n').filter_map(parse_line).collect()
}

/// The kernel writes white space and the backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    #[test]
    fn a_mount_point_is_read_as_bytes() {
        let table = super::parse(b"36 35 98:0 /a /my\\040disk\\134\xff rw shared:1 - ext4 /dev/sda rw,acl\n");
        assert_eq!(table[0].point.as_os_str().as_bytes(), b"/my disk\\\xff");
        assert_eq!((&*table[0].kind, &*table[0].options), ("ext4", "rw,acl"));
    }
}
