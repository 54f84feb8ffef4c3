//! Each result as text.

pub(crate) mod agent;
pub(crate) mod audit;
pub(crate) mod connection;
pub(crate) mod denials;
pub(crate) mod node;
pub(crate) mod policy;
pub(crate) mod records;
pub(crate) mod resources;
pub(crate) mod routine;
pub(crate) mod session;
pub(crate) mod verify;
pub(crate) mod work;

use maia_api::{Actor, Preview, Time};

use super::plain;

/// One very long path should not push every other row's last column off the screen.
const WIDEST_COLUMN: usize = 60;

fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width <= WIDEST_COLUMN)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// One page of a list.
fn listing<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    next: &Option<String>,
) -> String {
    table([head.map(String::from)].into_iter().chain(rows)) + &more(next)
}

fn more(next: &Option<String>) -> String {
    next.as_ref().map(|cursor| format!("There are more: add --after {cursor}\n")).unwrap_or_default()
}

/// Those that are empty are left out.
fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.into(), value]))
}

pub(crate) fn line(lead: &str, text: &str) -> String {
    format!("{lead} {}\n", plain(text))
}

/// Enough of an ID to serve as a reference.
fn short(id: impl ToString) -> String {
    let id = id.to_string();
    let is_id = id.split_once('_').is_some_and(|(kind, digits)| digits.len() == 32 && !kind.contains('/'));
    if is_id { id[..id.floor_char_boundary(id.len() - 24)].into() } else { id }
}

pub(crate) fn age(since: Time) -> String {
    let seconds = Time::now().0.saturating_sub(since.0) / 1000;
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

fn actor(Actor { uid, pid, user, agent }: &Actor) -> String {
    let user = user.clone().unwrap_or(format!("uid {uid}"));
    let user = agent.as_ref().map_or(user.clone(), |agent| format!("{user} through {}", short(agent)));
    pid.map_or(user.clone(), |pid| format!("{user}, pid {pid}"))
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn preview<T>(preview: &Preview<T>) -> String {
    let running: Vec<_> = preview.sessions.iter().map(short).collect();
    let running = (!running.is_empty()).then(|| format!("Running there now: {}", running.join(", ")));
    let fires =
        (!preview.next_fires.is_empty()).then(|| format!("Next fires: {}", preview.next_fires.join(", ")));
    preview.effects.iter().chain(&running).chain(&fires).map(|effect| plain(effect) + "\n").collect()
}
