//! Lays out `maia top`. All of it fits 80 by 24, and a wider terminal gets more columns.

use std::collections::VecDeque;

use maia_api::resources::Row;
use maia_api::session::State;
use maia_api::word;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    self, Block, Borders, Cell, Paragraph, RenderDirection, Sparkline, Table, TableState, Wrap,
};

use super::model::{History, Model, Order, Screen};
use crate::print::output::without_sequences;
use crate::print::plain;
use crate::print::views::resources::{count, gate, name, percent, pressure, remarks, seconds, size};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const TREND: usize = 8;
const WIDE: u16 = 120;

pub(super) fn draw(frame: &mut Frame, model: &Model) {
    let [body, footer] = Layout::vertical([Fill(1), Length(1)]).areas(frame.area());
    let keys = match &model.screen {
        Screen::List => {
            let [graphs, facts, table, note] =
                Layout::vertical([Length(4), Length(3), Fill(1), Length(2)]).areas(body);
            let host = &model.now.host;
            let used = model.host.memory_bytes.front().copied().flatten();
            let cpu = format!("CPU {} of {:.0}%", percent(host.cpu_percent), host.cpus * 100.0);
            let memory = format!("Memory {} of {}", size(used), size(Some(host.memory_total_bytes)));
            history(
                frame,
                graphs,
                &model.host,
                [(cpu, (host.cpus * 100.0) as u64), (memory, host.memory_total_bytes)],
            );
            frame.render_widget(Paragraph::new(summary(model)), facts);
            sessions(frame, table, model);
            let notes: Vec<_> = model.chosen().into_iter().flat_map(remarks).collect();
            frame.render_widget(
                Paragraph::new(plain(&notes.join(". "))).wrap(Wrap { trim: true }).yellow(),
                note,
            );
            "↑↓ choose  enter open  t terminal  p pause  x stop  s sort  r reverse  q quit"
        }
        Screen::Session { id, details, output } => {
            let rows = details.lines().count() as u16;
            let [head, graphs, logs] = Layout::vertical([Length(rows), Length(4), Fill(1)]).areas(body);
            frame.render_widget(Paragraph::new(details.as_str()), head);
            if let Some((row, own)) = model.chosen().zip(model.sessions.get(id)) {
                let most =
                    |series: &VecDeque<Option<u64>>| series.iter().flatten().copied().max().unwrap_or(0);
                let cpu = (format!("CPU {}", percent(row.cpu_percent)), most(&own.cpu_percent).max(100));
                history(
                    frame,
                    graphs,
                    own,
                    [cpu, (format!("Memory {}", size(row.usage.memory_bytes)), most(&own.memory_bytes))],
                );
            }
            let lines = output
                .lines()
                .rev()
                .take(logs.height.saturating_sub(1).into())
                .map(|line| Line::from(without_sequences(line)));
            let lines = Vec::from_iter(Vec::from_iter(lines).into_iter().rev());
            frame.render_widget(
                Paragraph::new(lines).block(Block::new().borders(Borders::TOP).title("Output ")),
                logs,
            );
            "p pause  x stop  q back"
        }
    };
    let asked = model.stop_asked.map(|id| format!("Stop {id}? y/N"));
    let status = asked.or(model.message.as_deref().map(plain));
    frame.render_widget(status.map_or(Line::from(keys).dim(), |text| Line::from(text).bold()), footer);
}

/// Each graph has a title and the value at its top.
fn history(frame: &mut Frame, area: Rect, history: &History, graphs: [(String, u64); 2]) {
    let halves: [Rect; 2] = Layout::horizontal([Fill(1), Fill(1)]).spacing(2).areas(area);
    let series = [(&history.cpu_percent, Color::Cyan), (&history.memory_bytes, Color::Magenta)];
    for ((half, (title, top)), (values, colour)) in halves.into_iter().zip(graphs).zip(series) {
        let graph = Sparkline::default()
            .data(values.iter().copied())
            .max(top.max(1))
            .direction(RenderDirection::RightToLeft);
        frame.render_widget(graph.fg(colour).block(Block::new().title(title.bold())), half);
    }
}

fn summary(model: &Model) -> Vec<Line<'static>> {
    let now = &model.now;
    let load = count(now.host.load.map(|load| format!("{load:.2}")));
    let free = size(now.disks.iter().map(|disk| disk.free_bytes).min());
    let rooms = now.gates.iter().map(|it| {
        let [.., room] = gate(it);
        let colour = if it.open { Color::Green } else { Color::Red };
        Span::styled(format!("  {} {room}", word(it.name).replace("memory_", "")), colour)
    });
    vec![
        Line::from(format!("Load {load}  Pressure {}  Disk {free} free", pressure(&now.host))),
        Line::from_iter([Span::raw("Room")].into_iter().chain(rooms)),
    ]
}

struct Column {
    head: &'static str,
    width: u16,
    order: Option<Order>,
    cell: fn(&Row, &Model) -> String,
}

const fn column(
    head: &'static str,
    width: u16,
    order: Option<Order>,
    cell: fn(&Row, &Model) -> String,
) -> Column {
    Column { head, width, order, cell }
}

#[rustfmt::skip]
const COLUMNS: [Column; 13] = [
    column("ID", 8, None, |row, _| row.id.to_string()["session_".len()..][..8].into()),
    column("STATE", 8, None, |row, _| if row.needs_attention { "asking".into() } else { word(row.state) }),
    column("CPU", 5, Some(Order::Cpu), |row, _| percent(row.cpu_percent)),
    column("", TREND as u16, None, |row, model| model.sessions.get(&row.id).map(trend).unwrap_or_default()),
    column("MEM", 5, Some(Order::Memory), |row, _| size(row.usage.memory_bytes)),
    column("LIMIT", 5, None, |row, _| size(row.limits.memory_bytes)),
    column("PROCS", 6, Some(Order::Processes), |row, _| count(row.usage.processes)),
    column("AGE", 4, Some(Order::Age), |row, _| row.started_at.map(crate::print::views::age).unwrap_or_default()),
    column("THROTTLED", 9, None, |row, _| seconds(row.usage.throttled_microseconds)),
    column("PEAK", 5, None, |row, _| size(row.usage.memory_peak_bytes)),
    column("READ", 5, None, |row, _| size(row.usage.read_bytes)),
    column("WRITE", 5, None, |row, _| size(row.usage.written_bytes)),
    column("KILLS", 5, None, |row, _| count(row.usage.memory_kills)),
];
const NARROW_COLUMNS: usize = 8;
const NAME: Column = column("NAME", 0, Some(Order::Name), |row, _| plain(&name(row)));

fn trend(history: &History) -> String {
    let recent = || history.cpu_percent.iter().take(TREND).rev();
    let top = recent().flatten().fold(100, |top, value| top.max(*value));
    format!(
        "{:>TREND$}",
        String::from_iter(recent().map(|value| value.map_or(' ', |it| BARS[(it * 7 / top) as usize])))
    )
}

fn sessions(frame: &mut Frame, area: Rect, model: &Model) {
    let columns: Vec<_> = COLUMNS
        .iter()
        .take(if area.width < WIDE { NARROW_COLUMNS } else { COLUMNS.len() })
        .chain([&NAME])
        .collect();
    // Numbers stand to the right.
    let cell = |index: usize, text: String| {
        Cell::from(if (2..columns.len() - 1).contains(&index) {
            Line::from(text).right_aligned()
        } else {
            text.into()
        })
    };
    let line = |text: &dyn Fn(&Column) -> String| {
        widgets::Row::new(columns.iter().enumerate().map(|(index, it)| cell(index, text(it))))
    };
    let mark = if model.is_reversed { "▲" } else { "▼" };
    let head = line(&|it| format!("{}{}", it.head, if it.order == Some(model.order) { mark } else { "" }));
    let rows = model.now.sessions.iter().map(|row| {
        let colour = match row.state {
            _ if row.out_of_memory.is_some() => Color::Red,
            State::Running => Color::Reset,
            _ => Color::Yellow,
        };
        line(&|it| (it.cell)(row, model)).fg(colour)
    });
    let rest = line(&|it| match it.order {
        Some(Order::Cpu) => percent(model.now.rest.cpu_percent),
        Some(Order::Memory) => size(model.now.rest.memory_bytes),
        Some(Order::Name) => "everything else".into(),
        _ => String::new(),
    });
    let widths = columns.iter().map(|it| if it.width == 0 { Fill(1) } else { Length(it.width) });
    let table = Table::new(rows, widths)
        .header(head.bold())
        .footer(rest.dim())
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(model.position()));
}
