use std::collections::BTreeSet;
use std::process::Command;

use super::*;

const ZONES: [&str; 4] = ["America/New_York", "Europe/London", "Australia/Lord_Howe", "Asia/Kolkata"];
const YEAR: [&str; 2] = ["2027-01-01T00:00:00Z", "2028-01-01T00:00:00Z"];
const HOUR_MS: u64 = 3_600_000;

fn at(text: &str) -> Time {
    text.parse().unwrap()
}

/// On a clock that jumps to each slot, and a little past it, as the scheduler's alarm does.
fn fires(schedule: &Schedule, [from, to]: [&str; 2]) -> Vec<Time> {
    let step = |slot: &Time| {
        let due = schedule.due(*slot, Time(slot.0 + 3));
        assert_eq!((due.last, due.missed), (*slot, 0));
        due.next
    };
    let first = schedule.slots_after(at(from)).next();
    std::iter::successors(first, step).take_while(|slot| *slot <= at(to)).collect()
}

fn by_systemd(calendar: &str, count: usize) -> BTreeSet<Time> {
    let mut command = Command::new("systemd-analyze");
    command.env("TZ", "UTC").args(["calendar", "--base-time=2027-01-01 00:00:00 UTC", calendar]);
    let output = command.arg(format!("--iterations={count}")).output().expect("systemd-analyze is installed");
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let words = text.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let times = words.filter_map(|words| match words[..] {
        ["Next" | "Iter." | "Iteration", .., date, time, "UTC"] => Some(at(&format!("{date}T{time}Z"))),
        _ => None,
    });
    times.filter(|it| *it <= at(YEAR[1])).collect()
}

#[test]
fn a_year_of_fires_is_systemds_but_where_the_clocks_change() {
    let schedules = [
        ("30 2 * * *", "*-*-* 02:30"),
        ("45 1 * * *", "*-*-* 01:45"),
        ("@daily", "daily"),
        ("15 */6 * * MON-FRI", "Mon..Fri *-*-* 00/6:15"),
        ("0 9  * * 7", "Sun 09:00"),
        ("59 23 31 * *", "*-*-31 23:59"),
        ("10,40 0-3 * * SUN", "Sun 00..03:10,40"),
    ];
    for (zone, (expression, calendar)) in ZONES.into_iter().flat_map(|zone| schedules.map(|it| (zone, it))) {
        let schedule = Schedule::new(expression, zone).unwrap();
        let own = fires(&schedule, YEAR);
        assert!(own.len() >= 7 && own.is_sorted_by(|one, next| one < next));
        // Systemd drops a time that is skipped.
        let changes = schedule.zone.following(stamp(at(YEAR[0]))).take(2);
        let changes = Vec::from_iter(changes.map(|it| it.timestamp().as_millisecond() as u64));
        let theirs = by_systemd(&format!("{calendar} {zone}"), own.len() + 9);
        let mut differences =
            Vec::from_iter(theirs.symmetric_difference(&own.into_iter().collect()).copied());
        differences.retain(|time| changes.iter().all(|change| change.abs_diff(time.0) > HOUR_MS));
        assert_eq!(differences, [], "{expression} in {zone}");
    }
}

#[test]
fn a_daily_time_fires_once_on_every_day_of_the_year() {
    for (zone, hour, minute) in
        ZONES.into_iter().flat_map(|zone| (0..16).map(move |it| (zone, it / 4, it % 4 * 15)))
    {
        let schedule = Schedule::new(&format!("{minute} {hour} * * *"), zone).unwrap();
        let days = Vec::from_iter(fires(&schedule, YEAR).into_iter().map(|it| schedule.spell(it, "%F")));
        assert_eq!((days.len(), BTreeSet::from_iter(days).len()), (365, 365), "{hour}:{minute} in {zone}");
    }
}

#[test]
fn a_skipped_time_runs_just_after_the_gap_and_a_repeated_one_once() {
    let cases = [
        ("30 2 * * *", ZONES[0], "2027-03-14T00", "03:00-04:00 02:30-04:00"),
        ("30 1 * * *", ZONES[0], "2027-11-07T00", "01:30-04:00 01:30-05:00"),
        ("*/30 * * * *", ZONES[0], "2027-03-14T06", "01:30-05:00 03:00-04:00 03:30-04:00"),
        ("*/30 * * * *", ZONES[0], "2027-11-07T05", "01:30-04:00 02:00-05:00"),
        ("*/30 * * * *", ZONES[0], "2027-11-07T06", "02:00-05:00"),
        ("30 1 * * *", ZONES[1], "2027-03-28T00", "02:00+01:00"),
        ("15 2 * * *", ZONES[2], "2027-10-02T12", "02:30+11:00"),
        ("45 * * * *", ZONES[2], "2027-04-03T14", "01:45+11:00 02:45+10:30"),
    ];
    for (expression, zone, hour, expected) in cases {
        let schedule = Schedule::new(expression, zone).unwrap();
        let slots = schedule.slots_after(at(&format!("{hour}:00:00Z"))).take(expected.split(' ').count());
        assert_eq!(Vec::from_iter(slots.map(|it| schedule.spell(it, "%R%:z"))).join(" "), expected);
    }
}

#[test]
fn missed_slots_are_one_fire_and_are_counted() {
    let (schedule, first) = (Schedule::new("@hourly", "UTC").unwrap(), at("2027-05-01T10:00:00Z"));
    let due = |now: &str| schedule.due(first, at(now));
    let (last, next) = (at("2027-05-02T10:00:00Z"), Some(at("2027-05-02T11:00:00Z")));
    assert_eq!(due("2027-05-02T10:20:00Z"), Due { last, missed: 25, next });
    assert_eq!(due("2027-05-02T10:00:01Z"), Due { last, missed: 24, next });
    let leap = due("2127-01-01T00:30:00Z");
    assert_eq!((leap.missed, leap.next), (100_000, Some(at("2127-01-01T01:00:00Z"))));
}

#[test]
fn the_shortest_gap_is_found_across_midnight_and_months() {
    let gap = |expression| {
        let found = Schedule::new(expression, "UTC").unwrap().gap_under(Duration::from_mins(15), at(YEAR[0]));
        found.map(|it| it.as_secs() / 60)
    };
    let expressions = ["*/15 * * * *", "*/25 * * * *", "5,55 0,23 1,31 * *", "5,55 0,23 1 * *"];
    assert_eq!(expressions.map(gap), [None, Some(10), Some(10), None]);
}
