//! A JSONC file as a tree that remembers where each value was written.

use std::path::Path;
use std::sync::Arc;

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use maia_plan::{FilePosition, Origin};

use crate::diagnostic::{Diagnostics, Problem};
use crate::host::Host;
use crate::profile::MAX_PROFILE_BYTES;
use crate::values::sha256;

const COMMENTS_AND_TRAILING_COMMAS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(crate) struct Document {
    path: Arc<Path>,
    text: Arc<str>,
    line_starts: Vec<usize>,
    /// Of the file's bytes.
    pub(crate) digest: String,
}

impl Document {
    pub(crate) fn read(host: &dyn Host, path: &Path) -> Result<Self, Problem> {
        let bytes = host.read(path, MAX_PROFILE_BYTES + 1).map_err(|error| {
            Problem::new(
                format!("cannot read {}: {error}", path.display()),
                "name a regular file that you can read",
            )
        })?;
        if bytes.len() > MAX_PROFILE_BYTES {
            let message = format!("{} is larger than 1 MiB", path.display());
            return Err(Problem::new(message, "grant whole folders in place of long lists of files"));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Ok(Self { path: path.into(), text: text.into(), line_starts, digest: sha256(&bytes) })
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The file's one object. A file with nothing but comments has an empty one.
    pub(crate) fn parse(&self, diagnostics: &mut Diagnostics) -> Option<Object<'_>> {
        match jsonc_parser::parse_to_ast(
            &self.text,
            &CollectOptions::default(),
            &COMMENTS_AND_TRAILING_COMMAS,
        ) {
            Ok(parsed) => match parsed.value {
                None => {
                    Some(Object { range: jsonc_parser::common::Range::new(0, 0), properties: Vec::new() })
                }
                Some(Value::Object(object)) => Some(object),
                Some(other) => {
                    diagnostics.push(
                        &self.origin(&other),
                        Problem::new("expected an object", "enclose the keys in { }"),
                    );
                    None
                }
            },
            Err(error) => {
                let suggestion =
                    "write JSON with straight double quotes; comments and trailing commas are allowed";
                let problem = Problem::new(format!("this is not valid JSON: {}", error.kind()), suggestion);
                diagnostics.push(&self.origin(&error.range()), problem);
                None
            }
        }
    }

    /// A number, a string or a boolean, as it was written.
    pub(crate) fn scalar<'a>(value: &'a Value) -> Option<&'a str> {
        match value {
            Value::NumberLit(number) => Some(number.value),
            Value::StringLit(text) => Some(&text.value),
            Value::BooleanLit(switch) => Some(if switch.value { "true" } else { "false" }),
            _ => None,
        }
    }

    pub(crate) fn origin(&self, node: &impl Ranged) -> Origin {
        Origin::File(FilePosition {
            path: self.path.clone(),
            text: self.text.clone(),
            span: node.start()..node.end(),
            line: self.line_starts.partition_point(|&start| start <= node.start()),
        })
    }
}
