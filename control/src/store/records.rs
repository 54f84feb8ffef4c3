//! Tables of JSON records: how they are kept, paged, and found by reference.

use maia_api::{Code, Error, List};
use rusqlite::params_from_iter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, json};
use crate::Result;

const MOST_CANDIDATES: usize = 8;
const SHORTEST_PREFIX: usize = 4;

pub(crate) trait Record: Serialize + DeserializeOwned {
    const TABLE: &str;
    /// What its IDs begin with.
    const KIND: &str;
    /// The command that lists them.
    const LIST: &str;

    /// Its ID, and a few words that tell it from others.
    fn describe(&self) -> (String, String);
}

/// Users' text is only ever a bound value.
#[derive(Default, Clone)]
pub(crate) struct Filter {
    /// In place of the table's name, to choose how it is searched.
    source: Option<&'static str>,
    clauses: Vec<&'static str>,
    values: Vec<String>,
}

impl Filter {
    pub(crate) fn from(source: &'static str) -> Self {
        Self { source: Some(source), ..Self::default() }
    }

    pub(crate) fn and<const N: usize>(mut self, clause: &'static str, values: [&dyn ToString; N]) -> Self {
        self.clauses.push(clause);
        self.values.extend(values.map(ToString::to_string));
        self
    }

    pub(crate) fn and_some(self, clause: &'static str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |filter, value| filter.and(clause, [&value]))
    }

    pub(crate) fn current(self, is_wanted: bool) -> Self {
        if is_wanted { self.and("is_retired = 0", []) } else { self }
    }
}

pub(crate) struct Page {
    pub(crate) limit: usize,
    pub(crate) after: Option<i64>,
}

impl Page {
    pub(crate) fn new(limit: Option<u32>, after: Option<&str>) -> Result<Self> {
        let limit = limit.unwrap_or(50) as usize;
        if !(1..=1000).contains(&limit) {
            return Err(Error::invalid(format!("a limit of {limit} is out of range"), "ask for 1 to 1000"));
        }
        let read = |text: &str| text.parse().ok().filter(|cursor| *cursor >= 0).ok_or_else(not_a_cursor);
        Ok(Self { limit, after: after.map(read).transpose()? })
    }
}

pub(super) fn not_a_cursor() -> Error {
    Error::invalid("that is not a cursor of this list", "pass one that the last page gave")
}

impl Store {
    pub(crate) fn put<R: Record>(&self, record: &R) -> Result<()> {
        let sql = format!(
            "INSERT INTO {} (record) VALUES (?1) ON CONFLICT (id) DO UPDATE SET record = ?1",
            R::TABLE
        );
        self.run(&sql, [json(record)])
    }

    pub(crate) fn get<R: Record>(&self, id: impl ToString) -> Result<R> {
        self.newest(Filter::default().and("id = ?", [&id]))?.ok_or_else(|| not_found::<R>(&id.to_string()))
    }

    pub(crate) fn newest<R: Record>(&self, filter: Filter) -> Result<Option<R>> {
        Ok(self.select(filter, Some(1))?.pop().map(|(_, record)| record))
    }

    /// Newest first.
    pub(crate) fn all<R: Record>(&self, filter: Filter) -> Result<Vec<R>> {
        Ok(self.select(filter, None)?.into_iter().map(|(_, record)| record).collect())
    }

    /// Newest first.
    pub(crate) fn page<R: Record>(&self, filter: Filter, page: Page) -> Result<List<R>> {
        let filter = filter.and_some("seq < CAST(? AS INTEGER)", page.after);
        let mut rows = self.select(filter, Some(page.limit + 1))?;
        let next_cursor = (rows.len() > page.limit).then(|| rows[page.limit - 1].0.to_string());
        rows.truncate(page.limit);
        Ok(List { items: rows.into_iter().map(|(_, record)| record).collect(), next_cursor })
    }

    fn select<R: Record>(&self, filter: Filter, limit: Option<usize>) -> Result<Vec<(i64, R)>> {
        self.select_by(filter, "seq DESC", limit)
    }

    fn select_by<R: Record>(
        &self,
        filter: Filter,
        order: &str,
        limit: Option<usize>,
    ) -> Result<Vec<(i64, R)>> {
        let Filter { source, mut clauses, values } = filter;
        clauses.push("1");
        let (source, clauses) = (source.unwrap_or(R::TABLE), clauses.join(" AND "));
        let limit = limit.map_or(-1, |limit| limit as i64);
        let sql = format!("SELECT seq, record FROM {source} WHERE {clauses} ORDER BY {order} LIMIT {limit}");
        let rows = self.rows::<(i64, String)>(&sql, params_from_iter(values))?;
        rows.into_iter().map(|(seq, record)| Ok((seq, self.parse(&record)?))).collect()
    }

    /// By ID, by a unique prefix of one, by a unique name, or `last`: the newest that passes `near`. Of several with
    /// one name, those that pass `near` come first.
    pub(crate) fn find<R: Record>(
        &self,
        reference: &str,
        near: impl FnOnce() -> Result<Filter>,
    ) -> Result<R> {
        if reference == "last" {
            return self.newest(near()?)?.ok_or_else(none_yet::<R>);
        }
        let limit = Some(MOST_CANDIDATES + 1);
        let digits = reference.strip_prefix(R::KIND).and_then(|it| it.strip_prefix('_')).unwrap_or(reference);
        let mut found = Vec::new();
        let is_long_enough = digits.len() >= SHORTEST_PREFIX || (digits != reference && !digits.is_empty());
        if is_long_enough && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let first = format!("{}_{}", R::KIND, digits.to_lowercase());
            let within = Filter::default().and("id >= ? AND id < ?", [&first, &format!("{first}g")]);
            found = self.select_by::<R>(within, "id", limit)?;
        }
        // No name can take the place of a whole ID.
        if found.is_empty() || digits.len() < 32 {
            let named = |filter: Filter, clause| self.select(filter.and(clause, [&reference]), limit);
            let mut current = named(Filter::default(), "name = ? AND is_retired = 0")?;
            if current.len() > 1 {
                current = Some(named(near()?, "name = ? AND is_retired = 0")?)
                    .filter(|it| !it.is_empty())
                    .unwrap_or(current);
            }
            found.extend(if current.is_empty() {
                named(Filter::default(), "name = ? AND is_retired = 1")?
            } else {
                current
            });
        }
        found.sort_by_key(|(seq, _)| -seq);
        found.dedup_by_key(|(seq, _)| *seq);
        match found.len() {
            0 => Err(not_found::<R>(reference)),
            1 => Ok(found.remove(0).1),
            _ => Err(ambiguous(reference, found.iter().map(|(_, record)| record.describe()).collect())),
        }
    }
}

fn none_yet<R: Record>() -> Error {
    let next_step = format!("make one first, or give the ID of another: `maia {}` lists them", R::LIST);
    Error::new(Code::NotFound, format!("there is no {} here yet", R::KIND), next_step)
}

fn not_found<R: Record>(reference: &str) -> Error {
    let reference = &reference[..reference.floor_char_boundary(300)];
    let next_step = format!("`maia {}` shows them; a prefix needs {SHORTEST_PREFIX} digits", R::LIST);
    Error::new(Code::NotFound, format!("no {} matches {reference:?}", R::KIND), next_step)
}

fn ambiguous(reference: &str, mut candidates: Vec<(String, String)>) -> Error {
    let more = if candidates.len() > MOST_CANDIDATES { ", and more" } else { "" };
    candidates.truncate(MOST_CANDIDATES);
    let listed: Vec<_> = candidates.iter().map(|(id, words)| format!("{id} ({words})")).collect();
    let message = format!("{reference:?} matches {}{more}", listed.join(", "));
    let error = Error::new(Code::AmbiguousReference, message, "name one by its ID");
    candidates.iter().fold(error, |error, (id, _)| error.about(id))
}
