//! What `maia top` shows: the last reading, some history, and where the user is.

use std::collections::{HashMap, VecDeque};

use maia_api::SessionId;
use maia_api::resources::{Resources, Row};

use crate::print::views::resources::name;

/// Enough readings for the widest sparkline.
const HISTORY: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Cpu,
    Memory,
    Processes,
    Age,
    Name,
}

#[derive(PartialEq)]
pub(super) enum Screen {
    List,
    Session { id: SessionId, details: String, output: String },
}

/// Newest first.
#[derive(Default)]
pub(super) struct History {
    pub(super) cpu_percent: VecDeque<Option<u64>>,
    pub(super) memory_bytes: VecDeque<Option<u64>>,
}

impl History {
    fn note(&mut self, cpu_percent: Option<f64>, memory_bytes: Option<u64>) {
        for (series, value) in [
            (&mut self.cpu_percent, cpu_percent.map(|it| it.round() as u64)),
            (&mut self.memory_bytes, memory_bytes),
        ] {
            series.push_front(value);
            series.truncate(HISTORY);
        }
    }
}

pub(super) struct Model {
    /// Its Sessions are in the order shown.
    pub(super) now: Resources,
    pub(super) host: History,
    pub(super) sessions: HashMap<SessionId, History>,
    pub(super) order: Order,
    pub(super) is_reversed: bool,
    /// By ID, so that a key never acts on another Session because the order has changed.
    selected: Option<SessionId>,
    pub(super) screen: Screen,
    pub(super) stop_asked: Option<SessionId>,
    pub(super) message: Option<String>,
}

impl Model {
    pub(super) fn new(first: Resources) -> Self {
        let (host, sessions, selected, stop_asked, message) = Default::default();
        let (order, screen) = (Order::Cpu, Screen::List);
        let mut model = Self {
            now: first.clone(),
            host,
            sessions,
            order,
            is_reversed: false,
            selected,
            screen,
            stop_asked,
            message,
        };
        model.update(first);
        model
    }

    pub(super) fn update(&mut self, now: Resources) {
        self.host.note(now.host.cpu_percent, now.host.memory_used_bytes());
        self.sessions.retain(|id, _| now.sessions.iter().any(|row| row.id == *id));
        now.sessions.iter().for_each(|row| {
            self.sessions.entry(row.id).or_default().note(row.cpu_percent, row.usage.memory_bytes)
        });
        self.now = now;
        self.sort();
        if self.position().is_none() {
            self.step(0);
        }
    }

    fn sort(&mut self) {
        let rows = &mut self.now.sessions;
        rows.sort_by_key(|row| (row.started_at.is_none(), row.started_at));
        rows.sort_by(|left, right| match self.order {
            Order::Cpu => right
                .cpu_percent
                .map(|it| it.round() as u64)
                .cmp(&left.cpu_percent.map(|it| it.round() as u64)),
            Order::Memory => right.usage.memory_bytes.cmp(&left.usage.memory_bytes),
            Order::Processes => right.usage.processes.cmp(&left.usage.processes),
            Order::Age => std::cmp::Ordering::Equal,
            Order::Name => name(left).cmp(&name(right)),
        });
        if self.is_reversed {
            rows.reverse();
        }
    }

    pub(super) fn sort_by_next(&mut self) {
        self.order = match self.order {
            Order::Cpu => Order::Memory,
            Order::Memory => Order::Processes,
            Order::Processes => Order::Age,
            Order::Age => Order::Name,
            Order::Name => Order::Cpu,
        };
        self.sort();
    }

    pub(super) fn reverse(&mut self) {
        self.is_reversed = !self.is_reversed;
        self.sort();
    }

    pub(super) fn position(&self) -> Option<usize> {
        self.now.sessions.iter().position(|row| Some(row.id) == self.selected)
    }

    pub(super) fn chosen(&self) -> Option<&Row> {
        self.position().map(|index| &self.now.sessions[index])
    }

    pub(super) fn step(&mut self, rows: isize) {
        let last = self.now.sessions.len().saturating_sub(1);
        let index = self.position().map_or(0, |index| index.saturating_add_signed(rows).min(last));
        if self.screen == Screen::List {
            self.selected = self.now.sessions.get(index).map(|row| row.id);
        }
    }
}
