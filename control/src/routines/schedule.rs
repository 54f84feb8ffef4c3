//! When a Routine fires. Each time on the wall that matches is one slot, however often the wall shows it.

use std::time::Duration;

use croner::Cron;
use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use maia_api::{Code, Error, Time};
use maia_policy_compiler::nearest;

use crate::{Result, text};

/// Each with its values, and how many they are.
const FIELDS: [(&str, &str, u32); 5] = [
    ("minute", "0 to 59", 60),
    ("hour", "0 to 23", 24),
    ("day of the month", "1 to 31", 31),
    ("month", "1 to 12, or JAN to DEC", 12),
    ("day of the week", "0 to 7, or SUN to SAT", 7),
];
/// A slot that is claimed later than this was missed.
const LATE_MS: u64 = 10_000;
const MOST_COUNTED: usize = 100_000;
/// At the shortest gap that is ever asked about, these are three weeks.
const SLOTS_COMPARED: usize = 2000;

pub(super) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

/// The slots that have come, which one fire stands for.
#[derive(Debug, PartialEq)]
pub(super) struct Due {
    pub(super) last: Time,
    pub(super) missed: u32,
    pub(super) next: Option<Time>,
}

fn invalid(message: impl Into<String>, next_step: impl Into<String>) -> Error {
    Error::new(Code::RoutineScheduleInvalid, message, next_step)
}

fn stamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.0 as i64).unwrap_or(Timestamp::MAX)
}

impl Schedule {
    pub(super) fn new(expression: &str, zone: &str) -> Result<Self> {
        text::check("the schedule", expression).and(text::check("the time zone", zone))?;
        Ok(Self { cron: parse(expression)?, zone: find_zone(zone.trim())? })
    }

    pub(super) fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub(super) fn in_words(&self) -> String {
        self.cron.describe().trim_end_matches('.').into()
    }

    /// By strftime's `format`, in its zone.
    pub(super) fn spell(&self, time: Time, format: &str) -> String {
        stamp(time).to_zoned_datetime(self.zone.clone()).strftime(format).to_string()
    }

    fn walls_after(&self, time: Time) -> impl Iterator<Item = DateTime> {
        let next = |wall: &DateTime| self.cron.find_next_occurrence(wall, false).ok();
        std::iter::successors(next(&self.zone.to_datetime(stamp(Time(time.0 / 1000 * 1000)))), next)
    }

    fn moment_of(&self, wall: DateTime) -> Option<Time> {
        let ambiguous = self.zone.to_ambiguous_timestamp(wall);
        let earlier = ambiguous.earlier().ok()?;
        let moment = match ambiguous.offset() {
            AmbiguousOffset::Gap { .. } => self.zone.following(earlier).next()?.timestamp(),
            _ => earlier,
        };
        moment.as_millisecond().try_into().ok().map(Time)
    }

    pub(super) fn slots_after(&self, mut time: Time) -> impl Iterator<Item = Time> {
        self.walls_after(time).filter_map(move |wall| {
            time = self.moment_of(wall).filter(|slot| *slot > time)?;
            Some(time)
        })
    }

    /// `first` is the earliest slot that has had no fire, and is not after `now`.
    pub(super) fn due(&self, first: Time, now: Time) -> Due {
        let slots = [first].into_iter().chain(self.slots_after(first)).take_while(|slot| *slot <= now);
        let count = |(_, missed), slot: Time| (slot, missed + u32::from(now.0 - slot.0 > LATE_MS));
        let (last, missed) = slots.take(MOST_COUNTED).fold((first, 0), count);
        Due { last, missed, next: self.slots_after(now).next() }
    }

    /// The first gap on the wall that is shorter than `least`.
    pub(super) fn gap_under(&self, least: Duration, now: Time) -> Option<Duration> {
        let walls = Vec::from_iter(self.walls_after(now).take(SLOTS_COMPARED));
        walls
            .array_windows()
            .map(|[one, next]| one.duration_until(*next).unsigned_abs())
            .find(|gap| *gap < least)
    }
}

fn parse(expression: &str) -> Result<Cron> {
    let parser = CronParser::builder().sloppy_ranges(true).build();
    let fields = Vec::from_iter(expression.split_whitespace());
    match fields[..] {
        [name] if name.starts_with('@') => {
            return parser.parse(name).map_err(|_| {
                invalid(
                    format!("{name:?} is no schedule"),
                    "write @hourly, @daily, @weekly, @monthly or @yearly",
                )
            });
        }
        [_, _, _, _, _] => {}
        _ => {
            let message = format!("{expression:?} must have five fields, and has {}", fields.len());
            return Err(invalid(
                message,
                "write minute, hour, day, month and weekday, in quotes: '30 3 * * MON-FRI'",
            ));
        }
    }
    for (place, (name, range, count)) in FIELDS.into_iter().enumerate() {
        let mut alone = ["*"; 5];
        alone[place] = fields[place];
        // Cron would quietly take */90 minutes for every hour.
        let mut steps = fields[place].split(',').filter_map(|it| it.split_once('/')?.1.parse::<u32>().ok());
        parser.parse(&alone.join(" ")).ok().filter(|_| steps.all(|step| step <= count)).ok_or_else(|| {
            let next_step = format!(
                "write {range}: alone, as A,B, as A-B with the lower first, or as */N up to */{count}"
            );
            invalid(format!("the {name} field, {:?}, is not valid", fields[place]), next_step)
        })?;
    }
    parser.parse(&fields.join(" ")).map_err(|error| invalid(error.to_string(), "check the schedule"))
}

fn find_zone(name: &str) -> Result<TimeZone> {
    // Beside the zones lies a link to the host's, which can change.
    let is_zone = |name: &str| name != "localtime";
    TimeZone::get(name)
        .ok()
        .filter(|zone| !zone.is_unknown() && zone.iana_name().is_some_and(is_zone))
        .ok_or_else(|| {
            let known =
                Vec::from_iter(jiff::tz::db().available().map(|it| it.to_string()).filter(|it| is_zone(it)));
            let city_of = |name: &str| name.rsplit('/').next().unwrap_or_default().replace(' ', "_");
            let cities = Vec::from_iter(known.iter().map(|it| city_of(it)));
            let by_city = nearest(&city_of(name), &cities)
                .and_then(|city| known.iter().find(|it| city_of(it) == *city));
            let next_step = match by_city.or(nearest(name, &known)) {
                // IST is no slip for EST, nor UTC+2 for UTC.
                Some(meant) if name.len() > 3 && !name.contains(char::is_numeric) => {
                    format!("did you mean {meant}?")
                }
                _ if known.len() <= 1 => "install tzdata".into(),
                _ => "write an IANA name, such as Europe/London or UTC".into(),
            };
            invalid(format!("there is no time zone named {name:?}"), next_step)
        })
}

/// The name of the zone that `date` would show, for a caller with this TZ.
pub(super) fn host_zone(variable: Option<&str>) -> Result<String> {
    let system = || match TimeZone::try_system() {
        Ok(zone) => zone.iana_name().map(String::from),
        Err(_) => Some("UTC".into()),
    };
    let unnamed =
        || invalid("the host's time zone has no name, since /etc/localtime is no link", "give --timezone");
    variable
        .map(|it| it.trim_start_matches(':'))
        .filter(|it| *it != "/etc/localtime")
        .map(String::from)
        .or_else(system)
        .ok_or_else(unnamed)
}

#[cfg(test)]
mod tests;
