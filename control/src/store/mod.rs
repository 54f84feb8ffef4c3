//! The store: one SQLite file, which only control writes.

mod journal;
mod records;

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use maia_api::{Code, Error};
use maia_policy_compiler::Settings;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use rusqlite_migration::{M, Migrations};
use rustix::fs::FallocateFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::journal::Told;
pub(crate) use self::records::{Filter, Page, Record};
use crate::Result;

/// A released one is never edited. A change is a new file.
const MIGRATIONS: &[M] = &[
    M::up(include_str!("../../migrations/1.sql")),
    M::up(include_str!("../../migrations/2.sql")),
    M::up(include_str!("../../migrations/3.sql")),
    M::up(include_str!("../../migrations/4.sql")),
];
/// More than the log holds between checkpoints, so that stops and ends can be recorded on a full disk.
const LOG_ROOM_BYTES: u64 = 6 << 20;
/// They write fewer than the 1000 pages at which SQLite makes a checkpoint itself.
const COMMITS_A_CHECKPOINT: u32 = 60;
/// With less free than this, new work is refused.
const LEAST_FREE_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    /// It survives a loss of power.
    Synced,
    /// It survives the death of the Node. For what was not acknowledged, or can be found out again.
    Written,
}

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
    settings: Settings,
    /// The write-ahead log, where the store is open for writing.
    log: Option<File>,
    is_flushed: Cell<bool>,
    commits: Cell<u32>,
    wants_scrub: Cell<bool>,
}

impl Store {
    pub(crate) fn open(path: PathBuf, settings: Settings) -> Result<Self> {
        // The Node's umask makes it owner-only, and SQLite gives its side files the same mode.
        let connection = Connection::open(&path).map_err(|error| failure(&path, error))?;
        let mut store = Self {
            connection,
            path,
            settings,
            log: None,
            is_flushed: false.into(),
            commits: 0.into(),
            wants_scrub: false.into(),
        };
        // Closing must not write to a store that is about to be refused.
        store.check(store.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true))?;
        store.check(store.connection.busy_timeout(Duration::from_secs(1)))?;
        let (version,): (i64,) = store.one("PRAGMA user_version", [])?;
        if !(0..=MIGRATIONS.len() as i64).contains(&version) {
            let message = format!(
                "{} has format {version}, from a newer Maia; this one reads up to {}",
                store.path.display(),
                MIGRATIONS.len()
            );
            return Err(Error::new(
                Code::IncompatibleStore,
                message,
                "upgrade Maia; the store was not changed",
            ));
        }
        store
            .check(store.connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"))?;
        match Migrations::from_slice(MIGRATIONS).to_latest(&mut store.connection) {
            Err(rusqlite_migration::Error::RusqliteError { err, .. }) => {
                return Err(failure(&store.path, err));
            }
            migrated => migrated.map_err(Error::during("upgrade the store"))?,
        }
        // A queued Session's variables are overwritten when they are deleted.
        store.check(
            store.connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"),
        )?;
        store.connection.set_prepared_statement_cache_capacity(64);
        let log = File::options().write(true).open(store.path.with_extension("db-wal"));
        store.log = Some(log.map_err(|error| unusable(&store.path, error))?);
        store.reserve_room();
        Ok(store)
    }

    /// Not every file system can, and a disk that is full already cannot.
    fn reserve_room(&self) {
        let _ = self
            .log
            .as_ref()
            .map(|log| rustix::fs::fallocate(log, FallocateFlags::KEEP_SIZE, 0, LOG_ROOM_BYTES));
    }

    /// For a transaction that deletes a secret, which the log would still hold.
    pub(crate) fn scrub_after_commit(&self) {
        self.wants_scrub.set(true);
    }

    /// A view of the store as it is now, for another thread.
    pub(crate) fn snapshot(&self) -> Result<Self> {
        let connection =
            self.check(Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY))?;
        let snapshot = Self {
            connection,
            path: self.path.clone(),
            settings: self.settings.clone(),
            log: None,
            is_flushed: true.into(),
            commits: 0.into(),
            wants_scrub: false.into(),
        };
        snapshot.run("BEGIN", []).map(|()| snapshot)
    }

    /// All of `change` or none of it.
    pub(crate) fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let set = |pragma| {
            if durability == Durability::Synced { self.connection.execute_batch(pragma) } else { Ok(()) }
        };
        self.check(set("PRAGMA synchronous = FULL"))?;
        let written = self.run("BEGIN IMMEDIATE", []).and_then(|()| change(self));
        let written = written.and_then(|result| self.run("COMMIT", []).map(|()| result));
        if !self.connection.is_autocommit() {
            self.run("ROLLBACK", [])?;
        }
        self.is_flushed.set(false);
        self.commits.update(|count| count + 1);
        if self.wants_scrub.take() {
            self.empty_log();
            self.reserve_room();
        }
        // Staying at the stronger setting would cost only time.
        let _ = set("PRAGMA synchronous = NORMAL");
        written
    }

    /// Work for another thread, when it is due. Left to SQLite, it would be done within some caller's commit.
    pub(crate) fn checkpoint_if_due(&self) -> Option<impl FnOnce() + use<>> {
        let path = (self.commits.get() >= COMMITS_A_CHECKPOINT).then(|| self.path.clone())?;
        self.commits.set(0);
        Some(move || {
            let opened = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
            let _ = opened.and_then(|own| own.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())));
        })
    }

    /// Before a cursor or a head is given out, which a loss of power must not take back.
    pub(crate) fn flush(&self) -> Result<()> {
        let log = self.log.as_ref().filter(|_| !self.is_flushed.get());
        log.map_or(Ok(()), File::sync_data).map_err(|error| unusable(&self.path, error))?;
        self.is_flushed.set(true);
        Ok(())
    }

    /// So that the main file alone is whole, and nothing is replayed over a copy that is put in its place.
    pub(crate) fn empty_log(&self) {
        let _ = self.one::<(i64,)>("PRAGMA wal_checkpoint(TRUNCATE)", []);
    }

    pub(crate) fn check_room(&self) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.path).map_err(Error::during("look at the store's disk"))?;
        // A file system that has no size reports no blocks.
        let is_full = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES;
        if is_full { Err(disk_full(&self.path)) } else { Ok(()) }
    }

    pub(crate) fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        self.check(self.connection.prepare_cached(sql).and_then(|mut it| it.execute(values))).map(drop)
    }

    pub(crate) fn each<T: FromRow>(
        &self,
        sql: &str,
        values: impl Params,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.check(self.connection.prepare_cached(sql))?;
        self.check(statement.query_map(values, |row| T::try_from(row)))?
            .try_for_each(|row| visit(self.check(row)?))
    }

    pub(crate) fn rows<T: FromRow>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(sql, values, keep).map(|()| rows)
    }

    pub(crate) fn row<T: FromRow>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.rows(sql, values)?.pop())
    }

    pub(crate) fn one<T: FromRow>(&self, sql: &str, values: impl Params) -> Result<T> {
        self.check(self.row(sql, values)?.ok_or(rusqlite::Error::QueryReturnedNoRows))
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        serde_json::from_str(text).map_err(|error| unusable(&self.path, error))
    }

    fn check<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| failure(&self.path, error))
    }
}

pub(crate) trait FromRow: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> {}

impl<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>> FromRow for T {}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records are plain data")
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    if error.sqlite_error_code() == Some(ErrorCode::DiskFull) {
        disk_full(path)
    } else {
        unusable(path, error)
    }
}

fn unusable(path: &Path, error: impl std::fmt::Display) -> Error {
    let next_step =
        "check the disk, and that no other program is writing to the file; if it is damaged, put back a copy";
    Error::new(Code::StoreFailed, format!("cannot use {}: {error}", path.display()), next_step)
}

fn disk_full(path: &Path) -> Error {
    let next_step = "free some space; `maia session archive --discard-output` deletes a Session's output";
    Error::new(Code::Saturated, format!("the disk that holds {} is full", path.display()), next_step)
}
