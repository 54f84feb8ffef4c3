//! The limits: how each is written, its default, and how profiles, flags and the ceiling combine.

use std::collections::BTreeMap;
use std::time::Duration;

use maia_plan::{GroupLimits, Limits, LiveLimits, Origin};

use crate::ceiling::Ceiling;
use crate::diagnostic::{Diagnostics, Problem, Subject};
use crate::flags::Flags;
use crate::host::{Facts, Host};
use crate::resolve::Context;
use crate::values::{format_size, parse_duration, parse_number, parse_size};

const MIB: u64 = 1 << 20;
const DEFAULT_PROCESSES: u64 = 4096;

/// Each is a whole number: of bytes, thousandths of a processor, processes or milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Memory,
    Cpus,
    Processes,
    Tmp,
    Timeout,
}

pub(crate) type LimitRules = BTreeMap<Limit, (u64, Origin)>;

impl Limit {
    pub(crate) const ALL: [Self; 5] = [Self::Memory, Self::Cpus, Self::Processes, Self::Tmp, Self::Timeout];

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpus => "cpus",
            Self::Processes => "processes",
            Self::Tmp => "tmp",
            Self::Timeout => "timeout",
        }
    }

    fn needs_group(self) -> bool {
        matches!(self, Self::Memory | Self::Cpus | Self::Processes)
    }

    pub(crate) fn parse(self, text: &str) -> Result<u64, Problem> {
        let (value, least, most) = match self {
            Self::Memory => (parse_size(text)?, 4 * MIB, 1 << 50),
            Self::Tmp => (parse_size(text)?, 64 << 10, 1 << 50),
            // The kernel's shortest quota is a hundredth of its period.
            Self::Cpus => ((parse_number(text)? * 1000.0).round() as u64, 10, 8_192_000),
            Self::Processes => {
                let count = parse_number(text)?;
                if count.fract() != 0.0 {
                    return Err(Problem::new(
                        format!("{text} is not a whole number"),
                        "write a count, such as 512",
                    ));
                }
                (count as u64, 1, 4_194_304)
            }
            Self::Timeout => {
                let milliseconds = parse_duration(text)?.as_millis().try_into().unwrap_or(u64::MAX);
                (milliseconds, 1, 10 * 31_557_600_000)
            }
        };
        if !(least..=most).contains(&value) {
            let suggestion = format!("write a value from {} to {}", self.format(least), self.format(most));
            return Err(Problem::new(format!("{text:?} is out of range for {}", self.name()), suggestion));
        }
        Ok(value)
    }

    pub(crate) fn format(self, value: u64) -> String {
        match self {
            Self::Memory | Self::Tmp => format_size(value),
            Self::Cpus => (value as f64 / 1000.0).to_string(),
            Self::Processes => value.to_string(),
            Self::Timeout => humantime::format_duration(Duration::from_millis(value)).to_string(),
        }
    }
}

/// Who has a say in the limits, from least to most.
pub(crate) struct LimitSources<'a> {
    pub(crate) profile: &'a LimitRules,
    /// Those of `repositories` that may raise a default.
    pub(crate) admitted: Vec<&'a LimitRules>,
    pub(crate) repositories: Vec<&'a LimitRules>,
    pub(crate) flags: &'a LimitRules,
    pub(crate) no_limits: Option<&'a Origin>,
    pub(crate) ceiling: &'a LimitRules,
}

/// The limits of a Session whose policy names none.
pub fn default_limits(host_memory: u64) -> Limits {
    to_plan(&defaults(host_memory))
}

fn defaults(host_memory: u64) -> LimitRules {
    let (none, admitted, repositories) = (&LimitRules::new(), Vec::new(), Vec::new());
    let sources =
        LimitSources { profile: none, admitted, repositories, flags: none, no_limits: None, ceiling: none };
    combine(&sources, host_memory, &mut Diagnostics::default())
}

/// The limits that `flags` name, if the ceiling allows them.
pub fn change_limits(host: &dyn Host, facts: &Facts, flags: &Flags) -> Result<LiveLimits, Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    let (asked, ceiling) =
        (flags.to_profile(&mut diagnostics).limits, Ceiling::load(Context { host, facts }, &mut diagnostics));
    let (none, admitted, repositories) = (&LimitRules::new(), Vec::new(), Vec::new());
    let ceiling = &ceiling.profile.limits;
    let sources =
        LimitSources { profile: none, admitted, repositories, flags: &asked, no_limits: None, ceiling };
    combine(&sources, facts.memory_bytes, &mut diagnostics);
    let [memory_bytes, processes, millicpus, timeout_ms] =
        [Limit::Memory, Limit::Processes, Limit::Cpus, Limit::Timeout]
            .map(|limit| asked.get(&limit).map(|(value, _)| *value));
    if diagnostics.is_empty() {
        Ok(LiveLimits { memory_bytes, processes, millicpus, timeout_ms })
    } else {
        Err(diagnostics)
    }
}

pub(crate) fn above_defaults(rules: &LimitRules, host_memory: u64) -> impl Iterator<Item = (Limit, u64)> {
    let defaults = defaults(host_memory);
    let asked = rules.iter().map(|(limit, (value, _))| (*limit, *value));
    asked.filter(move |(limit, value)| defaults.get(limit).is_some_and(|(default, _)| value > default))
}

pub(crate) fn combine(sources: &LimitSources, host_memory: u64, diagnostics: &mut Diagnostics) -> LimitRules {
    let mut settle = |limit: Limit, default: Option<(u64, &'static str)>| {
        let default = default.map(|(value, purpose)| (value, Origin::BuiltIn(purpose)));
        let narrowed = sources.repositories.iter().filter_map(|rules| rules.get(&limit));
        let lowest = sources
            .profile
            .get(&limit)
            .or(sources.admitted.iter().find_map(|rules| rules.get(&limit)))
            .or(default.as_ref())
            .into_iter()
            .chain(narrowed)
            .min_by_key(|it| it.0);
        let (asked, ceiling) = (sources.flags.get(&limit).or(lowest), sources.ceiling.get(&limit));

        if let Some(no_limits) = sources.no_limits.filter(|_| limit.needs_group()) {
            if let Some((_, origin)) = sources.flags.get(&limit) {
                diagnostics.push(
                    origin,
                    Problem::new("this limit needs a control group", "remove it, or --no-limits"),
                );
            }
            if let Some((_, bound)) = ceiling {
                let message = format!("the Node's ceiling limits {} ({bound})", limit.name());
                diagnostics.push_about(
                    Subject::Ceiling,
                    no_limits,
                    Problem::new(message, "remove --no-limits"),
                );
            }
            return None;
        }
        let Some((most, bound)) = ceiling.filter(|(most, _)| asked.is_none_or(|(value, _)| value > most))
        else {
            return asked.map(|asked| (limit, asked.clone()));
        };
        // What the user asked for is refused, not quietly lowered. A default or a repository's bound is lowered.
        let by_user =
            sources.flags.get(&limit).or(sources.profile.get(&limit)).filter(|rule| Some(*rule) == asked);
        if let Some((_, origin)) = by_user {
            let message =
                format!("the Node's ceiling for {} is {} ({bound})", limit.name(), limit.format(*most));
            diagnostics.push_about(
                Subject::Ceiling,
                origin,
                Problem::new(message, "ask for no more than that"),
            );
        }
        Some((limit, (*most, bound.clone())))
    };

    let in_mebibytes = |bytes: u64| (bytes / MIB).max(1) * MIB;
    let default_memory = in_mebibytes(host_memory / 4 * 3);
    let memory = settle(Limit::Memory, Some((default_memory, "three quarters of the host's memory")));
    // Files in /tmp count as memory and cannot be killed, so they must not be able to fill it.
    let half = in_mebibytes(memory.as_ref().map_or(default_memory, |(_, (bytes, _))| *bytes) / 2);
    [
        memory,
        settle(Limit::Cpus, None),
        settle(Limit::Processes, Some((DEFAULT_PROCESSES, "the default"))),
        settle(Limit::Tmp, Some((half, "half of the Session's memory"))),
        settle(Limit::Timeout, None),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub(crate) fn to_plan(rules: &LimitRules) -> Limits {
    let value = |limit| rules.get(&limit).map(|(value, _)| *value);
    let group = value(Limit::Memory).zip(value(Limit::Processes));
    Limits {
        group: group.map(|(memory_bytes, processes)| GroupLimits {
            memory_bytes,
            processes,
            millicpus: value(Limit::Cpus),
        }),
        scratch_bytes: value(Limit::Tmp).expect("tmp has a default"),
        timeout: value(Limit::Timeout).map(Duration::from_millis),
    }
}
