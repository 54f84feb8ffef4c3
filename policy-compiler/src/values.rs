//! Sizes, durations and names as people write them. Flags and profiles share these readers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::diagnostic::Problem;

pub(crate) fn parse_size(text: &str) -> Result<u64, Problem> {
    let unspaced: String = text.split_whitespace().collect::<Vec<_>>().join(" ");
    parse_size::Config::new().with_binary().parse_size(unspaced).map_err(|_| {
        Problem::new(
            format!("{text:?} is not a size"),
            "write a number and a unit, such as 256M, 4GiB or 1.5 gb",
        )
    })
}

/// In the largest unit that keeps it whole, so that it reads back as the same size.
pub fn format_size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or((0, "B"));
    format!("{}{unit}", bytes >> shift)
}

pub fn parse_duration(text: &str) -> Result<Duration, Problem> {
    // Lower case first: to the library, `10M` is ten months.
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| {
        Problem::new(
            format!("{text:?} is not a duration"),
            "write a number and a unit, such as 30s, 10m or 1h",
        )
    })
}

pub(crate) fn parse_number(text: &str) -> Result<f64, Problem> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| {
        Problem::new(format!("{text:?} is not a number"), "write digits, with a point for a fraction")
    })
}

pub(crate) fn check_variable_name(name: &OsStr) -> Result<(), Problem> {
    let is_odd = |byte: &u8| byte.is_ascii_control() || b"= *?$".contains(byte);
    if name.is_empty() || name.as_bytes().iter().any(is_odd) {
        let suggestion = "name each variable in full, such as API_URL; patterns are not supported";
        return Err(Problem::new(format!("{name:?} is not a variable's name"), suggestion));
    }
    Ok(())
}

/// As `sha256sum` prints it.
pub(crate) fn check_ref(text: &str) -> Result<String, Problem> {
    if text.is_empty() || text.len() > 1024 || text.starts_with('-') || text.contains(char::is_control) {
        return Err(Problem::new(
            "this is not a ref",
            "name a branch, a tag or a commit, such as main or HEAD",
        ));
    }
    Ok(text.into())
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
