//! The journal of events. Each is written in the transaction of what it tells of.

use maia_api::event::{Event, Happening, Page};
use maia_api::resources::GateName;
use maia_api::session::Reason;
use maia_api::{ProjectId, Time, word};
use rusqlite::params;
use serde::de::DeserializeOwned;

use super::Store;
use super::records::not_a_cursor;
use crate::Result;

type Row = (i64, u64, String, Option<String>, Option<String>, Option<String>, Option<String>);

pub(crate) struct Told {
    pub(crate) code: Happening,
    pub(crate) subject: Option<String>,
    pub(crate) project: Option<ProjectId>,
    pub(crate) reason: Option<Reason>,
    pub(crate) gate: Option<GateName>,
}

impl Told {
    /// About the Node as a whole.
    pub(crate) fn of(code: Happening) -> Self {
        Self { code, subject: None, project: None, reason: None, gate: None }
    }
}

impl Store {
    pub(crate) fn tell(
        &self,
        code: Happening,
        subject: impl ToString,
        project: Option<ProjectId>,
    ) -> Result<()> {
        self.tell_all(Told { subject: Some(subject.to_string()), project, ..Told::of(code) })
    }

    pub(crate) fn tell_all(&self, Told { code, subject, project, reason, gate }: Told) -> Result<()> {
        self.run(
            "INSERT INTO events (time, code, subject, project, reason, gate) VALUES (?, ?, ?, ?, ?, ?)",
            params![
                Time::now().0,
                word(code),
                subject,
                project.map(|id| id.to_string()),
                reason.map(word),
                gate.map(word)
            ],
        )?;
        self.run("DELETE FROM events WHERE seq < ?", [self.kept_range()?.0])
    }

    /// The first event that retention keeps, and the last that was ever written.
    fn kept_range(&self) -> Result<(i64, i64)> {
        let last = self.last_event()?;
        let oldest = Time::now()
            .0
            .saturating_sub(self.settings.event_retention.as_millis().try_into().unwrap_or(u64::MAX));
        let sql = "SELECT seq FROM events WHERE seq > ? AND time >= ? ORDER BY seq LIMIT 1";
        let first = self.row(sql, params![last - self.settings.max_events as i64, oldest])?;
        Ok((first.map_or(last + 1, |(first,)| first), last))
    }

    pub(crate) fn last_event(&self) -> Result<i64> {
        Ok(self.row("SELECT seq FROM sqlite_sequence WHERE name = 'events'", [])?.map_or(0, |(last,)| last))
    }

    pub(crate) fn events_after(&self, since: i64, limit: usize) -> Result<Page> {
        let (first, last) = self.kept_range()?;
        if since > last {
            return Err(not_a_cursor());
        }
        let from = since.max(first - 1);
        let sql = "SELECT seq, time, code, subject, project, reason, gate FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        let rows: Vec<Row> = self.rows(sql, params![from, limit])?;
        let cursor = rows.last().map_or(from, |row| row.0);
        let items = rows.into_iter().map(|(seq, time, code, subject, project, reason, gate)| {
            let (code, project_id, reason) =
                (self.cell(Some(code))?, self.cell(project)?, self.cell(reason)?);
            Ok(Event {
                cursor: seq.to_string(),
                time: Time(time),
                code,
                subject,
                project_id,
                reason,
                gate: self.cell(gate)?,
            })
        });
        let next_cursor = (cursor < last).then(|| cursor.to_string());
        let gap = (from - since) as u64;
        Ok(Page { items: items.collect::<Result<_>>()?, cursor: cursor.to_string(), next_cursor, gap })
    }

    fn cell<T: DeserializeOwned>(&self, text: Option<String>) -> Result<T> {
        serde_json::from_value(text.into()).map_err(|error| super::unusable(&self.path, error))
    }
}
