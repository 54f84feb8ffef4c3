use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Where a rule was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// One of Maia's own rules, by what it is for.
    BuiltIn(&'static str),
    /// A flag with its value, as in `--read data`.
    Flag(Arc<str>),
    File(FilePosition),
    /// Remembered for the Project, under this ID.
    Grant(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FilePosition {
    pub path: Arc<Path>,
    /// The whole file, so that an error can quote it.
    pub text: Arc<str>,
    pub span: Range<usize>,
    /// From 1.
    pub line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn(purpose) => write!(formatter, "built in: {purpose}"),
            Self::Flag(flag) => write!(formatter, "flag {flag}"),
            Self::Grant(id) => formatter.write_str(id),
            Self::File(position) => write!(formatter, "{}:{}", position.path.display(), position.line),
        }
    }
}
